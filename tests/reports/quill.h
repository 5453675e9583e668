/* A small manual in our own words, with one fault: the bias in the pseudocode of _mm_avg_epu8. */

/// Sums the 16-bit lanes of two vectors. A sum that does not fit wraps around.
///
/// \code{.operation}
/// FOR lane := 0 TO 7
///   low := lane*16
///   result[low+15:low] := left[low+15:low] + right[low+15:low]
/// ENDFOR
/// \endcode
__m128i _mm_add_epi16(__m128i left, __m128i right);

/// Takes the mean of each pair of unsigned bytes, and rounds a half upwards.
///
/// \code{.operation}
/// FOR lane := 0 TO 15
///   low := lane*8
///   result[low+7:low] := (left[low+7:low] + right[low+7:low] + 2) >> 1
/// ENDFOR
/// \endcode
__m128i _mm_avg_epu8(__m128i left, __m128i right);

/// Deals the four lower 16-bit lanes of two vectors into one, taking turns and starting with the left.
///
/// \code{.operation}
/// FOR pair := 0 TO 3
///   result[pair*32+15:pair*32] := left[pair*16+15:pair*16]
///   result[pair*32+31:pair*32+16] := right[pair*16+15:pair*16]
/// ENDFOR
/// \endcode
__m128i _mm_unpacklo_epi16(__m128i left, __m128i right);

/// Fills each 32-bit lane from the lane of the source that two bits of a constant pick.
///
/// \code{.operation}
/// FOR lane := 0 TO 3
///   pick := order[lane*2+1:lane*2]*32
///   result[lane*32+31:lane*32] := source[pick+31:pick]
/// ENDFOR
/// \endcode
/// \param order
///    An immediate of eight bits.
__m128i _mm_shuffle_epi32(__m128i source, const int order);

/// Keeps the bits that are set in exactly one of two vectors.
__m128i _mm_xor_si128(__m128i left, __m128i right);

/// Stands for an instruction that no toolchain has, which inverts every bit.
///
/// \code{.operation}
/// result[127:0] := NOT source[127:0]
/// \endcode
__m128i _mm_imagined_si128(__m128i source);

/// Waits until all earlier writes can be seen by the other cores.
void _mm_sfence(void);

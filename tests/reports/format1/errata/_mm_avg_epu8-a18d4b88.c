/* The manual's pseudocode for _mm_avg_epu8 disagrees with the device on this input.
   On that device: cc -march=native FILE.c -o reproduce && ./reproduce
   The exit status is 0 if the disagreement is reproduced. */
#include <stdio.h>
#include <string.h>
#include <stddef.h>
#include <stdint.h>
#include <x86intrin.h>
#define __int64 long long
#define __int32 int
typedef short __int16; typedef char __int8;

/* Operands side by side, each with its lowest byte first. */
static unsigned char given[] = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0};
static const unsigned char claimed[] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
static const unsigned char recorded[] = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0};

static void call(const unsigned char *in, unsigned char *out) {
__m128i a0; __builtin_memcpy(&a0, in + 0, 16);
__m128i a1; __builtin_memcpy(&a1, in + 16, 16);
__m128i r;
switch (0ull) {
case 0ull: r = _mm_avg_epu8(a0, a1); break;
default: return;
}
__builtin_memcpy(out, &r, sizeof r);

}

static void show(const char *label, const unsigned char *bytes, int size) {
  printf("%-28s 0x", label);
  while (size--) printf("%02x", bytes[size]);
  printf("\n");
}

int main(void) {
  unsigned char result[sizeof claimed] = {0};
  unsigned char *volatile unknown = given; /* So that the compiler cannot work the result out itself. */
  call(unknown, result);
  show("left", given + 0, 16);
  show("right", given + 16, 16);
  show("result by the manual", claimed + 0, 16);
  show("result as recorded", recorded + 0, 16);
  show("result on this device", result + 0, 16);
  int reproduced = memcmp(result, claimed, sizeof result) && !memcmp(result, recorded, sizeof result);
  puts(reproduced ? "Reproduced." : "Not reproduced.");
  return !reproduced;
}
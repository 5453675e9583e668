/* Each kernel of host_kernels.py in plain C, as a careful person would write it. -D gives its name, and its sizes A to E.
   The loops are in the order that vectorizes, and no two arrays overlap. */
typedef unsigned char u8;
typedef signed char i8;
typedef short i16;
typedef unsigned short bf16;
float expf(float), sqrtf(float);
#if !defined(__clang__) && defined(__FAST_MATH__)
__attribute__((simd("notinbranch"))) float expf(float);
#endif
#define expf __builtin_expf
#define sqrtf __builtin_sqrtf
#define FOR(i, n) for (long i = 0; i < (n); i++)
#define MIN(x, y) ((x) < (y) ? (x) : (y))
#define MAX(x, y) ((x) > (y) ? (x) : (y))
#define ABS __builtin_abs
#define R restrict

static inline float widen(bf16 x) {
  union { unsigned bits; float value; } both = {(unsigned)x << 16};
  return both.value;
}

static inline void exponentiate(const float *x, float *y, long n) {
  float top = x[0], sum = 0;
  FOR(j, n) top = MAX(top, x[j]);
  FOR(j, n) sum += y[j] = expf(x[j] - top);
  FOR(j, n) y[j] *= 1 / sum;
}

#define PRODUCT(name, In, Out, convert)                                                     \
  static void name(const In *R a, const In *R b, Out *R y) {                                \
    FOR(i, A) {                                                                             \
      FOR(j, C) y[i * C + j] = 0;                                                           \
      FOR(k, B) FOR(j, C) y[i * C + j] += convert(a[i * B + k]) * convert(b[k * C + j]);    \
    }                                                                                       \
  }
PRODUCT(gemm_f32, float, float, )
PRODUCT(gemm_bf16, bf16, float, widen)
PRODUCT(gemm_i8, i8, int, )

static void linear_relu(const float *R a, const float *R b, const float *R c, float *R y) {
  gemm_f32(a, b, y);
  FOR(i, A) FOR(j, C) y[i * C + j] = MAX(y[i * C + j] + c[j], 0);
}

static void gemv_i8(const i8 *R a, const i8 *R x, int *R y) {
  FOR(i, A) {
    int sum = 0;
    FOR(k, B) sum += a[i * B + k] * x[k];
    y[i] = sum;
  }
}

/* An image of A by B with C channels, a 3 by 3 filter to D channels, and a border of zeros. */
static void conv(const float *R x, const float *R w, float *R y) {
  FOR(i, A) FOR(j, B) {
    float *R out = y + (i * B + j) * D;
    FOR(o, D) out[o] = 0;
    FOR(r, 3) FOR(s, 3) if (i + r >= 1 && i + r <= A && j + s >= 1 && j + s <= B)
      FOR(c, C) FOR(o, D) out[o] += x[((i + r - 1) * B + j + s - 1) * C + c] * w[((r * 3 + s) * C + c) * D + o];
  }
}

/* aeb,ced->abcd */
static void contraction(const float *R p, const float *R q, float *R y) {
  FOR(a, A) FOR(b, B) FOR(c, C) {
    float *R out = y + ((a * B + b) * C + c) * D;
    FOR(d, D) out[d] = 0;
    FOR(e, E) FOR(d, D) out[d] += p[(a * E + e) * B + b] * q[(c * E + e) * D + d];
  }
}

/* A heads of B queries and keys, each of C elements. */
static void attention(const float *R q, const float *R k, const float *R v, float *R y) {
  static float scores[B];
  FOR(h, A) FOR(i, B) {
    FOR(j, B) {
      float sum = 0;
      FOR(d, C) sum += q[(h * B + i) * C + d] * k[(h * B + j) * C + d];
      scores[j] = sum / sqrtf(C);
    }
    exponentiate(scores, scores, B);
    FOR(d, C) y[(h * B + i) * C + d] = 0;
    FOR(j, B) FOR(d, C) y[(h * B + i) * C + d] += scores[j] * v[(h * B + j) * C + d];
  }
}

static void softmax(const float *R x, float *R y) { FOR(i, A) exponentiate(x + i * B, y + i * B, B); }

static void layernorm(const float *R x, const float *R g, const float *R b, float *R y) {
  FOR(i, A) {
    float mean = 0, squares = 0;
    FOR(j, B) mean += x[i * B + j];
    mean /= B;
    FOR(j, B) squares += (x[i * B + j] - mean) * (x[i * B + j] - mean);
    float scale = 1 / sqrtf(squares / B + 1e-5f);
    FOR(j, B) y[i * B + j] = (x[i * B + j] - mean) * scale * g[j] + b[j];
  }
}

static void rmsnorm(const float *R x, const float *R g, float *R y) {
  FOR(i, A) {
    float squares = 0;
    FOR(j, B) squares += x[i * B + j] * x[i * B + j];
    float scale = 1 / sqrtf(squares / B + 1e-5f);
    FOR(j, B) y[i * B + j] = x[i * B + j] * scale * g[j];
  }
}

static void row_sums(const float *R x, float *R y) {
  FOR(i, A) {
    float sum = 0;
    FOR(j, B) sum += x[i * B + j];
    y[i] = sum;
  }
}

static void gelu(const float *R x, float *R y) {
  FOR(i, A * B) y[i] = x[i] / (1 + expf(x[i] * (-0.0713548163f * x[i] * x[i] - 1.5957691216f)));
}

static void transpose(const float *R x, float *R y) { FOR(j, B) FOR(i, A) y[j * A + i] = x[i * B + j]; }

/* A rows with B entries in all, times A rows of C columns. */
static void spmv(const int *R starts, const int *R columns, const float *R values, const float *R x, float *R y) {
  FOR(i, A) {
    float sum = 0;
    for (int e = starts[i]; e < starts[i + 1]; e++) sum += values[e] * x[columns[e]];
    y[i] = sum;
  }
}

#define SPARSE(name, Type, zero, step)                                                                           \
  static void name(const int *R starts, const int *R columns, const Type *R values, const Type *R x, Type *R y) { \
    FOR(i, A) {                                                                                                  \
      FOR(j, C) y[i * C + j] = zero;                                                                             \
      for (int e = starts[i]; e < starts[i + 1]; e++) FOR(j, C) {                                                \
        Type sum = y[i * C + j], a = values[e], b = x[columns[e] * C + j];                                       \
        y[i * C + j] = step;                                                                                     \
      }                                                                                                          \
    }                                                                                                            \
  }
SPARSE(spmm, float, 0, sum + a * b)
SPARSE(spmv_min_plus, float, 3e38f, MIN(a + b, sum))
SPARSE(spmm_or_and, u8, 0, sum | (a != 0 & b != 0))

static void add_saturate(const u8 *R a, const u8 *R b, u8 *R y) { FOR(i, A * B) y[i] = MIN(a[i] + b[i], 255); }

static void blend(const u8 *R a, const u8 *R b, const u8 *R c, u8 *R y) {
  FOR(i, A * B) y[i] = (unsigned short)(a[i] * c[i] + b[i] * (255 - c[i]) + 127) / 255;
}

static void gray(const u8 *R x, u8 *R y) {
  FOR(i, A * B) y[i] = (77 * x[3 * i] + 150 * x[3 * i + 1] + 29 * x[3 * i + 2] + 128) >> 8;
}

static void halve(const u8 *R x, u8 *R y) {
  FOR(i, A / 2) FOR(j, B / 2) {
    const u8 *p = x + 2 * i * B + 2 * j;
    y[i * (B / 2) + j] = (p[0] + p[1] + p[B] + p[B + 1] + 2) >> 2;
  }
}

#define P(r, c) x[(i + r) * B + j + c]
#define STENCIL(name, value) \
  static void name(const u8 *R x, u8 *R y) { FOR(i, A - 2) FOR(j, B - 2) y[i * (B - 2) + j] = value; }
#define COLUMN(c) (P(0, c) + 2 * P(1, c) + P(2, c))
#define ROW(r) (P(r, 0) + 2 * P(r, 1) + P(r, 2))
static inline u8 low(u8 p, u8 q, u8 r) { return MIN(MIN(p, q), r); }
static inline u8 high(u8 p, u8 q, u8 r) { return MAX(MAX(p, q), r); }
static inline u8 middle(u8 p, u8 q, u8 r) {
  u8 less = MIN(p, q), more = MAX(p, q), capped = MIN(more, r);
  return MAX(less, capped);
}
#define ROWS(f) f(P(0, 0), P(0, 1), P(0, 2)), f(P(1, 0), P(1, 1), P(1, 2)), f(P(2, 0), P(2, 1), P(2, 2))
STENCIL(blur, (COLUMN(0) + 2 * COLUMN(1) + COLUMN(2) + 8) >> 4)
STENCIL(sobel, MIN(ABS(COLUMN(2) - COLUMN(0)) + ABS(ROW(2) - ROW(0)), 255))
STENCIL(median, middle(high(ROWS(low)), middle(ROWS(middle)), low(ROWS(high))))

static void sad(const u8 *R a, const u8 *R b, int *R y) {
  int sum = 0;
  FOR(i, A * B) sum += ABS(a[i] - b[i]);
  *y = sum;
}

static void q15_multiply(const i16 *R a, const i16 *R b, i16 *R y) {
  FOR(i, A) y[i] = MIN((a[i] * b[i] + 0x4000) >> 15, 32767);
}

static void fir(const i16 *R x, const i16 *R taps, int *R y) {
  FOR(i, A - B + 1) {
    unsigned sum = 0;
    FOR(k, B) sum += x[i + k] * taps[k];
    y[i] = sum;
  }
}

static void requantize(const int *R x, const float *R scale, i8 *R y) {
  FOR(i, A) {
    float value = x[i] * *scale;
    y[i] = __builtin_rintf(MIN(MAX(value, -128), 127));
  }
}

void run(void **p) { NAME(ARGUMENTS); }

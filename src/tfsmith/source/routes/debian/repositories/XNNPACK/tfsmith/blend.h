/* Without AVX2, gcc 12 turns this intrinsic into a comparison of integers, which it then has to
   make one lane at a time. */
#include <immintrin.h>

static inline __m256 tfsmith_blendv_ps(__m256 first, __m256 second, __m256 mask) {
  __asm__("vblendvps %2, %1, %0, %0" : "+x"(first) : "xm"(second), "x"(mask));
  return first;
}

#define _mm256_blendv_ps tfsmith_blendv_ps

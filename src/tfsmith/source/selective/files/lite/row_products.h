// A matrix of weights times one row, as in each step of a recurrent layer, with AVX2.
// XNNPACK does not take a loop's body, and Lite's own code for this stops at SSSE3.
#pragma once
#ifdef __x86_64__

#include <immintrin.h>

#include <cstddef>
#include <cstdint>

namespace tfsmith {

constexpr int kRowsAtOnce = 4;  // their sums do not wait for each other

inline bool HasRowProducts(int units, int width) {
  return units % kRowsAtOnce == 0 && width % 16 == 0 && __builtin_cpu_supports("avx2") &&
         __builtin_cpu_supports("fma");
}

// Writes each row of `weights` times `input`.
__attribute__((target("avx2,fma"))) inline void RowProducts(const float* weights, int units,
                                                            size_t width, const float* input,
                                                            float* output) {
  for (int unit = 0; unit < units; unit += kRowsAtOnce, weights += kRowsAtOnce * width) {
    __m256 sums[kRowsAtOnce] = {};
    for (size_t at = 0; at < width; at += 8) {
      const __m256 given = _mm256_loadu_ps(input + at);
      for (int row = 0; row < kRowsAtOnce; ++row) {
        sums[row] = _mm256_fmadd_ps(_mm256_loadu_ps(weights + row * width + at), given, sums[row]);
      }
    }
    const __m256 halves =
        _mm256_hadd_ps(_mm256_hadd_ps(sums[0], sums[1]), _mm256_hadd_ps(sums[2], sums[3]));
    _mm_storeu_ps(output + unit,
                  _mm_add_ps(_mm256_castps256_ps128(halves), _mm256_extractf128_ps(halves, 1)));
  }
}

// Adds each row of `weights` times `input`, whose zero point is 0. Each row has its own scale.
__attribute__((target("avx2,fma"))) inline void AddRowProducts(const int8_t* weights, int units,
                                                               size_t width, const int16_t* input,
                                                               float scale, const float* scales,
                                                               float* output) {
  for (int unit = 0; unit < units; unit += kRowsAtOnce, weights += kRowsAtOnce * width) {
    __m256i sums[kRowsAtOnce] = {};
    for (size_t at = 0; at < width; at += 16) {
      const __m256i given = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(input + at));
      for (int row = 0; row < kRowsAtOnce; ++row) {
        const auto* levels = reinterpret_cast<const __m128i*>(weights + row * width + at);
        const __m256i widened = _mm256_cvtepi8_epi16(_mm_loadu_si128(levels));
        sums[row] = _mm256_add_epi32(sums[row], _mm256_madd_epi16(widened, given));
      }
    }
    const __m256i halves =
        _mm256_hadd_epi32(_mm256_hadd_epi32(sums[0], sums[1]), _mm256_hadd_epi32(sums[2], sums[3]));
    const __m128 totals = _mm_cvtepi32_ps(
        _mm_add_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
    const __m128 factors = _mm_mul_ps(_mm_set1_ps(scale), _mm_loadu_ps(scales + unit));
    _mm_storeu_ps(output + unit, _mm_fmadd_ps(totals, factors, _mm_loadu_ps(output + unit)));
  }
}

}  // namespace tfsmith
#endif

// The element types that op.h leaves out to compile quickly: Half, BFloat16 and std::complex.
#pragma once

#include <cmath>
#include <complex>
#include <limits>
#include <utility>

#include "types.h"

namespace tfsmith {
namespace detail {

struct FromBits {};

// The operators that store a result. The others, such as `a * b` and `a < b`, are those of float,
// as a short's are those of int. So a result is rounded only when it is stored.
template <typename Small>
struct Arithmetic {
  friend Small& operator+=(Small& a, float b) { return a = float(a) + b; }
  friend Small& operator-=(Small& a, float b) { return a = float(a) - b; }
  friend Small& operator*=(Small& a, float b) { return a = float(a) * b; }
  friend Small& operator/=(Small& a, float b) { return a = float(a) / b; }
  friend Small& operator++(Small& a) { return a += 1; }
  friend Small& operator--(Small& a) { return a -= 1; }
  friend Small operator++(Small& a, int) { return std::exchange(a, float(a) + 1); }
  friend Small operator--(Small& a, int) { return std::exchange(a, float(a) - 1); }
};

}  // namespace detail

// tf.float16. It converts to and from float, in which arithmetic is done.
class Half : detail::Arithmetic<Half> {
 public:
  Half() = default;
  constexpr Half(detail::FromBits, uint16_t bits) : bits_(bits) {}
  constexpr Half operator-() const { return {{}, uint16_t(bits_ ^ 0x8000)}; }
  Half(float value) {
    const float size = std::fabs(value);
    if (std::isnan(value)) {
      bits_ = 0x7e00;
    } else if (size >= 65520.0f) {  // from halfway past the largest finite value
      bits_ = 0x7c00;
    } else {
      // Count in the steps of this power of two. A carry runs on into the exponent.
      const int exponent = size < 0x1p-14f ? -14 : std::ilogb(size);
      const int steps = int(std::nearbyint(std::ldexp(size, 10 - exponent)));
      bits_ = uint16_t(((exponent + 14) << 10) + steps);
    }
    if (std::signbit(value)) bits_ |= 0x8000;
  }
  operator float() const {
    const int exponent = (bits_ >> 10) & 31;
    const int fraction = bits_ & 1023;
    float size;
    if (exponent == 31) {
      size = fraction ? NAN : INFINITY;
    } else if (exponent == 0) {  // subnormal
      size = std::ldexp(float(fraction), -24);
    } else {
      size = std::ldexp(float(fraction + 1024), exponent - 25);
    }
    return bits_ & 0x8000 ? -size : size;
  }

 private:
  uint16_t bits_;
};

// tf.bfloat16: the upper half of a float, rounded to the nearest, ties to even.
class BFloat16 : detail::Arithmetic<BFloat16> {
 public:
  BFloat16() = default;
  constexpr BFloat16(detail::FromBits, uint16_t bits) : bits_(bits) {}
  constexpr BFloat16 operator-() const { return {{}, uint16_t(bits_ ^ 0x8000)}; }
  BFloat16(float value) {
    uint32_t wide;
    std::memcpy(&wide, &value, sizeof wide);
    if (std::isnan(value)) {
      wide |= 0x400000;  // so that it stays a NaN without its lower half
    } else {
      wide += 0x7fff + ((wide >> 16) & 1);
    }
    bits_ = uint16_t(wide >> 16);
  }
  operator float() const {
    const uint32_t wide = uint32_t(bits_) << 16;
    float value;
    std::memcpy(&value, &wide, sizeof value);
    return value;
  }

 private:
  uint16_t bits_;
};

inline void append(std::string& text, Half value) { append(text, float(value)); }
inline void append(std::string& text, BFloat16 value) { append(text, float(value)); }

namespace detail {

template <> struct DTypeOf<Half> : Is<DType::Float16> {};
template <> struct DTypeOf<BFloat16> : Is<DType::BFloat16> {};
template <> struct DTypeOf<std::complex<float>> : Is<DType::Complex64> {};
template <> struct DTypeOf<std::complex<double>> : Is<DType::Complex128> {};

// The limits of a 16-bit float with that many bits of fraction.
template <typename Small, int Fraction>
struct Limits : std::numeric_limits<float> {
  static constexpr bool is_iec559 = Fraction == 10;
  static constexpr int digits = Fraction + 1;
  static constexpr int digits10 = Fraction * 301 / 1000;
  static constexpr int max_digits10 = digits * 301 / 1000 + 2;
  static constexpr int max_exponent = 1 << (14 - Fraction);
  static constexpr int min_exponent = 3 - max_exponent;
  static constexpr int max_exponent10 = max_exponent * 301 / 1000;
  static constexpr int min_exponent10 = (min_exponent - 1) * 301 / 1000;
  static constexpr Small min() noexcept { return bits(1 << Fraction); }
  static constexpr Small max() noexcept { return bits(infinite - 1); }
  static constexpr Small lowest() noexcept { return -max(); }
  static constexpr Small epsilon() noexcept { return power_of_two(-Fraction); }
  static constexpr Small round_error() noexcept { return power_of_two(-1); }
  static constexpr Small infinity() noexcept { return bits(infinite); }
  static constexpr Small quiet_NaN() noexcept { return bits(infinite | 1 << (Fraction - 1)); }
  static constexpr Small signaling_NaN() noexcept { return bits(infinite | 1); }
  static constexpr Small denorm_min() noexcept { return bits(1); }

 private:
  static constexpr int infinite = 0x7fff >> Fraction << Fraction;
  static constexpr Small bits(int value) { return {FromBits{}, uint16_t(value)}; }
  static constexpr Small power_of_two(int n) { return bits((max_exponent - 1 + n) << Fraction); }
};

}  // namespace detail
}  // namespace tfsmith

template <>
class std::numeric_limits<tfsmith::Half> : public tfsmith::detail::Limits<tfsmith::Half, 10> {};
template <>
class std::numeric_limits<tfsmith::BFloat16>
    : public tfsmith::detail::Limits<tfsmith::BFloat16, 7> {};

// The functions behind the `.approx` instructions. The GPU interpolates in tables that are not public, so these are
// Taylor series, long enough to be about as good as single precision allows and well within PTX's error bounds.
#pragma once

#include <array>
#include <numbers>

#include "isa/arithmetic/formats.h"

namespace heddle::approximate {

template <size_t count, class Term>
constexpr std::array<float, count> coefficients(Term term) {
  std::array<float, count> all{};
  for (size_t i = 0; i < count; ++i) all[i] = static_cast<float>(term(i));
  return all;
}

/// x^n / n!
constexpr double exponential_term(double x, size_t n) {
  double term = 1;
  for (size_t i = 1; i <= n; ++i) term *= x / static_cast<double>(i);
  return term;
}

template <size_t count>
[[gnu::always_inline]] inline float polynomial(const std::array<float, count>& coefficients, float x) {
  float sum = coefficients.back();
#pragma unroll
  for (size_t i = 2; i <= count; ++i) sum = std::fma(sum, x, coefficients[count - i]);
  return sum;
}

/// With NaN as `low`.
inline float clamp(float x, float low, float high) { return pick(x > low, pick(x < high, x, high), low); }

inline float power_of_two(int32_t exponent) { return float_from_bits((exponent + 127) << 23); }

[[gnu::always_inline]] inline float ex2(float x) {
  static constexpr auto kSeries = coefficients<8>([](size_t i) { return exponential_term(std::numbers::ln2, i); });
  const float bounded = clamp(x, -152, 129);
  const float whole = std::nearbyint(bounded);
  const auto exponent = static_cast<int32_t>(whole);
  // Two factors reach the subnormals and infinity. Hosts are slow to underflow, so a sure zero is made directly.
  const float first = pick(exponent < -151, 0.0F, power_of_two(exponent >> 1));
  const float result = polynomial(kSeries, bounded - whole) * first * power_of_two(exponent - (exponent >> 1));
  return pick(std::isnan(x), float_from_bits(kFloatNan), result);
}

[[gnu::always_inline]] inline float lg2(float x) {
  static constexpr auto kSeries =
      coefficients<5>([](size_t i) { return 2 * std::numbers::log2e / static_cast<double>(2 * i + 1); });
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const bool subnormal = x < std::numeric_limits<float>::min();
  const uint32_t bits = to_bits(x * pick(subnormal, 0x1p24F, 1));
  const int32_t exponent = static_cast<int32_t>(bits - to_bits(std::numbers::sqrt2_v<float> / 2)) >> 23;
  const float mantissa = float_from_bits(bits - (exponent << 23));  // within a factor of sqrt(2) of 1
  const float t = (mantissa - 1) / (mantissa + 1);
  const float result = std::fma(t, polynomial(kSeries, t * t), static_cast<float>(exponent - pick(subnormal, 24, 0)));
  return pick(x > 0, pick(x == kInfinity, x, result), pick(x == 0, -kInfinity, float_from_bits(kFloatNan)));
}

template <bool sine>
[[gnu::always_inline]] inline float sinusoid(float x) {
  static constexpr auto kSeries =
      coefficients<7>([](size_t i) { return (i % 2 == 0 ? 1 : -1) * exponential_term(1, 2 * i + sine); });
  constexpr auto kPi = std::numbers::pi_v<float>;
  constexpr auto kRestOfPi = static_cast<float>(std::numbers::pi - kPi);
  const float magnitude = std::abs(x);
  const float half_turns = std::nearbyint(magnitude * std::numbers::inv_pi_v<float>);
  const float angle = clamp(std::fma(half_turns, -kRestOfPi, std::fma(half_turns, -kPi, magnitude)), -1.6F, 1.6F);
  const float value = clamp(polynomial(kSeries, angle * angle) * (sine ? angle : 1), -1, 1);
  const bool odd = half_turns != 2 * std::floor(half_turns / 2);
  const float result = pick(odd != (sine && std::signbit(x)), -value, value);
  return pick(std::isfinite(x), result, float_from_bits(kFloatNan));
}

[[gnu::always_inline]] inline float tanh(float x) {
  static constexpr std::array<float, 4> kSeries = {1, -1.0F / 3, 2.0F / 15, -17.0F / 315};
  const float magnitude = std::abs(x);
  const float large = 1 - 2 / (ex2(magnitude * 2 * std::numbers::log2e_v<float>) + 1);
  const float small = magnitude * polynomial(kSeries, x * x);
  return canonical(std::copysign(pick(magnitude < 0.25F, small, large), x));
}

}  // namespace heddle::approximate

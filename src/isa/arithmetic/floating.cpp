// Single and double precision.
//
// Additions, multiplications and fused multiply-adds that round to nearest are the host's own, because testing each
// result for NaN would triple their cost: they give a NaN exactly when the GPU does, but not the same NaN
// (nans.h).
#include "isa/arithmetic/approximations.h"
#include "isa/arithmetic/families.h"
#include "isa/arithmetic/nans.h"

namespace heddle::arithmetic {
namespace {

/// A fused multiply-add gives the rounding error of a product, a quotient or a root, unless that error underflows. So
/// where the product `near` is tiny, its factors are first scaled by this; the square lifts any product into range.
template <class T>
T scale_for(T near) {
  constexpr T kTiny = sizeof(T) == 4 ? 0x1p-100 : 0x1p-900;
  constexpr T kScale = sizeof(T) == 4 ? 0x1p75 : 0x1p600;
  return pick(std::abs(near) < kTiny, kScale, 1);
}

/// Has the sign of a * b - near.
template <class T>
T product_error(T a, T b, T near) {
  const T scale = scale_for(near);
  return std::fma(a * scale, b * scale, -near * scale * scale);
}

/// Has the sign of a * b + c - near. `Wide` holds the product exactly.
template <class Wide, class T>
[[gnu::always_inline]] inline Wide fused_error(T a, T b, T c, T near) {
  const Wide product = Wide{a} * b;
  return (product + c - near) + sum_error<Wide>(product, c);
}

[[gnu::always_inline]] inline double fused_error(float a, float b, float c, float near) {
  return fused_error<double>(a, b, c, near);
}

/// Boldo and Muller's ErrFma, where nothing can underflow or overflow. Quadruple precision is far slower.
double fused_error(double a, double b, double c, double near) {
  const double product = a * b;
  if (std::abs(product) > 0x1p-900 && std::abs(product) + std::abs(c) < 0x1p1000) {
    const double low = std::fma(a, b, -product);
    return ((product + (c + low) - near) + sum_error(product, c + low)) + sum_error(c, low);
  }
  const auto error = fused_error<processor::Quad>(a, b, c, near);
  return (error > 0) - (error < 0);
}

// An operation has `nearest`, and `directed` for the other roundings. Given either, `doubled` finds twice the result
// without first rounding it as a subnormal.

/// An exact sum of zero is negative only when rounding down, so that mode rounds the negated operands up.
template <class T, class F>
[[gnu::always_inline]] inline T round_sum(Rounding rounding, T x, T y, F sum) {
  const bool mirrored = rounding == Rounding::down;
  const T result = sum(pick(mirrored, -x, x), pick(mirrored, -y, y), pick(mirrored, Rounding::up, rounding));
  return pick(mirrored, -result, result);
}

struct Add {
  static constexpr bool kHot = true;
  static auto nearest(auto a, auto b) { return a + b; }
  [[gnu::always_inline]] static float doubled(auto compute, float a, float b) { return 2 * compute(a, b); }
  template <class T>
  [[gnu::always_inline]] static T directed(Rounding rounding, T a, T b) {
    return round_sum(rounding, a, b, [](T x, T y, Rounding mode) __attribute__((always_inline)) {
      const bool ordered = std::abs(x) >= std::abs(y);
      const T sum = x + y;
      return round_again(sum, pick(ordered, y, x) - (sum - pick(ordered, x, y)), mode);  // Dekker's two-sum
    });
  }
};

struct Subtract : Add {
  static auto nearest(auto a, auto b) { return a - b; }
  [[gnu::always_inline]] static auto directed(Rounding rounding, auto a, auto b) {
    return Add::directed(rounding, a, -b);
  }
};

struct Multiply {
  static constexpr bool kHot = true;
  static auto nearest(auto a, auto b) { return a * b; }
  [[gnu::always_inline]] static float doubled(auto compute, float a, float b) { return compute(2 * a, b); }
  template <class T>
  [[gnu::always_inline]] static T directed(Rounding rounding, T a, T b) {
    return round_again(a * b, product_error(a, b, a * b), rounding);
  }
};

struct MultiplyAdd {
  static constexpr bool kHot = true;
  static auto nearest(auto a, auto b, auto c) { return std::fma(a, b, c); }
  [[gnu::always_inline]] static float doubled(auto compute, float a, float b, float c) {
    return compute(2 * a, b, 2 * c);
  }
  template <class T>
  [[gnu::always_inline]] static T directed(Rounding rounding, T a, T b, T c) {
    return round_sum(rounding, a, c, [b](T x, T z, Rounding mode) __attribute__((always_inline)) {
      const T result = std::fma(x, b, z);
      return round_again(result, fused_error(x, b, z, result), mode);
    });
  }
};

struct Divide {
  static constexpr bool kHot = false;
  static auto nearest(auto a, auto b) { return a / b; }
  [[gnu::always_inline]] static float doubled(auto compute, float a, float b) { return compute(2 * a, b); }
  template <class T>
  [[gnu::always_inline]] static T directed(Rounding rounding, T a, T b) {
    const T scale = scale_for(a);
    const T remainder = std::fma(-(a / b) * scale, b, a * scale);
    return round_again(a / b, pick(b < 0, -remainder, remainder), rounding);
  }
};

struct SquareRoot {
  static constexpr bool kHot = false;
  // Without `copysign`, which changes no number, LLVM would drop the test that makes a NaN canonical.
  static auto nearest(auto a) { return std::copysign(std::sqrt(a), a); }
  [[gnu::always_inline]] static float doubled(auto compute, float a) { return 2 * compute(a); }
  template <class T>
  [[gnu::always_inline]] static T directed(Rounding rounding, T a) {
    const T root = nearest(a);
    return round_again(root, -product_error(root, root, a), rounding);
  }
};

/// `.ftz` is part of the one step, since fast-math builds put it on every instruction.
template <class Operation, bool flushes>
[[gnu::always_inline]] inline auto evaluate(auto compute, auto... values) {
  if constexpr (flushes) {
    return flush_tiny(compute(flush_subnormal(values)...), Operation::doubled(compute, flush_subnormal(values)...));
  } else {
    return compute(values...);
  }
}

template <class Operation, class T, bool flushes, class... Inputs>
void emit_operation(Decoding& decoding, Rounding rounding, Operand result, Inputs... inputs) {
  if (rounding == Rounding::nearest) {
    lanewise(decoding, result, {inputs...}, [](Same<T, Inputs>... values) {
      const T value = evaluate<Operation, flushes>([](auto... x) { return Operation::nearest(x...); }, values...);
      return Operation::kHot ? host_result(value, values...) : canonical_result(value, values...);
    });
    return;
  }
  const auto directed = [](uint32_t mode, Same<T, Inputs>... values) __attribute__((always_inline)) {
    const auto compute = [mode](Same<T, Inputs>... x) __attribute__((always_inline)) {
      return Operation::directed(static_cast<Rounding>(mode), x...);
    };
    return canonical_result(evaluate<Operation, flushes>(compute, values...), values...);
  };
  constexpr LaneCost kCost =
      sizeof(T) == 8 && std::is_same_v<Operation, MultiplyAdd> ? LaneCost::heavy : LaneCost::light;
  lanewise<kCost>(decoding, result, {setting(decoding, rounding), inputs...}, directed);
}

/// The type and `.ftz`, which nearly every instruction here has.
struct Form {
  Type type;
  bool flushes;

  explicit Form(Decoding& decoding) : type(decoding.take_type()), flushes(type != Type::f64 && decoding.take("ftz")) {}

  Operand input(Decoding& decoding, size_t index) const {
    const Operand value = decoding.input(index, type);
    return flushes ? flushed(decoding, value, type) : value;
  }
};

template <class Operation, class... Inputs>
void emit_rounded(Decoding& decoding, Form form, Inputs... inputs) {
  const Rounding rounding = take_rounding(decoding).value_or(Rounding::nearest);
  const Operand result = decoding.result(0, form.type);
  if (form.flushes) {
    emit_operation<Operation, float, true>(decoding, rounding, result, inputs...);
  } else {
    with_float(decoding, form.type,
               [&]<class T> { emit_operation<Operation, T, false>(decoding, rounding, result, inputs...); });
  }
  if (decoding.take("sat")) emit_saturate(decoding, result, form.type);
}

/// `.f32x2`: the same operation on each half.
template <class Operation, class... Inputs>
void emit_on_pairs(Decoding& decoding, Form form, Inputs... inputs) {
  const Rounding rounding = take_rounding(decoding).value_or(Rounding::nearest);
  std::array<Operand, 2> halves;
  for (unsigned shift = 0; Operand& half : halves) {
    const auto half_of = [&](Operand pair) {
      return moving_step(decoding, {pair, setting(decoding, shift)},
                         [](uint64_t a, uint32_t by) { return static_cast<uint32_t>(a >> (by % 64)); });
    };
    half = decoding.temporary(Type::f32);
    with_flag(form.flushes, [&]<bool flushes> {
      emit_operation<Operation, float, flushes>(decoding, rounding, half, half_of(inputs)...);
    });
    shift += 32;
  }
  picks_bits(Dependence::packs, lanewise(decoding, decoding.result(0, Type::b64), {halves[0], halves[1]},
                                         [](uint32_t low, uint32_t high) { return uint64_t{high} << 32 | low; }));
}

template <class Operation, size_t... index>
void rounded(Decoding& decoding) {
  const Form form(decoding);
  if constexpr (Operation::kHot) {
    if (form.type == Type::f32x2) return emit_on_pairs<Operation>(decoding, form, decoding.input(index, Type::b64)...);
  }
  // In a form such as `add.f32.f16`, all inputs but the last have the second type.
  const std::optional<unsigned> narrow = form.type == Type::f32 ? decoding.take_one_of({"f16", "bf16"}) : std::nullopt;
  const auto input = [&](size_t number) {
    if (!narrow || number == sizeof...(index)) return decoding.input(number, form.type);
    const Type type = *narrow == 0 ? Type::f16 : Type::bf16;
    const Operand widened = decoding.temporary(Type::f32);
    emit_widen(decoding, widened, decoding.input(number, type), type);
    return widened;
  };
  emit_rounded<Operation>(decoding, form, input(index)...);
}

void div(Decoding& decoding) {
  const Form form(decoding);
  Operand divisor = decoding.input(2, form.type);
  if (form.type == Type::f32 && decoding.take_one_of({"full", "approx"}) == 1) {
    // The GPU multiplies by a reciprocal, and flushes one that is subnormal.
    divisor = step(decoding, {divisor}, [](float b) {
      return pick(std::abs(b) > 0x1p126F, std::copysign(std::numeric_limits<float>::infinity(), b), b);
    });
  }
  emit_rounded<Divide>(decoding, form, decoding.input(1, form.type), divisor);
}

/// `.approx.ftz.f64` reads and writes only the upper word.
template <double function(double)>
void emit_coarse(Decoding& decoding) {
  lanewise(decoding, [](double a) {
    constexpr uint64_t kUpperWord = 0xffff'ffff'0000'0000;
    const double value = flush_subnormal(function(flush_subnormal(std::bit_cast<double>(to_bits(a) & kUpperWord))));
    return std::bit_cast<double>(pick(std::isnan(value), uint64_t{kFloatNan} << 32, to_bits(value) & kUpperWord));
  });
}

double reciprocal(double a) { return 1 / a; }
template <class T>
T reciprocal_root(T a) {
  return canonical_result(1 / std::sqrt(a), a);
}

void rcp(Decoding& decoding) {
  const Form form(decoding);
  if (decoding.take("approx") && form.type == Type::f64 && decoding.take("ftz"))
    return emit_coarse<reciprocal>(decoding);
  const Operand one = decoding.constant(form.type == Type::f32 ? to_bits(1.0F) : to_bits(1.0), form.type);
  emit_rounded<Divide>(decoding, form, one, decoding.input(1, form.type));
}

void sqrt(Decoding& decoding) {
  decoding.take("approx");
  rounded<SquareRoot, 1>(decoding);
}

template <float function(float)>
void emit_approximation(Decoding& decoding, Form form) {
  if (form.type != Type::f32 || !decoding.take("approx")) decoding.unsupported();
  with_flag(form.flushes, [&]<bool flushes> {
    lanewise(decoding, [](float a) __attribute__((always_inline)) {
      return flushes ? flush_subnormal(function(flush_subnormal(a))) : function(a);
    });
  });
}

template <float function(float)>
void approximation(Decoding& decoding) {
  emit_approximation<function>(decoding, Form(decoding));
}

void rsqrt(Decoding& decoding) {
  const Form form(decoding);
  if (form.type == Type::f32) return emit_approximation<reciprocal_root<float>>(decoding, form);
  if (!decoding.take("approx")) decoding.unsupported();
  if (decoding.take("ftz")) return emit_coarse<reciprocal_root<double>>(decoding);
  lanewise(decoding, [](double a) { return reciprocal_root(a); });
}

template <bool negates>
void change_sign(Decoding& decoding) {
  const Form form(decoding);
  const Operand value = form.input(decoding, 1);
  with_float(decoding, form.type, [&]<class T> {
    lanewise(decoding, decoding.result(0, form.type), {value}, [](T a) { return negates ? -a : std::abs(a); });
  });
}

void copysign(Decoding& decoding) {
  with_float(decoding, decoding.take_type(),
             [&]<class T> { moves_bits(lanewise(decoding, [](T a, T b) { return std::copysign(b, a); })); });
}

template <bool maximum>
void min_or_max(Decoding& decoding) {
  const Form form(decoding);
  const Operand a = form.input(decoding, 1);
  const Operand b = form.input(decoding, 2);
  const Operand result = decoding.result(0, form.type);
  if (decoding.ptx().operands.size() > 3) {
    if (form.type != Type::f32 || decoding.ptx().operands.size() > 4) decoding.unsupported();
    const Extremum which{maximum, decoding.take("abs"), decoding.take("NaN")};
    const Operand c = form.input(decoding, 3);
    return emit_copy(decoding, result, emit_extremum(decoding, emit_extremum(decoding, a, b, which), c, which));
  }
  if (form.type == Type::f64 || decoding.remaining().empty()) {
    return with_float(decoding, form.type, [&]<class T> {
      lanewise(decoding, result, {a, b}, [](T x, T y) { return extremum<maximum>(x, y); });
    });
  }
  const Operand keeps_nan = setting(decoding, decoding.take("NaN"));
  const Operand xor_sign = setting(decoding, decoding.take("xorsign") && decoding.take("abs"));
  lanewise(decoding, result, {a, b, keeps_nan, xor_sign},
           [](float x, float y, uint32_t nan, uint32_t sign) { return extremum<maximum>(x, y, nan != 0, sign != 0); });
}

void testp(Decoding& decoding) {
  // Sets of classes, which are numbered by magnitude: zero, subnormal, normal, infinite, NaN. PTX calls zero normal.
  constexpr std::array<uint32_t, 6> kClasses = {0b00111, 0b01000, 0b01111, 0b10000, 0b00101, 0b00010};
  const unsigned test = take_required(decoding, {"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  const Type type = decoding.take_type();
  const auto inputs = {decoding.input(1, type), setting(decoding, kClasses.at(test))};
  with_float(decoding, type, [&]<class T> {
    lanewise(decoding, decoding.result(0, Type::pred), inputs, [](T a, uint32_t classes) {
      const FloatBits<T> magnitude = to_bits(std::abs(a));
      const FloatBits<T> infinity = to_bits(std::numeric_limits<T>::infinity());
      const unsigned number = (magnitude > 0) + (magnitude >= to_bits(std::numeric_limits<T>::min())) +
                              (magnitude >= infinity) + (magnitude > infinity);
      return ((classes >> number) & 1) != 0;
    });
  });
}

}  // namespace

Operand flushed(Decoding& decoding, Operand value, Type type) {
  if (type == Type::f32) return step(decoding, {value}, [](float a) { return flush_subnormal(a); });
  if (type == Type::f16) return step(decoding, {value}, [](uint16_t a) { return Float16::flush_subnormal(a); });
  if (type != Type::f16x2) decoding.unsupported();
  const Operand pair = decoding.temporary(type);
  const auto flush_both = [](uint32_t a) { return each_half<uint32_t>(Float16::flush_subnormal, a); };
  lanewise(decoding, pair, {value}, flush_both).element_bits = 16;
  return pair;
}

Operand emit_extremum(Decoding& decoding, Operand a, Operand b, Extremum form) {
  const auto inputs = {a, b, setting(decoding, form.absolute ? ~0U >> 1 : ~0U), setting(decoding, form.keeps_nan)};
  Operand result;
  with_flag(form.maximum, [&]<bool maximum> {
    result = step(decoding, inputs, [](uint32_t x, uint32_t y, uint32_t kept, uint32_t nan) {
      return extremum<maximum>(float_from_bits(x & kept), float_from_bits(y & kept), nan != 0, false);
    });
  });
  return result;
}

void emit_saturate(Decoding& decoding, Operand value, Type type) {
  with_float(decoding, type, [&]<class T> { lanewise(decoding, value, {value}, [](T a) { return saturate(a); }); });
}

void add_floating(InstructionSet& set) {
  set.insert({
      {"add", rounded<Add, 1, 2>},
      {"sub", rounded<Subtract, 1, 2>},
      {"mul", rounded<Multiply, 1, 2>},
      {"fma", rounded<MultiplyAdd, 1, 2, 3>},
      {"mad", rounded<MultiplyAdd, 1, 2, 3>},
      {"div", div},
      {"rcp", rcp},
      {"sqrt", sqrt},
      {"rsqrt", rsqrt},
      {"sin", approximation<approximate::sinusoid<true>>},
      {"cos", approximation<approximate::sinusoid<false>>},
      {"lg2", approximation<approximate::lg2>},
      {"ex2", approximation<approximate::ex2>},
      {"tanh", approximation<approximate::tanh>},
      {"abs", change_sign<false>},
      {"neg", change_sign<true>},
      {"copysign", copysign},
      {"min", min_or_max<false>},
      {"max", min_or_max<true>},
      {"testp", testp},
  });
}

}  // namespace heddle::arithmetic

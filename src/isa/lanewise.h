// An instruction's meaning, written once, as a plain function of one lane's values:
//
//   lanewise(decoding, [](uint32_t a, uint32_t b) { return a & b; });
//
// The interpreter runs it in a loop that the compiler vectorises. The JIT takes the same function as LLVM bitcode and
// keeps it scalar or widens it. So it captures nothing, and it must be defined for all inputs: it also sees the
// leftovers in inactive lanes. Parameters and results are bool, fixed-width integers, float or double.
#pragma once

#include <bit>
#include <type_traits>
#include <typeinfo>
#include <utility>

#include "engine/warp.h"
#include "isa/decoding.h"

namespace heddle {

/// The detail of Op::lanewise.
struct LaneFunction {
  Handler run;
  const std::type_info* form;  // its name leads the JIT to the bitcode of Lanewise::one_lane
};

enum class LaneCost : uint8_t {
  light,  // free of branches, loops and calls once optimised, so all lanes are computed at once
  heavy,  // computed one active lane at a time
};

namespace lane {

/// How a register holds one lane of a `T`.
template <class T>
using Word = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <class T>
constexpr Type type_of() {
  if (std::is_same_v<T, bool>) return Type::pred;
  if (std::is_floating_point_v<T>) return sizeof(T) == 8 ? Type::f64 : Type::f32;
  const auto first = static_cast<unsigned>(std::is_signed_v<T> ? Type::s8 : Type::u8);
  return static_cast<Type>(first + std::countr_zero(sizeof(T)));
}

template <class T>
[[gnu::always_inline]] inline T value_of(Word<T> word) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<T>(word);
  } else {
    return static_cast<T>(word);
  }
}

template <class T>
[[gnu::always_inline]] inline T get(const void* operand, unsigned lane) {
  if constexpr (std::is_same_v<T, bool>) {
    return has_lane(*static_cast<const LaneMask*>(operand), lane);
  } else {
    return value_of<T>(static_cast<const Word<T>*>(operand)[lane]);
  }
}

template <class T>
[[gnu::always_inline]] inline Word<T> word_of(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<Word<T>>(value);
  } else {
    return static_cast<Word<T>>(static_cast<std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>(value));
  }
}

/// A value as the JIT holds one lane of it.
template <class T>
using Held = std::conditional_t<std::is_same_v<T, bool>, bool, Word<T>>;

template <class F, LaneCost cost, class Signature = decltype(&F::operator())>
struct Lanewise;

// A loop that cannot be vectorised, as under a sanitizer, is only slower.
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wpass-failed"
template <class F, LaneCost cost, class R, class... A>
struct Lanewise<F, cost, R (F::*)(A...) const> {
  static constexpr Type result_type = type_of<R>();
  static constexpr std::array<Type, sizeof...(A)> input_types = {type_of<A>()...};

  template <size_t... I>
  [[gnu::always_inline]] static void apply(const Warp& warp, const Instruction& instruction, LaneMask lanes,
                                           std::index_sequence<I...> /*inputs*/) {
    const std::array<const void*, sizeof...(A)> inputs = {warp.read<void>(instruction.operands[1 + I])...};
    const Operand& result = instruction.result();
    alignas(64) PerLane<Word<R>> values;
    if constexpr (cost == LaneCost::light) {
#pragma clang loop vectorize_width(kWarpSize) unroll(disable)
      for (unsigned i = 0; i < kWarpSize; ++i) values[i] = word_of(F{}(get<A>(inputs[I], i)...));
    } else {
      values = {};
      for (const unsigned i : EachLane{lanes}) values[i] = word_of(F{}(get<A>(inputs[I], i)...));
    }
    if constexpr (std::is_same_v<R, bool>) {
      warp.write_predicate(result, lanes_where(load_lanes(values.data()) != 0), lanes);
    } else {
      warp.write(result, values, lanes);
    }
  }

  static Flow run(Warp& warp, const Instruction& instruction, LaneMask lanes) {
    apply(warp, instruction, lanes, std::index_sequence_for<A...>{});
    return Flow::next;
  }

  [[gnu::used]] static Held<R> one_lane(Held<A>... inputs) {
    [[clang::always_inline]] return static_cast<Held<R>>(word_of(F{}(value_of<A>(inputs)...)));
  }

  static constexpr LaneFunction function = {&run, &typeid(Lanewise)};
};
#pragma clang diagnostic pop

Instruction& emit(Decoding& decoding, const LaneFunction& function, Operand result, std::span<const Operand> inputs,
                  std::span<const Type> input_types);
Instruction& emit(Decoding& decoding, const LaneFunction& function, Type result_type,
                  std::span<const Type> input_types);

}  // namespace lane

/// On the given operands, whose widths must be those of the function's types.
template <LaneCost cost = LaneCost::light, class F>
Instruction& lanewise(Decoding& decoding, Operand result, std::initializer_list<Operand> inputs, F /*meaning*/) {
  using Form = lane::Lanewise<F, cost>;
  return lane::emit(decoding, Form::function, result, {inputs.begin(), inputs.size()}, Form::input_types);
}

/// On the instruction's own operands, in order.
template <LaneCost cost = LaneCost::light, class F>
Instruction& lanewise(Decoding& decoding, F /*meaning*/) {
  using Form = lane::Lanewise<F, cost>;
  return lane::emit(decoding, Form::function, Form::result_type, Form::input_types);
}

/// Says that the result's bits are picked from the inputs, under the control of those in `steering` (as bits).
inline void picks_bits(Dependence how, Instruction& instruction, uint32_t steering = 0) {
  instruction.dependence = how;
  instruction.steering = steering;
}
inline void moves_bits(Instruction& instruction, uint32_t steering = 0) {
  picks_bits(Dependence::moves, instruction, steering);
}

/// Copies a value between operands of one width.
void emit_copy(Decoding& decoding, Operand to, Operand from);
const LaneFunction& predicate_copy();
bool is_copy(const Instruction& instruction);
/// Copies between 32- and 64-bit operands.
void emit_resize(Decoding& decoding, Operand to, Operand from, bool sign_extends);
Operand emit_not(Decoding& decoding, Operand predicate);
Operand emit_offset(Decoding& decoding, Operand address, int64_t offset);

}  // namespace heddle

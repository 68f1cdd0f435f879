// What the families of arithmetic instructions share.
//
// Each lane function costs compile time, so only everyday forms have one to themselves. A rarer modifier is either a
// further step or a constant input; the JIT fuses the steps and folds the constants.
#pragma once

#include "isa/arithmetic/formats.h"
#include "isa/lanewise.h"

namespace heddle::arithmetic {

void add_integer(InstructionSet& set);
void add_floating(InstructionSet& set);
void add_half(InstructionSet& set);
void add_moves(InstructionSet& set);
void add_logic(InstructionSet& set);
void add_bit_fields(InstructionSet& set);
void add_comparisons(InstructionSet& set);
void add_conversions(InstructionSet& set);
void add_video(InstructionSet& set);

template <class T>
constexpr unsigned kBits = 8 * sizeof(T);

/// For a parameter of type `T` in place of each element of a pack.
template <class T, class>
using Same = T;

/// For `moves_bits`.
template <class... Index>
constexpr uint32_t steered_by(Index... inputs) {
  return ((1U << inputs) | ...);
}

/// Calls `define.operator()<T>()` for the one of `Ts` that is `type`. Untyped bits count as unsigned.
template <class... Ts, class Define>
void with_type(Decoding& decoding, Type type, Define define) {
  if (type >= Type::b8 && type <= Type::b64) {
    type = static_cast<Type>(static_cast<int>(type) - static_cast<int>(Type::b8) + static_cast<int>(Type::u8));
  }
  const bool found = ((type == lane::type_of<Ts>() && (define.template operator()<Ts>(), true)) || ...);
  if (!found) decoding.unsupported();
}

/// The unsigned type of the same size.
inline Type bits_type(Type type) {
  switch (type == Type::pred ? 0 : ptx::bits_of(type)) {
    case 8: return Type::u8;
    case 16: return Type::u16;
    case 32: return Type::u32;
    case 64: return Type::u64;
    default: return type;
  }
}

template <class Define>
void with_integer(Decoding& decoding, Type type, Define define) {
  with_type<uint16_t, uint32_t, uint64_t, int16_t, int32_t, int64_t>(decoding, type, define);
}
/// For instructions to which only the size matters.
template <class Define>
void with_bits(Decoding& decoding, Type type, Define define) {
  with_type<uint16_t, uint32_t, uint64_t>(decoding, bits_type(type), define);
}
template <class Define>
void with_float(Decoding& decoding, Type type, Define define) {
  with_type<float, double>(decoding, type, define);
}
template <class Define>
void with_flag(bool flag, Define define) {
  if (flag) return define.template operator()<true>();
  define.template operator()<false>();
}

/// A modifier of which the instruction must have one.
inline unsigned take_required(Decoding& decoding, std::initializer_list<std::string_view> choices) {
  const std::optional<unsigned> choice = decoding.take_one_of(choices);
  if (!choice) decoding.unsupported();
  return *choice;
}

inline std::optional<Rounding> take_rounding(Decoding& decoding) {
  const std::optional<unsigned> choice = decoding.take_one_of({"rn", "rz", "rm", "rp"});
  return choice ? std::optional(static_cast<Rounding>(*choice)) : std::nullopt;
}

/// A constant input that holds a flag, a count or an enumerator.
template <class T>
Operand setting(Decoding& decoding, T value) {
  return decoding.constant(static_cast<uint32_t>(value), Type::u32);
}

/// A step on the way to an instruction's result.
template <LaneCost cost = LaneCost::light, class F>
Operand step(Decoding& decoding, std::initializer_list<Operand> inputs, F meaning) {
  const Operand value = decoding.temporary(lane::Lanewise<F, cost>::result_type);
  lanewise<cost>(decoding, value, inputs, meaning);
  return value;
}

/// A step whose bits are picked from its inputs.
template <class F>
Operand moving_step(Decoding& decoding, std::initializer_list<Operand> inputs, F meaning) {
  const Operand value = decoding.temporary(lane::Lanewise<F, LaneCost::light>::result_type);
  moves_bits(lanewise(decoding, value, inputs, meaning));
  return value;
}

constexpr bool is_half(Type type) { return type >= Type::f16 && type <= Type::bf16x2; }
constexpr bool is_half_pair(Type type) { return type == Type::f16x2 || type == Type::bf16x2; }
constexpr bool is_bfloat(Type type) { return type == Type::bf16 || type == Type::bf16x2; }

/// `.ftz` on an input of type .f32, .f16 or .f16x2.
Operand flushed(Decoding& decoding, Operand value, Type type);
/// One .f16 or .bf16, or the lower of a pair, as .f32.
void emit_widen(Decoding& decoding, Operand result, Operand value, Type type);
/// `.sat`, in place, on a result of type .f32 or .f64.
void emit_saturate(Decoding& decoding, Operand value, Type type);
struct Extremum {
  bool maximum = false;
  bool absolute = false, keeps_nan = false;  // `.abs` and `.NaN`
};
/// `min` or `max` of two .f32, as a step towards that of more.
Operand emit_extremum(Decoding& decoding, Operand a, Operand b, Extremum form);
/// `prmt` without a mode.
void emit_permute(Decoding& decoding, Operand result, Operand a, Operand b, Operand selectors);
/// `.and`, `.or` or `.xor` of two predicates, numbered in that order.
void emit_predicate_logic(Decoding& decoding, unsigned operation, Operand result, Operand a, Operand b);

}  // namespace heddle::arithmetic

#include "isa/lanewise.h"

#include <stdexcept>

#include "support/error.h"

namespace heddle {

Instruction& lane::emit(Decoding& decoding, const LaneFunction& function, Operand result,
                        std::span<const Operand> inputs, std::span<const Type> input_types) {
  if (inputs.size() != input_types.size())
    throw std::logic_error("a lane function was given the wrong number of inputs");
  Instruction& instruction = decoding.emit(Op::lanewise, function.run, {&result, 1}, inputs);
  instruction.detail = &function;
  for (size_t index = 0; index < inputs.size(); ++index) {
    Operand& input = instruction.inputs()[index];
    if (input.width != width_of(input_types[index])) throw Error("an operand has the wrong type");
    input.bits = std::min<unsigned>(input.bits, ptx::bits_of(input_types[index]));
  }
  return instruction;
}

Instruction& lane::emit(Decoding& decoding, const LaneFunction& function, Type result_type,
                        std::span<const Type> input_types) {
  if (decoding.ptx().operands.size() > input_types.size() + 1) throw Error("too many operands");
  std::vector<Operand> inputs;
  for (const Type type : input_types) inputs.push_back(decoding.input(1 + inputs.size(), type));
  return emit(decoding, function, decoding.result(0, result_type), inputs, input_types);
}

namespace {

template <class T>
struct Identity {
  T operator()(T value) const { return value; }
};

template <class T>
constexpr const LaneFunction* kCopy = &lane::Lanewise<Identity<T>, LaneCost::light>::function;

}  // namespace

void emit_copy(Decoding& decoding, Operand to, Operand from) {
  switch (to.width) {
    case Width::pred: moves_bits(lanewise(decoding, to, {from}, Identity<bool>{})); break;
    case Width::b32: moves_bits(lanewise(decoding, to, {from}, Identity<uint32_t>{})); break;
    case Width::b64: moves_bits(lanewise(decoding, to, {from}, Identity<uint64_t>{})); break;
  }
}

const LaneFunction& predicate_copy() { return *kCopy<bool>; }

bool is_copy(const Instruction& instruction) {
  return instruction.detail == kCopy<bool> || instruction.detail == kCopy<uint32_t> ||
         instruction.detail == kCopy<uint64_t>;
}

void emit_resize(Decoding& decoding, Operand to, Operand from, bool sign_extends) {
  if (to.width == from.width) {
    emit_copy(decoding, to, from);
  } else if (to.width == Width::b32) {
    moves_bits(lanewise(decoding, to, {from}, [](uint64_t a) { return static_cast<uint32_t>(a); }));
  } else if (to.width == Width::pred || from.width == Width::pred) {
    throw Error("a predicate and a number are mixed up");
  } else if (sign_extends) {
    moves_bits(lanewise(decoding, to, {from}, [](int32_t a) { return int64_t{a}; }));
  } else {
    moves_bits(lanewise(decoding, to, {from}, [](uint32_t a) { return uint64_t{a}; }));
  }
}

Operand emit_not(Decoding& decoding, Operand predicate) {
  const Operand inverse = decoding.temporary(Type::pred);
  moves_bits(lanewise(decoding, inverse, {predicate}, [](bool a) { return !a; }));
  return inverse;
}

Operand emit_offset(Decoding& decoding, Operand address, int64_t offset) {
  if (offset == 0) return address;
  const Operand sum = decoding.temporary(Type::u64);
  lanewise(decoding, sum, {address, decoding.constant(offset, Type::u64)},
           [](uint64_t a, uint64_t b) { return a + b; });
  return sum;
}

}  // namespace heddle

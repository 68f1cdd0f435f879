#include "isa/decoding.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/collectives.h"
#include "engine/load_store.h"
#include "engine/special_registers.h"
#include "support/error.h"

namespace heddle {
namespace {

std::span<const ptx::Operand> elements_of(const ptx::Operand& operand) {
  const bool compound = operand.kind == ptx::Operand::Kind::list || operand.kind == ptx::Operand::Kind::pair;
  return compound ? std::span(operand.items) : std::span(&operand, 1);
}

}  // namespace

const ptx::Operand& Decoding::operand(size_t index) const {
  if (index >= ptx_.operands.size()) throw Error("too few operands");
  return ptx_.operands[index];
}

bool Decoding::take(std::string_view modifier) { return take_one_of({modifier}).has_value(); }

std::optional<unsigned> Decoding::take_one_of(std::initializer_list<std::string_view> choices) {
  const auto modifier = std::ranges::find_first_of(modifiers_, choices);
  if (modifier == modifiers_.end()) return std::nullopt;
  const unsigned position = std::ranges::find(choices, *modifier) - choices.begin();
  modifiers_.erase(modifier);
  return position;
}

std::optional<std::string_view> Decoding::take_prefixed(std::string_view prefix) {
  const auto modifier = std::ranges::find_if(modifiers_, [&](std::string_view it) { return it.starts_with(prefix); });
  if (modifier == modifiers_.end()) return std::nullopt;
  const std::string_view taken = *modifier;
  modifiers_.erase(modifier);
  return taken;
}

Type Decoding::take_type() {
  for (auto modifier = modifiers_.begin(); modifier != modifiers_.end(); ++modifier) {
    if (const std::optional<Type> type = ptx::type_named(*modifier)) {
      modifiers_.erase(modifier);
      return *type;
    }
  }
  unsupported();
}

void Decoding::unsupported() const {
  std::string spelling(ptx_.opcode);
  for (const std::string_view modifier : ptx_.modifiers) spelling += fmt::format(".{}", modifier);
  throw Unsupported(fmt::format("the instruction `{}`", spelling));
}

std::vector<Operand> Decoding::inputs(const ptx::Operand& operand, Type type) {
  std::vector<Operand> all;
  for (const ptx::Operand& element : elements_of(operand)) {
    all.push_back(input(element, type == Type::b128 ? Type::b64 : type));
    if (type == Type::b128) all.push_back(upper_half(element));
  }
  return all;
}

std::vector<Operand> Decoding::results(const ptx::Operand& operand, Type type) {
  std::vector<Operand> all;
  for (const ptx::Operand& element : elements_of(operand)) {
    all.push_back(result(element, type == Type::b128 ? Type::b64 : type));
    if (type == Type::b128) all.push_back(upper_half(element));
  }
  return all;
}

Instruction& Decoding::emit_collective(const Collective& collective, std::span<const Operand> results,
                                       std::span<const Operand> inputs, Operand members) {
  std::vector<Operand> with_members(inputs.begin(), inputs.end());
  with_members.push_back(members ? members : constant(kAllLanes, Type::b32));
  Instruction& instruction = emit(Op::collective, run_collective, results, with_members);
  instruction.detail = &collective;
  return instruction;
}

void Decoding::emit_load(const MemoryForm& form, Address address, std::span<const Operand> values) {
  if (values.size() != form.elements) throw Error("the operand's length does not match the vector's");
  MemoryForm& emitted = emit(Op::load, run_load, values, {&address.base, 1}).memory = form;
  emitted.kind = AccessKind::read;
  emitted.offset += address.offset;
}

void Decoding::emit_store(const MemoryForm& form, Address address, std::span<const Operand> values) {
  if (values.size() != form.elements) throw Error("the operand's length does not match the vector's");
  std::vector<Operand> inputs{address.base};
  inputs.insert(inputs.end(), values.begin(), values.end());
  MemoryForm& emitted = emit(Op::store, run_store, {}, inputs).memory = form;
  emitted.kind = AccessKind::write;
  emitted.offset += address.offset;
}

Operand Decoding::special(Special which, Type type) {
  const Operand value = temporary(type);
  emit(Op::special, run_special, {&value, 1}, {}).argument = static_cast<uint32_t>(which);
  return value;
}

}  // namespace heddle

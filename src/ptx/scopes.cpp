#include "ptx/scopes.h"

#include <fmt/core.h>

#include <utility>

#include "ptx/input_limits.h"

namespace heddle::ptx {

void Scopes::open(const Token& brace) {
  if (scopes_.size() > limits::nesting)
    lexer_.fail(brace, fmt::format("blocks may nest {} deep at most", limits::nesting));
  scopes_.emplace_back();
}

void Scopes::close() {
  const Scope scope = std::move(scopes_.back());
  scopes_.pop_back();
  for (const Reference& reference : scope.references) {
    const auto found = scope.labels.find(reference.name.text);
    if (found != scope.labels.end() && found->second.kind == reference.kind) {
      *reference.index = found->second.index;
    } else if (scopes_.empty()) {
      const char* what = reference.kind == Operand::Kind::label ? "label" : ".branchtargets list";
      lexer_.fail(reference.name, fmt::format("there is no {} {}", what, quoted(reference.name.text)));
    } else {
      scopes_.back().references.push_back(reference);
    }
  }
}

void Scopes::require_new(bool is_new, const Token& name) const {
  if (!is_new) lexer_.fail(name, quoted(name.text) + " is declared twice in one block");
}

void Scopes::declare_register(const Token& name, const Specifiers& specifiers, std::optional<uint32_t> count) {
  auto& declared = count ? scopes_.back().ranges : scopes_.back().registers;
  require_new(declared.emplace(name.text, Registers{specifiers, count.value_or(1)}).second, name);
}

void Scopes::declare_variable(const Token& name, uint32_t index) {
  require_new(scopes_.back().variables.emplace(name.text, index).second, name);
}

void Scopes::declare_label(const Token& name, Operand::Kind kind, uint32_t index) {
  require_new(scopes_.back().labels.emplace(name.text, Label{kind, index}).second, name);
}

void Scopes::refer_to_label(const Token& name, Operand::Kind kind, uint32_t* index) {
  scopes_.back().references.push_back({name, kind, index});
}

std::optional<Operand> Scopes::find(std::string_view name) {
  for (size_t depth = scopes_.size(); depth-- > 0;) {
    Scope& scope = scopes_[depth];
    if (auto operand = find_in_ranges(scope, name)) return operand;
    if (const auto found = scope.registers.find(name); found != scope.registers.end()) return use(found->second, 0);
    if (const auto found = scope.variables.find(name); found != scope.variables.end())
      return Operand{.kind = Operand::Kind::local, .index = found->second};
  }
  return std::nullopt;
}

std::optional<Operand> Scopes::find_in_ranges(Scope& scope, std::string_view name) {
  constexpr uint64_t largest_weight = 1'000'000'000;
  // A range's own name may end in a digit, so every split of the trailing digits is a candidate.
  uint64_t number = 0;
  for (uint64_t weight = 1; weight <= largest_weight && name.size() > 1; weight *= 10) {
    const char digit = name.back();
    if (digit < '0' || digit > '9') break;
    number += weight * (digit - '0');
    name.remove_suffix(1);
    if (digit == '0' && weight > 1) continue;
    const auto found = scope.ranges.find(name);
    if (found != scope.ranges.end() && number < found->second.count)
      return use(found->second, static_cast<uint32_t>(number));
  }
  return std::nullopt;
}

Operand Scopes::use(Registers& registers, uint32_t number) {
  const uint32_t width = registers.specifiers.vector;
  const auto [entry, is_new] = registers.used.try_emplace(number, body_.registers.size());
  if (is_new) body_.registers.insert(body_.registers.end(), width, registers.specifiers.type);
  if (width == 1) return {.kind = Operand::Kind::reg, .index = entry->second};
  Operand vector{.kind = Operand::Kind::list};
  for (uint32_t i = 0; i < width; ++i) vector.items.push_back({.kind = Operand::Kind::reg, .index = entry->second + i});
  return vector;
}

}  // namespace heddle::ptx

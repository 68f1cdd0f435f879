// The operands of instructions.
#pragma once

#include <vector>

#include "ptx/lexer.h"
#include "ptx/module.h"
#include "ptx/scopes.h"

namespace heddle::ptx {

class OperandParser {
 public:
  OperandParser(Lexer& lexer, const Module& module, const Body& body, Scopes& scopes)
      : lexer_(lexer), module_(module), body_(body), scopes_(scopes) {}

  /// What follows the `@`.
  Operand parse_guard();
  /// Reads up to the `;`. Labels are filled in later, so the operands must stay in the vector that is returned.
  std::vector<Operand> parse_operands(std::string_view opcode);

 private:
  Operand parse_operand(std::string_view opcode);
  Operand parse_scalar();
  Operand parse_name();
  Operand parse_outer_name(const Token& name);
  Operand parse_selector(Operand whole);
  Operand parse_element(Operand array);
  Operand parse_list(std::string_view close);
  Operand parse_address();
  std::vector<Operand> parse_call();
  std::vector<Operand> parse_jump(bool indexed);

  Lexer& lexer_;
  const Module& module_;
  const Body& body_;
  Scopes& scopes_;
};

}  // namespace heddle::ptx

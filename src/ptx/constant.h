// Literals and constant expressions, by the rules of "Constant Expression Evaluation" in the PTX ISA.
#pragma once

#include <cstdint>

#include "ptx/lexer.h"

namespace heddle::ptx {

struct Constant {
  enum class Kind : uint8_t { s64, u64, f32, f64 };
  Kind kind = Kind::s64;
  uint64_t bits = 0;

  bool is_integer() const { return kind == Kind::s64 || kind == Kind::u64; }
  double as_double() const;
};

/// Whether the next token is a name, as opposed to the start of a constant.
inline bool at_name(const Lexer& lexer) { return lexer.at(Token::Kind::word) && !lexer.at("WARP_SZ"); }

Constant parse_constant(Lexer& lexer);
uint64_t parse_integer(Lexer& lexer);
/// The `+ 8` or `- 8` after a name; 0 if there is none.
int64_t parse_offset(Lexer& lexer);
/// One integer literal that fits in 32 bits, as directives take.
uint32_t parse_count(Lexer& lexer);

}  // namespace heddle::ptx

// Declarations of variables and parameters, with their initialisers.
#pragma once

#include <cstdint>
#include <optional>

#include "ptx/lexer.h"
#include "ptx/module.h"

namespace heddle::ptx {

/// What stands between the state space and the names: `.align 16 .v4 .f32`.
struct Specifiers {
  Type type = Type::b8;
  uint32_t vector = 1;
  uint32_t align = 0;  // 0 if natural
  bool managed = false;
};

std::optional<Space> accept_space(Lexer& lexer);
/// Linkage::internal if none is written.
Linkage accept_linkage(Lexer& lexer);
Specifiers parse_specifiers(Lexer& lexer);

/// `name[2][3] = {...}`. The initialiser's bytes are taken from `budget`.
Variable parse_variable(Lexer& lexer, Space space, const Specifiers& specifiers, uint64_t& budget);

}  // namespace heddle::ptx

// Input past these limits is refused before it costs time or memory. docs/ptx.md states them for users.
#pragma once

#include <cstdint>

namespace heddle::ptx::limits {

inline constexpr uint64_t text_bytes = uint64_t{1} << 30;      // of one module, after decompression
inline constexpr uint64_t initial_bytes = uint64_t{1} << 28;   // of all the initialisers in a module or a body
inline constexpr uint64_t variable_bytes = uint64_t{1} << 40;  // of one variable
inline constexpr unsigned nesting = 64;                        // of blocks, of expressions and of array dimensions

}  // namespace heddle::ptx::limits

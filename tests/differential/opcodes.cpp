// Lists the opcodes that heddle defines, each with whether it is per-lane arithmetic.
#include <fmt/core.h>

#include "isa/arithmetic/arithmetic.h"

int main() {
  heddle::InstructionSet arithmetic;
  heddle::add_arithmetic(arithmetic);
  for (const auto& [opcode, definition] : heddle::instruction_set()) {
    fmt::print("{} {}\n", opcode, arithmetic.contains(opcode) ? "arithmetic" : "other");
  }
}

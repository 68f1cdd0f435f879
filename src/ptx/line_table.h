// DWARF line programs as ptxas writes them. libdw cannot serve: it merges the sequences, which all start at address 0,
// and drops NVIDIA's extension for inlined calls.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace heddle::ptx {

struct LineRow {
  uint64_t address = 0;
  uint32_t file = 1, line = 1;  // both count from 1
  uint64_t caller = 0;          // if inlined: the row of the call in this sequence, counting from 1
  uint64_t function = 0;        // if inlined: the offset of its name in .debug_str
};

/// The rows of one function.
struct LineSequence {
  size_t unit = 0;
  uint64_t end = 0;
  std::vector<LineRow> rows;
};

struct LineTable {
  std::vector<std::vector<std::string>> files;  // by unit
  std::vector<LineSequence> sequences;
};

/// Empty if the section is not understood.
LineTable read_line_table(std::string_view section);

}  // namespace heddle::ptx

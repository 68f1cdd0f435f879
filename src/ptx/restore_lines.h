// Puts source lines back into PTX that comes from a cubin. One table gives the PTX line of each machine instruction and
// another its source line, so joining them by address needs no knowledge of machine code.
#pragma once

#include "ptx/line_table.h"

namespace heddle::ptx {

/// `text` is the section `name`, with a blank line where each .loc stood. Its lines keep their numbers.
std::string restore_lines(const std::string& text, std::string_view name, const LineTable& to_ptx,
                          const LineTable& to_source, std::string_view debug_strings);

}  // namespace heddle::ptx

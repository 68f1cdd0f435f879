#pragma once

#include "cli/target.h"

namespace heddle {

/// Compiles and links with nvcc, unless the cache has the program. `words` are the files and flags. Throws Error.
Target compile(const Words& words);

/// The prerequisites in a compiler's dependency rules, each once.
Words parse_dependencies(std::string_view rules);

}  // namespace heddle

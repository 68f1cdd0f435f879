// The functions that PTX declares and the driver supplies.
#pragma once

#include <string_view>

#include "engine/instruction.h"

namespace heddle {

struct External {
  Handler run = nullptr;  // its inputs are the arguments, and it has one result; all are 64 bits wide
  unsigned arguments = 0;
};

/// Null if heddle has no such function.
const External* find_external(std::string_view name);

}  // namespace heddle

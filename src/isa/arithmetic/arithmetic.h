#pragma once

#include "isa/decoding.h"

namespace heddle {

/// Every instruction whose result in a lane depends only on that lane's registers.
void add_arithmetic(InstructionSet& set);

}  // namespace heddle

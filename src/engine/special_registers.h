#pragma once

#include "engine/warp.h"

namespace heddle {

/// The handler of Op::special.
Flow run_special(Warp& warp, const Instruction& instruction, LaneMask lanes);

}  // namespace heddle

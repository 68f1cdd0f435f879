// Calls that were not inlined: recursive and indirect ones, and those in very large kernels.
#pragma once

#include "engine/warp.h"

namespace heddle {

Flow run_call(Warp& warp, const Instruction& instruction, LaneMask lanes);
Flow run_return(Warp& warp, const Instruction& instruction, LaneMask lanes);

/// The pcs of the calls that a lane is inside, innermost first.
std::vector<uint32_t> calls_in_progress(const Warp& warp, unsigned lane);

}  // namespace heddle

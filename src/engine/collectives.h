// Lanes of one warp waiting for each other.
#pragma once

#include "engine/warp.h"

namespace heddle {

/// The handler of Op::collective.
Flow run_collective(Warp& warp, const Instruction& instruction, LaneMask lanes);
/// Completes every collective that now has all its lanes. Needed after an exit too, as exited lanes are not waited for.
void complete_collectives(Warp& warp);

}  // namespace heddle

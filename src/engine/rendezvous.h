// Where threads wait for more than their warp, apart from block barriers: the cluster barrier, and warpgroups.
#pragma once

#include "engine/warp.h"

namespace heddle {

Flow run_cluster_arrive(Warp& warp, const Instruction& instruction, LaneMask lanes);
/// Parks the lanes until the phase in which they arrived is over.
Flow run_cluster_wait(Warp& warp, const Instruction& instruction, LaneMask lanes);

/// A `wgmma` is one operation of four warps, so none of them sees it end before all have issued it.
Flow run_warpgroup_meeting(Warp& warp, const Instruction& instruction, LaneMask lanes);

/// Some lanes of the warp have exited, and nobody waits for them any more.
void excuse_exited(Warp& warp, const Instruction& exit);

}  // namespace heddle

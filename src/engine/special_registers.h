#pragma once

#include "engine/warp.h"

namespace heddle {

/// The handler of Op::special.
/// Of `%laneid` or a lane mask.
constexpr uint32_t lane_value(Special which, unsigned lane) {
  switch (which) {
    case Special::lanemask_eq: return lane_bit(lane);
    case Special::lanemask_le: return lanes_below(lane + 1);
    case Special::lanemask_lt: return lanes_below(lane);
    case Special::lanemask_ge: return ~lanes_below(lane);
    case Special::lanemask_gt: return ~lanes_below(lane + 1);
    default: return lane;
  }
}

Flow run_special(Warp& warp, const Instruction& instruction, LaneMask lanes);

}  // namespace heddle

#pragma once

#include "engine/warp.h"

namespace heddle {

struct Kernel;
struct Launch;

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

/// Whether it reads %smid.
bool reads_multiprocessor(const Kernel& kernel);
/// Where a multiprocessor holds one block at a time, a kernel may take %smid as the number of a place that is its own.
/// Two blocks here can have the same, so they must then not run side by side.
bool counts_on_own_multiprocessor(const Launch& launch);

}  // namespace heddle

// From a proved stall to findings: who waits, where, and what it is that cannot happen.
#pragma once

#include "engine/grid.h"

namespace heddle {

struct Hang {
  std::vector<Finding> findings;      // the last is the hang itself
  const std::byte* polled = nullptr;  // the global memory that the first waiter reads
  uint64_t waiting_block = 0;
};

constexpr Cause kLockOrderCycle = "lock-order-cycle";

/// A block's position, as reports show it.
std::string spell(Dim3 position);

/// `cause` names a hang that the stall itself does not explain.
Hang describe_hang(const Launch& launch, Grid& grid, Cause cause);

}  // namespace heddle

#pragma once

#include <memory>
#include <vector>

#include "engine/launch.h"

namespace heddle::explore {

/// A launch, and the earlier ones in the same search that must end before it starts.
struct Task {
  Launch launch;
  std::vector<uint32_t> after;
  /// Memory that only this launch can reach: the pageable side of a copy.
  std::vector<std::shared_ptr<Allocation>> borrowed;
  bool is_transfer = false;  // a copy or a fill, which takes no room from kernels
};

/// A task may use the allocation at this address.
struct Touched {
  uint32_t task = 0;
  uint64_t address = 0;
  bool writes = false;
  auto operator<=>(const Touched&) const = default;
};

}  // namespace heddle::explore

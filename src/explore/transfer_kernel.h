// A copy or a fill as a launch, so that one search covers it and the kernels that it may overlap.
#pragma once

#include "explore/task.h"

namespace heddle::explore {

struct Movement {
  struct Side {
    uint64_t address = 0, row = 0, slice = 0;  // bytes from one row or slice to the next
  };
  Side to, from;  // a fill has no `from`
  uint64_t width = 0, height = 1, depth = 1;
  uint32_t pattern = 0;  // of a fill: its value, repeated to four bytes
};

Task transfer_task(const Movement& transfer, AddressSpace& memory, uint32_t device);

}  // namespace heddle::explore

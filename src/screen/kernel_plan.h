// What the screen knows about a kernel beforehand, from its code and from its earlier launches.
#pragma once

#include <vector>

#include "engine/kernel.h"

namespace heddle::screen {

struct KernelPlan {
  /// By pc, the barriers that are expected to stop the whole block at that one instruction.
  std::vector<bool> divides;
  /// By pc, the loads that need no record in shared memory: nothing writes there between the barriers around them.
  std::vector<bool> quiet;
  bool has_quiet_loads = false;

  /// By pc: an allocation that this instruction is the first to touch needs its threads told apart.
  std::vector<bool> needs_threads;
  unsigned wrong_guesses = 0;
};

/// Made at the first call and kept with the kernel.
KernelPlan& plan_of(const Kernel& kernel);

}  // namespace heddle::screen

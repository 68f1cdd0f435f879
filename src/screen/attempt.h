// What the workers of one attempt share.
//
// Most arrays are only read, only written (each byte once, perhaps by a thread that has read it) or only updated
// atomically. Then any overlap that clashes is a race, whoever made it, and accesses go straight into the planes
// without their threads. The screen guesses that of all in an allocation. A wrong guess can only add suspects; it is
// noted in the KernelPlan and not made again.
#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "engine/launch.h"
#include "screen/allocation_shadow.h"
#include "screen/kernel_plan.h"

namespace heddle::screen {

struct Attempt {
  explicit Attempt(const Launch& launch) : launch(launch), plan(plan_of(*launch.kernel)) {}

  /// `pc` is about to touch the allocation. Any worker may call this.
  AllocationShadow& enrol(Allocation& allocation, uint32_t pc);
  /// After the workers have stopped.
  void learn() const;

  const Launch& launch;
  KernelPlan& plan;
  unsigned workers = 0;
  std::atomic<bool> guessed_wrong = false;

  std::mutex mutex;
  std::vector<AllocationShadow*> shadows;
  std::vector<std::shared_ptr<const Allocation>> heap_blocks;  // which the kernel itself may free
};

}  // namespace heddle::screen

// What the screen knows about a kernel beforehand, from its code and from its earlier launches.
#pragma once

#include <mutex>
#include <vector>

#include "engine/kernel.h"

namespace heddle::screen {

struct KernelPlan {
  /// By pc, the barriers that are expected to stop the whole block at that one instruction.
  std::vector<bool> divides;
  /// By pc, the accesses that need no record in shared memory. Between the barriers around them it is only read, or
  /// only updated by atomics of one size.
  std::vector<bool> quiet;
  bool has_quiet_accesses = false, has_quiet_atomics = false;
  /// By pc, the plain loads whose thread is sure to store to the same bytes. Where each byte may be written only once,
  /// whatever clashes with such a load clashes with its store too.
  std::vector<bool> overwritten;

  std::mutex mutex;  // for the rest, which attempts learn
  /// By pc: an allocation that this instruction is the first to touch needs its threads told apart.
  std::vector<bool> needs_threads;
  unsigned wrong_guesses = 0;
};

/// Made at the first call and kept with the kernel.
KernelPlan& plan_of(const Kernel& kernel);

}  // namespace heddle::screen

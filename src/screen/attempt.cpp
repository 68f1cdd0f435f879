#include "screen/attempt.h"

namespace heddle::screen {
namespace {

/// A kernel whose pointers keep changing roles is not worth more fresh starts than this.
constexpr unsigned kMostWrongGuesses = 8;

}  // namespace

AllocationShadow& Attempt::enrol(Allocation& allocation, uint32_t pc) {
  const std::lock_guard lock(mutex);
  if (!allocation.shadow) allocation.shadow = std::make_unique<AllocationShadow>(allocation);
  auto& shadow = static_cast<AllocationShadow&>(*allocation.shadow);
  if (shadow.guess.attempt_flag != nullptr) return shadow;
  shadow.guess.attempt_flag = &guessed_wrong;
  shadow.guess.first_pc = pc;
  const std::lock_guard plan_lock(plan.mutex);
  shadow.guess.needs_threads = plan.needs_threads[pc] || plan.wrong_guesses >= kMostWrongGuesses;
  allocation.definedness.begin_attempt();
  shadows.push_back(&shadow);
  if (allocation.kind == Allocation::Kind::heap) heap_blocks.push_back(launch.memory->nearest(allocation.address));
  return shadow;
}

void Attempt::learn() const {
  if (!guessed_wrong) return;
  const std::lock_guard lock(plan.mutex);
  ++plan.wrong_guesses;
  for (const AllocationShadow* shadow : shadows) {
    if (shadow->guess.doubted) plan.needs_threads[shadow->guess.first_pc] = true;
  }
}

}  // namespace heddle::screen

// One thread does something, and others go on only when they can see all of it.
#pragma once

#include <cuda/atomic>

#include "threads.cuh"

namespace heddle {

/// Whoever returns from `wait` sees all that was ordered before `publish`. Wait only for a thread that is sure to be
/// running: one in your block or cluster, in a block with a lower ordered_block_id, or in a launch_resident grid.
template <cuda::thread_scope Scope = cuda::thread_scope_device>
class flag {
 public:
  /// Not while anyone else may use the flag.
  __device__ void reset() { word_ = 0; }
  __device__ void publish() { word().store(1, cuda::memory_order_release); }
  __device__ bool is_published() { return word().load(cuda::memory_order_acquire) != 0; }
  __device__ void wait() {
    while (!is_published()) __nanosleep(kPauseNanoseconds);
  }

 private:
  static constexpr unsigned kPauseNanoseconds = 32;
  __device__ cuda::atomic_ref<unsigned, Scope> word() { return cuda::atomic_ref<unsigned, Scope>(word_); }

  unsigned word_;
};

template <cuda::thread_scope Scope = cuda::thread_scope_device>
struct once_flag {
  /// Not while anyone else may use the flag.
  __device__ void reset() {
    claimed = 0;
    done.reset();
  }

  unsigned claimed;
  flag<Scope> done;
};

/// Exactly one caller runs `function`, and every caller returns only after that, seeing its effects.
template <cuda::thread_scope Scope, class Function>
__device__ void call_once(once_flag<Scope>& once, Function&& function) {
  if (once.done.is_published()) return;
  if (cuda::atomic_ref<unsigned, Scope>(once.claimed).exchange(1, cuda::memory_order_relaxed) == 0) {
    function();
    once.done.publish();
  } else {
    once.done.wait();
  }
}

}  // namespace heddle

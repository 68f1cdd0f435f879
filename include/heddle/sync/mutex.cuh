// A lock that any threads may contend for, lanes of one warp included.
#pragma once

#include <cuda/atomic>

#include "threads.cuh"

namespace heddle {

/// `Scope` must contain every thread that uses it. Some waiter always gets it, but not necessarily the first.
template <cuda::thread_scope Scope = cuda::thread_scope_device>
class mutex {
 public:
  /// Not while anyone else may use the mutex.
  __device__ void reset() { word_ = 0; }

  __device__ bool try_lock() { return word().exchange(1, cuda::memory_order_acquire) == 0; }

  __device__ void lock() {
    for (unsigned pause = kShortestPause; !try_lock();) {
      do {
        __nanosleep(pause);
        pause = min(2 * pause, kLongestPause);
      } while (word().load(cuda::memory_order_relaxed) != 0);
    }
  }

  __device__ void unlock() { word().store(0, cuda::memory_order_release); }

 private:
  static constexpr unsigned kShortestPause = 64, kLongestPause = Scope == cuda::thread_scope_block ? 512 : 4096;  // ns

  __device__ cuda::atomic_ref<unsigned, Scope> word() { return cuda::atomic_ref<unsigned, Scope>(word_); }

  unsigned word_;
};

/// Holds a mutex until the end of its scope. Lanes that come together take the mutex once and go in turn, which saves
/// all but one of their trips to memory and their fences. So each also waits for the later ones when its scope ends.
template <class Mutex>
class scoped_lock {
 public:
  __device__ explicit scoped_lock(Mutex& mutex) : mutex_(mutex) {
    const unsigned active = __activemask();
    if ((active & (active - 1)) != 0) {
      group_ = __match_any_sync(active, reinterpret_cast<unsigned long long>(&mutex));
      place_ = __popc(group_ & ((1U << detail::thread_rank() % detail::kLanes) - 1));
    }
    if (place_ == 0) mutex_.lock();
    pass_turns(place_);
  }

  __device__ ~scoped_lock() {
    pass_turns(__popc(group_) - place_);
    if (place_ == 0) mutex_.unlock();
  }

  scoped_lock(const scoped_lock&) = delete;
  scoped_lock& operator=(const scoped_lock&) = delete;

 private:
  __device__ void pass_turns(unsigned count) const {
#pragma unroll 1
    for (; count != 0; --count) __syncwarp(group_);
  }

  Mutex& mutex_;
  unsigned group_ = 0, place_ = 0;
};

}  // namespace heddle

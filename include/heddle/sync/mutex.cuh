// A lock that any threads may contend for, lanes of one warp included.
#pragma once

#include <cuda/atomic>

#include "threads.cuh"

namespace heddle {

/// `Scope` must contain every thread that uses it. Some waiter always gets it, but not necessarily the first.
///
/// A thread that finds it free takes it with one atomic. The others queue, and only the head of the queue polls the
/// lock, so a hand-off costs the same however many wait. The queue moves up while the lock is held.
template <cuda::thread_scope Scope = cuda::thread_scope_device>
class mutex {
 public:
  /// Not while anyone else may use the mutex.
  __device__ void reset() { held_ = tickets_ = head_ = 0; }

  __device__ bool try_lock() {
    unsigned free = 0;
    return atomic(held_).compare_exchange_strong(free, 1, cuda::memory_order_acquire);
  }

  __device__ void lock() {
    if (!try_lock()) queue();
  }

  __device__ void unlock() { atomic(held_).store(0, cuda::memory_order_release); }

 private:
  using atomic = cuda::atomic_ref<unsigned, Scope>;

  /// Under half of the shortest hand-off, since a sleep may last twice as long as asked.
  static constexpr unsigned kNanosecondsPerPlace = Scope == cuda::thread_scope_block ? 32 : 256;

  __device__ void queue() {
    const unsigned ticket = atomic(tickets_).fetch_add(1, cuda::memory_order_relaxed);
    while (const unsigned place = ticket - atomic(head_).load(cuda::memory_order_relaxed)) {
      __nanosleep((place - 1) * kNanosecondsPerPlace);
    }
    while (!try_lock()) {
    }
    atomic(head_).store(ticket + 1, cuda::memory_order_relaxed);
  }

  unsigned held_, tickets_, head_;
};

/// Holds a mutex until the end of its scope. Lanes that come together take the mutex once and go in turn, which saves
/// all but one of their trips to memory and their fences. So each also waits for the later ones when its scope ends.
template <class Mutex>
class scoped_lock {
 public:
  __device__ explicit scoped_lock(Mutex& mutex) : mutex_(mutex) {
    const unsigned active = __activemask();
    owns_ = mutex_.try_lock();
    if ((owns_ ? active : 0) != detail::this_lane()) await_turn(active);
  }

  __device__ ~scoped_lock() {
    if (group_ == 0) {
      mutex_.unlock();
    } else {
      pass_turn();
    }
  }

  scoped_lock(const scoped_lock&) = delete;
  scoped_lock& operator=(const scoped_lock&) = delete;

 private:
  // Each lane meets the one before it and the one after, so a turn wakes only the lane whose turn it is.
  __device__ void await_turn(unsigned active) {
    group_ = __match_any_sync(active, reinterpret_cast<unsigned long long>(&mutex_));
    const unsigned me = detail::this_lane(), earlier = group_ & (me - 1);
    if (!__any_sync(group_, owns_) && earlier == 0) {
      mutex_.lock();
      owns_ = true;
    }
    __syncwarp(group_);
    if (earlier != 0) __syncwarp(me | 1U << (31 - __clz(earlier)));
  }

  __device__ void pass_turn() const {
    const unsigned me = detail::this_lane(), later = group_ & ~(2 * me - 1);
    if (later != 0) __syncwarp(me | (later & -later));
    __syncwarp(group_);
    if (owns_) mutex_.unlock();
  }

  Mutex& mutex_;
  bool owns_;           // this lane took the mutex for its group
  unsigned group_ = 0;  // none if this lane came alone and found the mutex free
};

}  // namespace heddle

// A barrier object for a range of a block's threads, whose arrival and wait can be apart.
#pragma once

#include <cuda/barrier>

#include "threads.cuh"

namespace heddle {

/// Every thread of the block constructs one, together, over the same storage:
///
///   __shared__ heddle::range_barrier::storage storage;
///   heddle::range_barrier barrier(storage, first, last);
///
/// For a thread outside the range every other call does nothing.
class range_barrier {
  using barrier = cuda::barrier<cuda::thread_scope_block>;

 public:
  struct storage {
    alignas(barrier) unsigned char bytes[sizeof(barrier)];
  };

  __device__ range_barrier(storage& shared, unsigned first, unsigned last)
      : barrier_(*reinterpret_cast<barrier*>(shared.bytes)),
        member_(detail::thread_range{first, last}.contains(detail::thread_rank())) {
    detail::thread_range{first, last}.trap_unless_in_block();
    if (detail::thread_rank() == first) init(&barrier_, last - first + 1);
    __syncthreads();
  }
  range_barrier(const range_barrier&) = delete;
  range_barrier& operator=(const range_barrier&) = delete;

  /// Publishes this thread's earlier accesses, and does not wait.
  __device__ void arrive() {
    if (member_) token_ = barrier_.arrive();
  }
  /// Waits until every thread of the range has arrived. Each `arrive` needs one before the next.
  __device__ void wait() {
    if (member_) barrier_.wait(cuda::std::move(token_));
  }
  __device__ void sync() {
    if (member_) barrier_.arrive_and_wait();
  }

 private:
  barrier& barrier_;
  bool member_;
  barrier::arrival_token token_{};
};

}  // namespace heddle

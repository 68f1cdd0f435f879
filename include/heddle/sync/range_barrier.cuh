// A barrier object for a range of a block's threads, whose arrival and wait can be apart.
#pragma once

#include <cuda/barrier>

#include "threads.cuh"

namespace heddle {

/// Every thread of the block constructs one, together, over storage that no other has used:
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
      : address_(detail::in_register(detail::shared_address(shared.bytes))),
        member_(detail::thread_range{first, last}.contains(detail::thread_rank())) {
    detail::thread_range{first, last}.trap_unless_in_block();
    if (detail::thread_rank() == first) init(reinterpret_cast<barrier*>(shared.bytes), last - first + 1);
    __syncthreads();
  }
  range_barrier(const range_barrier&) = delete;
  range_barrier& operator=(const range_barrier&) = delete;

  /// Under `if (barrier.is_member())` the other calls need no test of their own, and are faster.
  __device__ bool is_member() const { return member_; }

  /// Publishes this thread's earlier accesses, and does not wait.
  __device__ void arrive() {
    if (member_) join_phase();
  }
  /// Waits until every thread of the range has arrived. Each `arrive` needs one before the next.
  __device__ void wait() {
    if (member_) await_phase();
    parity_ ^= 1;
  }
  __device__ void sync() {
    arrive();
    wait();
  }

 private:
#if __CUDA_ARCH__ >= 900
  // cuda::barrier would wait for the arrival's token, and read the clock to decide how long to sleep.
  __device__ void join_phase() { asm volatile("mbarrier.arrive.shared.b64 _, [%0];" : : "r"(address_) : "memory"); }
  __device__ void await_phase() {
    asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }"
                 :
                 : "r"(address_), "r"(parity_)
                 : "memory");
  }
#else
  __device__ barrier& object() const { return *static_cast<barrier*>(__cvta_shared_to_generic(address_)); }
  __device__ void join_phase() { (void)object().arrive(); }
  __device__ void await_phase() { object().wait_parity(parity_ != 0); }
#endif

  unsigned address_;  // in shared memory
  bool member_;
  unsigned parity_ = 0;  // of the phase that this thread waits for next
};

}  // namespace heddle

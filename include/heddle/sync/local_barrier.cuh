// A barrier for any range of a block's threads, with no object to set up.
#pragma once

#include "handshake.cuh"

/// The lowest named barrier that local_barrier may take. Raise it if your own code uses `bar.sync 1` and up.
#ifndef HEDDLE_FIRST_BARRIER_ID
#define HEDDLE_FIRST_BARRIER_ID 1
#endif

namespace heddle {
namespace detail {

constexpr unsigned kBarrierIds = 16;
static_assert(HEDDLE_FIRST_BARRIER_ID >= 1, "barrier 0 belongs to __syncthreads");

#ifdef __CUDACC_RDC__

/// Separately compiled files must agree, so the ids are fixed: a binary tree over the first 16 warps.
template <unsigned First, unsigned Last>
__host__ __device__ constexpr unsigned barrier_id() {
  constexpr unsigned size = Last - First + 1, span = kBarrierIds * kLanes;
  constexpr bool in_tree = Last < span && span % size == 0 && First % size == 0;
  return in_tree && (span + First) / size >= HEDDLE_FIRST_BARRIER_ID ? (span + First) / size : kBarrierIds;
}

#else

// Two ranges may never share an id, so each takes the lowest that is free in this file. Instantiating `claim`
// defines the friend that `id_tag` only declares, which later instantiations can detect.
#pragma nv_diagnostic push
#pragma nv_diag_suppress 1301
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wnon-template-friend"
#endif
template <unsigned Id>
struct id_tag {
  friend __host__ __device__ auto claimed(id_tag);
};
#pragma GCC diagnostic pop
#pragma nv_diagnostic pop

template <unsigned Id>
struct claim {
  friend __host__ __device__ auto claimed(id_tag<Id>) { return true; }
  static constexpr unsigned id = Id;
};

template <unsigned Id, unsigned First, unsigned Last, class = decltype(claimed(id_tag<Id>{}))>
__host__ __device__ constexpr bool is_claimed(int) {
  return true;
}
template <unsigned Id, unsigned First, unsigned Last>
__host__ __device__ constexpr bool is_claimed(long) {
  return false;
}

/// kBarrierIds if none is left.
template <unsigned First, unsigned Last, unsigned Id = HEDDLE_FIRST_BARRIER_ID>
__host__ __device__ constexpr unsigned barrier_id() {
  if constexpr (Id >= kBarrierIds) {
    return kBarrierIds;
  } else if constexpr (is_claimed<Id, First, Last>(0)) {
    return barrier_id<First, Last, Id + 1>();
  } else {
    return claim<Id>::id;
  }
}

#endif

template <unsigned First, unsigned Last>
__device__ __forceinline__ void meet_in_shared_memory(unsigned thread) {
  constexpr thread_range range{First, Last};
  __shared__ handshake pairs[range.warps() - 1];
  range.trap_unless_in_block();
  meet(range, thread, pairs);
}

// Getting ready for a warp to split costs more than these barriers do, so for whole warps `bra.uni` tells ptxas that
// none will. The test disappears where the compiler knows that the caller is a member.
template <unsigned First, unsigned Last>
__device__ __forceinline__ void meet_in_warp(unsigned thread) {
  constexpr thread_range range{First, Last};
  if constexpr (range.is_whole_warps()) {
    asm volatile("{ .reg .pred p; setp.eq.u32 p, %0, 0; @p bra.uni past; bar.warp.sync -1; past: }"
                 :
                 : "r"(unsigned{range.contains(thread)})
                 : "memory");
  } else if (range.contains(thread)) {
    __syncwarp(range.lanes_of(range.first_warp()));
  }
}

template <unsigned First, unsigned Last>
__device__ __forceinline__ void meet_whole_warps(unsigned thread) {
  constexpr unsigned id = barrier_id<First, Last>();
  if constexpr (id < kBarrierIds) {
    asm volatile("{ .reg .pred p; setp.eq.u32 p, %0, 0; @p bra.uni past; bar.sync %1, %2; past: }"
                 :
                 : "r"(unsigned{thread_range{First, Last}.contains(thread)}), "n"(id), "n"(Last - First + 1)
                 : "memory");
  } else {
    meet_in_shared_memory<First, Last>(thread);
  }
}

}  // namespace detail

/// Waits until threads First to Last of the block, both included, have all called it, and orders their memory
/// accesses as __syncthreads does. Warps may call it from different places; in a range of whole warps, the lanes of
/// each must use the same call. For any other thread it does nothing.
template <unsigned First, unsigned Last>
__device__ __forceinline__ void local_barrier() {
  static_assert(First <= Last && Last < detail::kMostThreads, "a block's threads are numbered from 0 to 1023");
  constexpr detail::thread_range range{First, Last};
  if constexpr (range.warps() == 1) {
    if constexpr (First != Last) detail::meet_in_warp<First, Last>(detail::thread_rank());
  } else if constexpr (range.is_whole_warps()) {
    detail::meet_whole_warps<First, Last>(detail::thread_rank());
  } else {
    detail::meet_in_shared_memory<First, Last>(detail::thread_rank());
  }
}

/// The same for a range known only at run time. All its threads must use this form. It takes 1 KB of shared memory.
__device__ inline void local_barrier(unsigned first, unsigned last) {
  constexpr unsigned kWarps = detail::kMostThreads / detail::kLanes;
  __shared__ detail::handshake pairs[kWarps * (kWarps - 1) / 2];  // a row for each first warp
  const detail::thread_range range{first, last};
  const unsigned thread = detail::thread_rank(), warp = range.first_warp();
  // Each branch costs about as much as a barrier in hardware, so those cases come first.
  if ((first == 0) & (last == detail::block_threads() - 1)) {
    __barrier_sync(0);
  } else if (range.is_in_block() & (range.warps() == 1) & range.contains(thread)) {
    __syncwarp(range.lanes_of(warp));
  } else {
    range.trap_unless_in_block();
    detail::meet(range, thread, pairs + warp * (2 * kWarps - 1 - warp) / 2);
  }
}

}  // namespace heddle

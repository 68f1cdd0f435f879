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
  __shared__ handshake followers[range.warps() - 1];
  range.trap_unless_in_block();
  if (range.contains(thread)) meet(range, thread, followers);
}

// A branch around these two would cost more than they do. So here other lanes synchronize with themselves alone, and
// below the barrier is predicated.
template <unsigned First, unsigned Last>
__device__ __forceinline__ void meet_in_warp(unsigned thread) {
  constexpr unsigned lanes = thread_range{First, Last}.lanes_of(First / kLanes);
  asm volatile(
      "{ .reg .pred p; .reg .b32 m; setp.le.u32 p, %0, %1; mov.u32 m, %%lanemask_eq; selp.b32 m, %2, m, p;"
      "bar.warp.sync m; }"
      :
      : "r"(thread - First), "n"(Last - First), "n"(lanes)
      : "memory");
}

template <unsigned First, unsigned Last>
__device__ __forceinline__ void meet_whole_warps(unsigned thread) {
  constexpr unsigned id = barrier_id<First, Last>();
  if constexpr (id < kBarrierIds) {
    asm volatile("{ .reg .pred p; setp.lt.u32 p, %0, %2; @p bar.sync %1, %2; }"
                 :
                 : "r"(thread - First), "n"(id), "n"(Last - First + 1)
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
  __shared__ detail::handshake pairs[kWarps * (kWarps - 1) / 2];  // a row for each leading warp
  const detail::thread_range range{first, last};
  const unsigned thread = detail::thread_rank(), leader = range.first_warp();
  range.trap_unless_in_block();
  if (!range.contains(thread)) return;
  if (range.warps() == 1) {
    __syncwarp(range.lanes_of(leader));
  } else {
    detail::meet(range, thread, pairs + leader * (2 * kWarps - 1 - leader) / 2);
  }
}

}  // namespace heddle

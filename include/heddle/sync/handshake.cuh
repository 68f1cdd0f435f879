// A barrier between parts of warps, in shared memory that nobody has initialised.
//
// A named barrier counts whole warps, and an ordinary software barrier needs a known start. Here each side reads only
// cells that it has itself written in the same call. Lane 31 of the first warp leads, and lane 0 of each later warp
// follows: every range that spans the two warps contains both, so a pair's cells serve any number of ranges in turn.
#pragma once

#include "threads.cuh"

namespace heddle::detail {

struct handshake {
  unsigned char here;  // the leader clears it on arrival; the follower keeps it set while it waits
  unsigned char go;    // the follower clears it on arrival; the leader sets it when everyone is here
};

// libcu++ widens byte atomics to their neighbours, which here are uninitialised.
__device__ __forceinline__ unsigned shared_address(const unsigned char& cell) {
  return static_cast<unsigned>(__cvta_generic_to_shared(&cell));
}
__device__ __forceinline__ bool is_set(const unsigned char& cell) {
  unsigned value;
  asm volatile("ld.acquire.cta.shared.u8 %0, [%1];" : "=r"(value) : "r"(shared_address(cell)) : "memory");
  return value != 0;
}
__device__ __forceinline__ void put(unsigned char& cell, unsigned value) {
  asm volatile("st.relaxed.cta.shared.u8 [%0], %1;" : : "r"(shared_address(cell)), "r"(value) : "memory");
}
__device__ __forceinline__ void block_fence() { asm volatile("fence.acq_rel.cta;" : : : "memory"); }

__device__ __forceinline__ void lead(handshake* followers, unsigned count) {
  block_fence();  // whoever sees `here` cleared also sees the last round's `go`
  for (unsigned i = 0; i < count; ++i) put(followers[i].here, 0);
  for (unsigned i = 0; i < count; ++i) {
    while (!is_set(followers[i].here)) {
    }
  }
  block_fence();
  for (unsigned i = 0; i < count; ++i) put(followers[i].go, 1);
}

__device__ __forceinline__ void follow(handshake& cells) {
  put(cells.go, 0);
  block_fence();
  put(cells.here, 1);
  for (;;) {
    // In this order: if the leader cleared `here` for the next round, `go` is set, and we must not answer.
    const bool noticed = is_set(cells.here);
    if (is_set(cells.go)) return;
    if (!noticed) put(cells.here, 1);
  }
}

/// `followers` has an element for each warp of the range after its first.
__device__ __forceinline__ void meet(thread_range range, unsigned thread, handshake* followers) {
  const unsigned warp = thread / kLanes, lane = thread % kLanes;
  const unsigned lanes = range.lanes_of(warp);
  __syncwarp(lanes);
  if (warp == range.first_warp()) {
    if (lane == kLanes - 1) lead(followers, range.warps() - 1);
  } else if (lane == 0) {
    follow(followers[warp - range.first_warp() - 1]);
  }
  __syncwarp(lanes);
}

}  // namespace heddle::detail

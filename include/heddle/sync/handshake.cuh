// A barrier between parts of warps, in shared memory that nobody has initialised.
//
// A named barrier counts whole warps, and an ordinary software barrier needs a known start. Here each side reads only
// cells that it has itself written in the same call. The range's second warp leads, with one lane for each other warp.
// Lane 31 answers for the first warp, and lane 0 for a later one. So a pair of cells always joins the same two threads,
// and serves any number of ranges in turn.
//
// A warp that splits takes longer to join again than the whole handshake. So its lanes all go round the loops together,
// and the accesses are predicated.
#pragma once

#include "threads.cuh"

namespace heddle::detail {

struct handshake {
  unsigned char here;  // the leader clears it on arrival; the follower keeps it set while it waits
  unsigned char go;    // the follower clears it on arrival; the leader sets it when everyone is here
};

/// A byte of shared memory, which only the lanes that act touch. libcu++ would widen the accesses to its neighbours,
/// which here are uninitialised. Every store releases, so that none can overtake a load of the round before.
struct cell {
  unsigned address, acts;

  __device__ __forceinline__ unsigned get_or(unsigned value) const {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p ld.acquire.cta.shared.u8 %0, [%2]; }"
                 : "+r"(value)
                 : "r"(acts), "r"(address)
                 : "memory");
    return value;
  }
  __device__ __forceinline__ void put(unsigned value, bool wanted = true) const {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.release.cta.shared.u8 [%1], %2; }"
                 :
                 : "r"(wanted ? acts : 0), "r"(address), "r"(value)
                 : "memory");
  }
};

__device__ __forceinline__ void lead(unsigned lanes, cell here, cell go) {
  here.put(0);  // whoever sees this also sees the last round's `go`
  while (!__all_sync(lanes, here.get_or(1))) {
  }
  __syncwarp(lanes);
  go.put(1);
}

__device__ __forceinline__ void follow(unsigned lanes, cell here, cell go) {
  go.put(0);
  __syncwarp(lanes);
  here.put(1);
  unsigned released;
  do {
    // In this order: if the leader cleared `here` for the next round, `go` is set, and we must not answer.
    const unsigned noticed = here.get_or(1);
    released = go.get_or(0);
    here.put(1, (noticed | released) == 0);
  } while (!__any_sync(lanes, released));
  __syncwarp(lanes);
}

/// `pairs` has an element for each warp of the range but one. For a thread outside the range it does nothing.
__device__ __forceinline__ void meet(thread_range range, unsigned thread, handshake* pairs) {
  const unsigned warp = thread / kLanes, lane = thread % kLanes, leader = range.first_warp() + 1;
  const unsigned pair = warp == leader ? lane : warp < leader ? 0 : warp - leader;
  const unsigned acts = warp == leader ? lane < range.warps() - 1 : lane == (warp < leader ? kLanes - 1 : 0);
  const unsigned address = in_register(shared_address(pairs) + pair * sizeof(handshake));
  const cell here{address, acts}, go{address + 1, acts};
  const unsigned leading_lanes = range.lanes_of(leader), last_lanes = range.lanes_of(range.last_warp());

  // Each kind of warp has a call of its own, because a mask that varies from thread to thread makes every vote slow.
  if (!range.contains(thread)) return;
  if (warp == leader) {
    lead(leading_lanes, here, go);
  } else if (warp < leader || range.warps() == 2) {
    follow(range.lanes_of(leader - 1), here, go);
  } else if (warp == range.last_warp()) {
    follow(last_lanes, here, go);
  } else {
    follow(~0U, here, go);
  }
}

}  // namespace heddle::detail

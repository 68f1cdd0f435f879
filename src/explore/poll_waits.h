// Notices when a thread gets ahead of another's poll by a wait that may order no memory, and teaches which kind it was.
//
// Most loops that poll and vote are followed by `__syncwarp` or a barrier before any other lane writes, and most
// threads end with nobody waiting for them. Such waits close no cycle of load buffering.
#pragma once

#include "explore/turn.h"

namespace heddle::explore {

/// It has read a contended location.
void note_poll(const Turn& turn, Thread& thread);
/// It does what threads outside its warp can read or wait for.
void note_signal(Turn& turn, const Thread& thread);
/// At an mbarrier or the cluster barrier.
void note_arrival(Turn& turn, const Thread& thread);
/// `threads` are those of `lanes`, in order.
void note_collective(std::span<Thread* const> threads, LaneMask lanes, bool orders_memory);
/// `threads` are whole warps. `tells_all` if nobody else can wait for them in a way that orders no memory.
void note_barrier(Turn& turn, std::span<Thread* const> threads, bool tells_all);
/// `threads` are of one warp.
void note_end(Turn& turn, std::span<Thread* const> threads);
/// It may have waited for threads that have ended.
void note_wait_for_ended(Turn& turn, const Thread& thread);

}  // namespace heddle::explore

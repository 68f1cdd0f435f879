#include "explore/poll_waits.h"

namespace heddle::explore {
namespace {

void teach(Turn& turn, LooseWait kind) {
  if (!turn.facts.has_seen_after_poll(kind)) turn.learn({lesson_for(kind)});
}

}  // namespace

void note_poll(const Turn& turn, Thread& thread) {
  thread.polls.has_polled |= turn.facts.waits() && turn.problem.has_loose_waits;
}

void note_signal(Turn& turn, const Thread& thread) {
  if (thread.polls.overheard != 0) teach(turn, LooseWait::collective);
}

void note_arrival(Turn& turn, const Thread& thread) {
  note_signal(turn, thread);
  if (thread.polls.has_polled || thread.polls.overheard != 0) teach(turn, LooseWait::arrival);
}

void note_collective(std::span<Thread* const> threads, LaneMask lanes, bool orders_memory) {
  LaneMask pollers = 0;
  for (auto thread = threads.begin(); const unsigned lane : EachLane{lanes}) {
    const Polls& polls = (*thread++)->polls;
    pollers |= polls.overheard | (polls.has_polled ? lane_bit(lane) : 0);
  }
  for (auto thread = threads.begin(); const unsigned lane : EachLane{lanes}) {
    (*thread++)->polls.overheard = pollers & ~(orders_memory ? lanes : lane_bit(lane));
  }
}

void note_barrier(Turn& turn, std::span<Thread* const> threads, bool tells_all) {
  for (Thread* thread : threads) {
    note_wait_for_ended(turn, *thread);
    thread->polls.overheard = 0;
    thread->polls.has_polled &= !tells_all;
  }
}

void note_end(Turn& turn, std::span<Thread* const> threads) {
  Polls ended;
  for (const Thread* thread : threads) {
    ended.has_polled |= thread->polls.has_polled;
    ended.overheard |= thread->polls.overheard;
  }
  if (ended == Polls{}) return;
  const Seat seat = turn.problem.seat_of(threads.front()->id);
  const Part& part = turn.problem.parts[seat.part];
  if (turn.problem.room || part.cluster_blocks > 1) teach(turn, LooseWait::exit);
  const uint32_t first = threads.front()->id - seat.thread;
  for (Thread& other : turn.state.threads_in(first, first + part.block_threads)) {
    other.polls.outlives_poller |= ended.has_polled;
    other.polls.outlives_overhearer |= ended.overheard != 0;
  }
}

void note_wait_for_ended(Turn& turn, const Thread& thread) {
  if (thread.polls.outlives_poller || thread.polls.outlives_overhearer) teach(turn, LooseWait::exit);
  if (thread.polls.outlives_overhearer) teach(turn, LooseWait::collective);
}

}  // namespace heddle::explore

// Load buffering: a load may see a write that comes, through other threads, from an instruction after the load.
//
// Such a load is promised one of the values that the location has been seen to take, and its thread goes on. A later
// write of that value may keep the promise, unless it depends on the load (that would be out of thin air) or follows
// it in causality order. An execution counts only if every promise is kept. Causality order has no cycles, so each
// cycle has a read that does not synchronize; promising only those is enough.
#pragma once

#include "explore/turn.h"

namespace heddle::explore {

Guess guess_of(const Write& write);
std::vector<Guess> open_guesses(Turn& turn, const Actor& actor, const Location& location, const History& history);
/// Returns the index of the write that stands for it.
unsigned make_promise(State& state, History& history, const Guess& guess);
void note_acquire(Turn& turn, Promises promise, const Reach& reach);
/// Chooses whether `write` keeps a promise. If so, it takes that one's place, whose index is returned.
unsigned keep_promise(Turn& turn, Actor& actor, History& history, const Write& write);
/// Whether every promise still has a thread that might keep it.
bool promises_can_be_kept(const State& state, const Facts& facts);

}  // namespace heddle::explore

#include "explore/speculation.h"

#include "explore/dependence.h"

namespace heddle::explore {
namespace {

template <class Visit>
void each_write(State& state, Visit visit) {
  for (Shared<History>& history : state.histories) {
    for (Write& write : history.edit().writes) visit(write);
  }
}

/// Whatever has observed the promise gets what the write that keeps it releases.
void pass_on_releases(State& state, History& history, Promises promise, const Write& kept) {
  const auto takes = [&](Promises& promises) {
    return (promises & promise) != 0 && (promises = (promises & ~promise) | kept.inherits, true);
  };
  for (Write& later : history.writes) {
    if (!takes(later.inherits)) continue;
    for (const Release& release : kept.releases) add_release(later.releases, release);
  }
  for (Thread& thread : state.threads) {
    bool observed = false;
    for (Pattern& pattern : thread.patterns) observed |= takes(pattern.promise);
    if (!observed) continue;
    std::erase_if(thread.patterns,
                  [](const Pattern& it) { return it.kind == Pattern::Kind::promised && it.promise == 0; });
    for (const Release& release : kept.releases)
      thread.patterns.push_back({Pattern::Kind::observed, history.spot, release});
  }
}

bool can_keep(const Write& promise, const Write& write, const Thread& thread) {
  if (promise.promise == 0 || guess_of(promise) != guess_of(write)) return false;
  if ((write.depends_on & promise.promise) != 0 || thread.knows(promise.was_read)) return false;
  return std::ranges::none_of(write.releases, [&](const Release& release) {
    return std::ranges::any_of(promise.acquired_by,
                               [&](const Reach& reach) { return morally_strong(reach, release.reach); });
  });
}

}  // namespace

Guess guess_of(const Write& write) {
  Guess guess{write.value, write.reach, write.promised_release};
  const auto width = [](const Reach& reach) {
    return std::tuple(reach.strong, reach.scope, reach.device, reach.block);
  };
  for (const Release& release : write.releases)
    guess.release = std::ranges::max(guess.release, release.reach, {}, width);
  return guess;
}

std::vector<Guess> open_guesses(Turn& turn, const Actor& actor, const Location& location, const History& history) {
  std::vector<Guess> guesses;
  if (!location.speculative.has(actor.step)) return guesses;
  if (turn.state.promises == ~Promises{0}) {
    turn.omit(Omission::promises);
    return guesses;
  }
  const auto may_write = [&](const Thread& other) {
    return &other != &actor.thread && other.outlook().steps.meets(location.writers);
  };
  if (std::ranges::none_of(turn.state.threads, may_write)) return guesses;
  std::ranges::copy_if(location.guesses, std::back_inserter(guesses), [&](const Guess& guess) {
    const bool synchronizes = acquires(actor.form.order) && morally_strong(guess.reach, actor.reach) &&
                              morally_strong(guess.release, actor.reach);
    return !synchronizes && std::ranges::none_of(history.writes, [&](const Write& write) {
      return write.promise != 0 && guess_of(write) == guess;
    });
  });
  return guesses;
}

unsigned make_promise(State& state, History& history, const Guess& guess) {
  const Promises promise = ~state.promises & (state.promises + 1);
  state.promises |= promise;
  Write write{.value = guess.value,
              .mark = state.new_mark(true),
              .reach = guess.reach,
              .promise = promise,
              .promised_release = guess.release,
              .was_read = state.new_mark(true)};
  const IndexSet common = history.known_in({});
  write.before = history.before_any(common);
  write.before.add(common);
  history.writes.push_back(std::move(write));
  return history.writes.size() - 1;
}

void note_acquire(Turn& turn, Promises promise, const Reach& reach) {
  each_write(turn.state, [&](Write& write) {
    turn.impossible |= (write.promise & promise) != 0 && morally_strong(write.promised_release, reach);
    if ((write.promise & promise) != 0 && std::ranges::count(write.acquired_by, reach) == 0)
      write.acquired_by.push_back(reach);
  });
}

unsigned keep_promise(Turn& turn, Actor& actor, History& history, const Write& write) {
  if (turn.state.promises == 0) return kNoWrite;
  const auto found =
      std::ranges::find_if(history.writes, [&](const Write& it) { return can_keep(it, write, actor.thread); });
  if (found == history.writes.end() || turn.chooser.choose(2) == 1) return kNoWrite;
  const Promises promise = std::exchange(found->promise, 0);
  found->was_read = 0;
  found->promised_release = {};
  found->proxy = write.proxy;
  found->source = write.source;
  found->releases = write.releases;
  found->depends_on = write.depends_on;
  found->inherits = write.inherits & ~promise;
  pass_on_releases(turn.state, history, promise, *found);
  for (const Reach& reach : std::exchange(found->acquired_by, {})) note_acquire(turn, found->inherits, reach);
  replace_dependence(turn.state, promise, write.depends_on);
  actor.loaded = replaced(actor.loaded, promise, write.depends_on);
  turn.state.promises &= ~promise;
  return found - history.writes.begin();
}

bool promises_can_be_kept(const State& state, const Facts& facts) {
  if (state.promises == 0) return true;
  for (const Shared<History>& history : state.histories) {
    for (const Write& write : history->writes) {
      const auto might_keep = [&](const Thread& thread) {
        return (thread.control & write.promise) == 0 && !thread.knows(write.was_read) &&
               thread.outlook().steps.meets(facts.locations()[history->location].writers);
      };
      if (write.promise != 0 && std::ranges::none_of(state.threads, might_keep)) return false;
    }
  }
  return true;
}

}  // namespace heddle::explore

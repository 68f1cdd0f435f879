#include "explore/speculation.h"

#include <map>

#include "engine/load_store.h"

namespace heddle::explore {
namespace {

bool steers(const Instruction& instruction) {
  return instruction.op == Op::branch || instruction.op == Op::branch_table || instruction.op == Op::call ||
         instruction.op == Op::exit;
}

/// The steps that can run after a load without depending on its value.
IndexSet independent_of(const Part& part, uint32_t load) {
  Thread start;
  spread_taint(start, part.kernel().code[load], 1);
  std::map<uint32_t, Taints> surely_tainted;  // before each pc
  std::vector<uint32_t> pending;
  const auto flow_on = [&](uint32_t from, const Taints& taints) {
    for (const uint32_t to : part.outlooks->successors(from)) {
      const auto [place, is_new] = surely_tainted.try_emplace(to, taints);
      const size_t before = place->second.size();
      for (auto it = place->second.begin(); it != place->second.end();)
        it = taints.contains(it->first) ? it + 1 : place->second.erase(it);
      if (is_new || place->second.size() != before) pending.push_back(to);
    }
  };
  IndexSet steps;
  for (flow_on(load, start.taints); !pending.empty();) {
    const Instruction& instruction = part.kernel().code[pending.back()];
    pending.pop_back();
    Thread thread{.taints = surely_tainted[instruction.pc]};
    const Promises taint = taint_of_inputs(thread, instruction);
    if (taint == 0) steps.add(part.first_step + instruction.pc);
    spread_taint(thread, instruction, taint);
    if (thread.control == 0) flow_on(instruction.pc, thread.taints);
  }
  return steps;
}

/// The locations that a thread may write in these steps, or that others may after meeting it.
IndexSet written_in(const Problem& problem, const IndexSet& steps, const std::vector<Location>& locations) {
  IndexSet all = steps;
  steps.each([&](unsigned step) {
    const Instruction& instruction = problem.instruction(step);
    const Part& part = problem.parts[problem.part_of_step(step)];
    if (part.cluster_threads() > 1 && (instruction.op == Op::barrier || instruction.op == Op::collective)) {
      all.add(part.outlooks->at(part.kernel().entry).steps);
    }
  });
  IndexSet written;
  for (unsigned index = 0; index < locations.size(); ++index) {
    if (all.meets(locations[index].writers)) written.add(index);
  }
  return written;
}

template <class Visit>
void each_write(State& state, Visit visit) {
  for (Shared<History>& history : state.histories) {
    for (Write& write : history.edit().writes) visit(write);
  }
}

void replace_dependence(State& state, Promises kept, Promises by) {
  const auto replace = [&](Promises& promises) {
    promises = (promises & kept) != 0 ? (promises & ~kept) | by : promises;
  };
  const auto replace_all = [&](Taints& taints) {
    for (auto it = taints.begin(); it != taints.end();) {
      replace(it->second);
      it = it->second == 0 ? taints.erase(it) : it + 1;
    }
  };
  each_write(state, [&](Write& write) { replace(write.depends_on); });
  replace_all(state.taints);
  for (Thread& thread : state.threads) {
    replace(thread.control);
    replace_all(thread.taints);
  }
  state.promises &= ~kept;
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

void find_speculative_loads(const Problem& problem, std::vector<Location>& locations) {
  struct Edges {
    IndexSet all, independent;
  };
  std::map<unsigned, Edges> by_step;
  std::vector<Edges> edges(locations.size());
  for (unsigned from = 0; from < locations.size(); ++from) {
    locations[from].readers.each([&](unsigned step) {
      const Part& part = problem.parts[problem.part_of_step(step)];
      const auto [known, is_new] = by_step.try_emplace(step);
      if (is_new) {
        known->second = {written_in(problem, part.outlooks->after(step - part.first_step), locations),
                         written_in(problem, independent_of(part, step - part.first_step), locations)};
      }
      // An exchange's own write does not depend on its read.
      const Instruction& instruction = problem.instruction(step);
      if (instruction.op == Op::atomic && instruction.detail_as<AtomicForm>().kind == AtomicForm::Kind::exchange) {
        known->second.all.add(from);
        known->second.independent.add(from);
      }
      edges[from].all.add(known->second.all);
      edges[from].independent.add(known->second.independent);
    });
  }
  for (unsigned via = 0; via < locations.size(); ++via) {
    for (Edges& from : edges) {
      if (from.all.has(via)) from.all.add(edges[via].all);
    }
  }
  IndexSet on_cycle;
  for (unsigned from = 0; from < locations.size(); ++from) {
    edges[from].independent.each([&](unsigned to) {
      // Coherence forbids a cycle within one location, if all its accesses are morally strong.
      if (to == from ? locations[from].is_racy : edges[to].all.has(from)) on_cycle.add(from);
    });
  }
  for (unsigned index = 0; index < locations.size(); ++index) {
    bool joins_cycle = false;
    on_cycle.each([&](unsigned other) { joins_cycle |= edges[index].all.has(other) && edges[other].all.has(index); });
    locations[index].readers.each([&](unsigned step) {
      bool leads_back = false;
      by_step[step].all.each([&](unsigned to) { leads_back |= to == index || edges[to].all.has(index); });
      if (joins_cycle && leads_back) locations[index].speculative.add(step);
    });
  }
}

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

unsigned keep_promise(Turn& turn, const Actor& actor, History& history, const Write& write) {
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

Promises taint_of_inputs(const Thread& thread, const Instruction& instruction) {
  Promises taint = 0;
  const auto add = [&](const Operand& operand) {
    const auto found = thread.taints.find(operand.offset);
    if (operand.is_register() && found != thread.taints.end()) taint |= found->second;
  };
  std::ranges::for_each(instruction.inputs(), add);
  add(instruction.guard);
  return taint;
}

void spread_taint(Thread& thread, const Instruction& instruction, Promises taint) {
  // Local memory is not tracked, so whatever comes later counts as dependent.
  if (steers(instruction) || (instruction.op == Op::store && instruction.memory.space == Space::local))
    thread.control |= taint;
  for (const Operand& result : instruction.results()) {
    if (instruction.overwrites(result)) thread.taints.erase(result.offset);
    if (taint != 0) thread.taints[result.offset] |= taint;
  }
}

}  // namespace heddle::explore

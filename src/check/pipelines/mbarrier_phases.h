// What the phases of mbarriers order, and whether every schedule would make the same phases.
//
// An operation names no phase, and a wait only its parity. So an arrival must come after the end of the phase before
// its own, a wait after the end of the phase before the one that it sees, and the end of the next phase after that
// wait. If all this is so in the execution order, no schedule can pair them differently, and one run speaks for all.
#pragma once

#include "check/pipelines/past_operations.h"

namespace heddle {

class MbarrierPhases {
 public:
  MbarrierPhases(Orderings& orderings, Misuses& misuses) : orderings_(orderings), misuses_(misuses) {}

  void start_block(const Block& block) { blocks_.start(block); }
  /// For the events that name an mbarrier.
  void on_event(const AsyncEvent& event);
  void on_init_fence(const AsyncEvent& event);
  /// A `tcgen05.commit`, whose arrivals follow at once. They are one operation, however many blocks they reach.
  void on_commit(const AsyncEvent& event);
  const PastOperation& latest_commit() const { return commit_; }
  /// An ordinary access has touched these bytes of a live mbarrier.
  void report_access(const Access& access, LaneMask lanes, uint32_t offset);

 private:
  /// Bytes that the phase was told to expect, or that a copy brought.
  struct Bytes {
    PastOperation operation;
    uint32_t count = 0;
    Clock after;  // what had been executed before a copy was issued
  };
  struct Phase {
    std::vector<PastOperation> parts;  // the arrivals and copies without which it cannot end
    std::vector<PastOperation> waits;  // that saw it over
    std::vector<Bytes> expected, copied;
    Clock before_arrivals;
  };
  struct State {
    PastOperation init;
    bool live = false, used = false, init_is_fenced = false;
    uint32_t number = 0;  // of the current phase
    Phase current, previous;
    std::vector<PastOperation> parts_before_previous;
    Orderings::Clocks gathered, offered;  // up to now, and up to the end of the previous phase
  };

  PastOperation operation(const AsyncEvent& event, std::optional<Agent> agent = {}) const;
  Finding* report(const AsyncEvent& event, Cause cause, std::initializer_list<Misuses::Party> parties, uint32_t phase);
  /// One of these that the lanes cannot know to be over.
  const PastOperation* unfinished(const AsyncEvent& event, const std::vector<PastOperation>& operations) const;
  void init(const AsyncEvent& event, State& state);
  void inval(const AsyncEvent& event, State& state);
  void check_initialized(const AsyncEvent& event, State& state);
  void check_phase_has_begun(const AsyncEvent& event, const State& state);
  void arrive(const AsyncEvent& event, State& state);
  void add_copies(const AsyncEvent& event, State& state, Agent agent);
  void add_commit(const AsyncEvent& event, State& state);
  void check_expectations(const AsyncEvent& event, const State& state);
  void end_phase(const AsyncEvent& event, State& state);
  void see_phase(const AsyncEvent& event, State& state);

  Orderings& orderings_;
  Misuses& misuses_;
  ByBlock<std::map<uint32_t, State>> blocks_;  // by offset
  PastOperation commit_;
};

}  // namespace heddle

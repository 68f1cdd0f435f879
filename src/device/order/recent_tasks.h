// The tasks that the host has not waited for, each with the bytes that it overwrote, so that they can be undone.
//
// When a launch runs, nobody knows whether another will synchronise with it, and following it exactly is slow. So it
// runs at full speed. If a later launch shares an atomic with it, memory is put back for a moment and it is run again,
// to write its ledger or in another order.
#pragma once

#include <deque>

#include "check/followed_launch.h"
#include "device/order/causal_order.h"

namespace heddle::device {

struct Machine;

/// A task, or one stretch of a launch that waits for others.
struct Step {
  std::shared_ptr<TaskRecord> task;
  std::vector<std::shared_ptr<const Visit>> visits;
  std::optional<SavedWrites> overwritten;
  std::shared_ptr<Launch> launch;   // if it can be run again
  bool begins = true, ends = true;  // its task

  std::vector<std::shared_ptr<const Allocation>> memory;  // of the visits
  bool is_current = true;                                 // its task has just run
  bool has_had_its_chance = false;                        // to get a ledger
  uint64_t bytes = 0;                                     // that it takes to keep

  Footprint footprint() const;
  /// What the bytes that it wrote hold now.
  SavedWrites save(unsigned jobs) const;
  /// Whether the two have a byte in common, for which `matters(own, other)` holds of their AccessClasses.
  bool meets(const Step& other, bool (*matters)(const AccessClass&, const AccessClass&)) const;
  /// Whether both have strong instructions on an allocation in which one writes a byte that the other touches.
  bool shares_strong_location(const Step& other) const;
  bool touches_host_memory() const;
};

class RecentTasks {
 public:
  explicit RecentTasks(Machine& machine) : machine_(machine) {}

  /// Whether a task with this footprint should save what it overwrites. `may_overlap` says whether the program has
  /// shown that it runs work side by side.
  bool wants(const Footprint& footprint, const Kernel* kernel, bool may_overlap);
  bool empty() const { return steps_.empty(); }
  /// References to steps last until the next call of this or `retire`.
  Step& add(Step step);
  void retire(const Clock& host);
  void clear();

  std::deque<Step>& steps() { return steps_; }
  bool can_undo(const Step& step) const;
  /// Runs the launch again to write its ledger, unless that was tried before. `asker` is the task that needs it.
  void follow(Step& step, const TaskRecord& asker, CausalOrder& order);

 private:
  bool overwrites_an_input(const Footprint& footprint) const;

  Machine& machine_;
  std::deque<Step> steps_;
  uint64_t bytes_ = 0;
  unsigned allowance_ = 16;  // launches that are kept in case a second stream is created after them
};

}  // namespace heddle::device

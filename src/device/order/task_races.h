// Races between tasks: kernels, copies and stream-ordered allocations that no stream, event, graph edge or wait of the
// host's puts in order. It compares footprints, so it misses nothing in checked launches. Launches that may have
// synchronised by themselves are run again to write their ledgers; where that fails, the verdict is "incomplete".
#pragma once

#include <deque>

#include "device/memory/memory.h"
#include "device/order/recent_tasks.h"
#include "device/order/task_conflicts.h"

namespace heddle::device {

struct Machine;

/// What a task has just done: all of it, or one stretch of a launch that waits for others.
struct TaskEffects {
  Footprint footprint;
  std::optional<SavedWrites> overwritten;  // if `wants_overwritten` said so

  // Of a launch:
  std::shared_ptr<Launch> launch;
  bool begins = true, ends = true;
  bool is_followed = false;          // as it runs, so its record has the ledger already
  bool is_repeatable = true;         // later on; one that allocates or launches is not
  bool needs_ledger = false;         // for its children
  std::vector<AllocationUse> early;  // as in LaunchResult
  const Overlap* overlap = nullptr;
};

class TaskRaces {
 public:
  explicit TaskRaces(Machine& machine) : conflicts(machine), machine_(machine), recent_(machine) {}

  /// Before a task starts: adds to its record what the tasks before it have acquired.
  void prepare(TaskRecord& record) const { order.complete(record.known, record.unsure); }
  /// Whether a task that makes these uses is to save what it overwrites. `kernel` is null if it is no launch.
  bool wants_overwritten(const Footprint& footprint, const Kernel* kernel);
  bool keeps_recent_tasks() const { return !recent_.empty(); }
  /// Returns its visits, whose record has a ledger if it needed one.
  std::vector<std::shared_ptr<const Visit>> add(TaskRecord record, TaskEffects effects);
  /// A launch is about to be followed as it runs, and may acquire from any that are not ordered before it.
  void begin_following(const TaskRecord& task);
  void end_following() { --followed_; }
  /// Some work has changed memory unseen, so nothing before it can be undone.
  void note_unchecked_launch() { recent_.clear(); }
  /// The host has waited for something.
  void retire();

  /// What recent launches on the task's device, which it does not follow, have overwritten with strong writes.
  std::vector<Signal> signals_not_before(const TaskRecord& task) const;
  /// Whether the calling host thread comes after the mark's accesses to the bytes, through what kernels have acquired.
  bool host_has_acquired(const Mark& mark, ByteRange bytes, bool writes) const;

  CausalOrder order;
  TaskConflicts conflicts;

 private:
  std::vector<Step*> rivals_of(Step& step);
  bool needs_ledgers(const Step& rival, const Step& step) const;
  bool cannot_be_followed_later(const Step& step, bool is_repeatable) const;
  bool is_worth_reordering(std::span<Step* const> rivals, const Step& step);
  void note_unseen_synchronization(const Step& step) const;
  void check_early(Step& step, const TaskEffects& effects);
  void add_visits(const Step& step);

  Machine& machine_;
  RecentTasks recent_;
  unsigned followed_ = 0;  // launches that are suspended
  std::deque<std::shared_ptr<const TaskRecord>> signalling_;
  std::map<std::pair<uint64_t, uint64_t>, unsigned> reorderings_;  // by Kernel::serial
};

}  // namespace heddle::device

// Races between tasks: kernels, copies and stream-ordered allocations that no stream, event, graph edge or wait of the
// host's puts in order. It compares footprints, so it misses nothing in checked launches, and where two kernels
// may have synchronised by themselves it asks their ledgers. If they have none, the verdict is "incomplete".
#pragma once

#include <deque>
#include <set>

#include "device/memory.h"

namespace heddle::device {

/// Whether it has fences, acquires or releases that reach other launches.
bool has_fences(const Kernel& kernel);
/// For TaskRecord::synchronises_at.
std::vector<ByteRange> synchronisation_points(const TaskRecord& task, const Footprint& footprint);

class TaskRaces {
 public:
  /// A task has finished. `after` covers all that is ordered before it.
  void add(TaskRecord record, const Clock& after, Footprint footprint);
  /// Before `add`, for what a programmatic dependent launch did while the kernel before it may still have been running.
  void check_early(const TaskRecord& task, std::span<const AllocationUse> uses);
  /// What recent launches outside `after` have overwritten with strong writes.
  std::vector<Signal> signals_not_covered_by(const Clock& after) const;
  /// Adds a visit to a history, and reports its races, once for each pair of host stacks and kernels. `ancestors` are
  /// the launches that the visit's task descends from.
  void add_visit(History& history, std::shared_ptr<const Visit> visit, const Clock& after, const Clock& host,
                 const std::set<const TaskRecord*>& ancestors = {});
  /// That of the last launch that kept one, unless the host has waited for all such launches.
  const Ledger* latest_ledger();

 private:
  void judge(Mark earlier, Mark later, uint64_t offset, bool is_ancestor);

  std::shared_ptr<const Ledger> latest_ledger_;
  Clock with_ledgers_;
  std::set<std::pair<const Kernel*, const Kernel*>> undecided_;
  std::deque<std::shared_ptr<const TaskRecord>> signalling_;
  std::set<std::tuple<std::vector<void*>, std::vector<void*>, const Kernel*, const Kernel*>> reported_;
};

}  // namespace heddle::device

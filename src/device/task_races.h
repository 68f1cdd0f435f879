// Races between tasks: kernels, copies and stream-ordered allocations that no stream, event, graph edge or wait of the
// host's puts in order. It compares footprints, so it misses nothing in checked launches, but it cannot follow
// synchronisation between two running kernels. Where that may be in play, the verdict is "incomplete".
#pragma once

#include <deque>
#include <set>

#include "device/memory.h"

namespace heddle::device {

class TaskRaces {
 public:
  /// A task has finished. `after` covers all that is ordered before it.
  void add(TaskRecord record, const Clock& after, Footprint footprint);
  /// Before `add`, for what a programmatic dependent launch did while the kernel before it may still have been running.
  void check_early(const TaskRecord& task, std::span<const AllocationUse> uses);
  /// What recent launches outside `after` have overwritten with strong writes.
  std::vector<Signal> signals_not_covered_by(const Clock& after) const;
  /// Once for each pair of host stacks and kernels.
  void report(const Buffer& buffer, const Mark& earlier, const Mark& later, uint64_t offset);

 private:
  std::deque<std::shared_ptr<const TaskRecord>> signalling_;
  std::set<std::tuple<std::vector<void*>, std::vector<void*>, const Kernel*, const Kernel*>> reported_;
};

}  // namespace heddle::device

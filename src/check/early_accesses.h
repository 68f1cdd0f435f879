// What a programmatic dependent launch does to global memory while the kernel before it may still be running.
//
// A thread is past that once it has made `griddepcontrol.wait`, or has waited for one that has. To stay cheap, any wait
// on an mbarrier, the cluster barrier or a flag counts as that if some thread within its reach is past.
#pragma once

#include <map>
#include <unordered_map>

#include "engine/observer.h"
#include "screen/footprint.h"

namespace heddle {

class EarlyAccesses : public Observer {
 public:
  void on_block_start(Block& block) override { past_[&block] = {}; }
  void before_access(const Access& access) override;
  void on_collective(Warp& warp, const Instruction& instruction, LaneMask lanes) override;
  void on_barrier(const BarrierPhase& phase) override;
  void on_async(const AsyncEvent& event) override;

  /// One entry for each instruction and allocation.
  void add_to(std::vector<AllocationUse>& uses);

 private:
  bool any_past(const Cluster& cluster);

  std::unordered_map<const Block*, std::array<LaneMask, kMaxWarpsPerBlock>> past_;
  bool any_has_waited_ = false;
  std::map<std::pair<uint32_t, uint64_t>, AllocationUse> uses_;  // by pc and Allocation::id
};

}  // namespace heddle

#include "check/early_accesses.h"

#include <algorithm>

#include "engine/async.h"

namespace heddle {
namespace {

void coalesce(std::vector<ByteRange>& ranges) {
  std::ranges::sort(ranges, {}, &ByteRange::first);
  size_t kept = 0;
  for (const ByteRange range : ranges) {
    if (kept != 0 && range.first <= ranges[kept - 1].end) {
      ranges[kept - 1].end = std::max(ranges[kept - 1].end, range.end);
    } else {
      ranges[kept++] = range;
    }
  }
  ranges.resize(kept);
}

void add(std::vector<ByteRange>& ranges, ByteRange range) {
  if (!ranges.empty() && ranges.back().end == range.first) {
    ranges.back().end = range.end;
    return;
  }
  if (ranges.size() == ranges.capacity()) {
    coalesce(ranges);
    ranges.reserve(2 * ranges.size());
  }
  ranges.push_back(range);
}

}  // namespace

bool EarlyAccesses::any_past(const Cluster& cluster) {
  return std::ranges::any_of(cluster.blocks,
                             [&](const Block& block) { return std::ranges::any_of(past_[&block], std::identity()); });
}

void EarlyAccesses::before_access(const Access& access) {
  LaneMask& past = past_[access.warp.block][access.warp.index];
  if (past == kAllLanes) return;
  if (access.region.space == Space::global) {
    auto& allocation = static_cast<Allocation&>(access.region);
    AllocationUse& use = uses_[{access.instruction.pc, allocation.id}];
    use.allocation = &allocation;
    const bool reads = access.form.kind == AccessKind::read;
    auto& ranges = access.form.is_strong() && !access.form.is_volatile ? (reads ? use.strong_reads : use.strong_writes)
                                                                       : (reads ? use.reads : use.writes);
    for (const unsigned lane : EachLane{access.lanes}) {
      if (!has_lane(past, thread_of(access.transfer, lane)))
        add(ranges, {access.offsets[lane], access.offsets[lane] + access.form.size()});
    }
  }
  if (access.instruction.memory.polls && any_has_waited_) past |= access.lanes;
}

void EarlyAccesses::on_collective(Warp& warp, const Instruction& /*instruction*/, LaneMask lanes) {
  if (LaneMask& past = past_[warp.block][warp.index]; (past & lanes) != 0) past |= lanes;
}

void EarlyAccesses::on_barrier(const BarrierPhase& phase) {
  auto& past = past_[&phase.block];
  if ((lanes_where(load_lanes(past.data()) != 0) & phase.arrived) == 0) return;
  for (const unsigned warp : EachLane{phase.waiting}) past[warp] = kAllLanes;
}

void EarlyAccesses::on_async(const AsyncEvent& event) {
  const bool waits = event.kind == AsyncEvent::Kind::wait_for_prerequisites;
  const bool follows = event.kind == AsyncEvent::Kind::phase_seen || event.kind == AsyncEvent::Kind::cluster_wait;
  any_has_waited_ |= waits;
  if (waits || (follows && any_past(*event.warp.block->cluster)))
    past_[event.warp.block][event.warp.index] |= event.lanes;
}

void EarlyAccesses::add_to(std::vector<AllocationUse>& uses) {
  for (auto& [key, use] : uses_) {
    for (auto* ranges : {&use.reads, &use.writes, &use.strong_reads, &use.strong_writes}) coalesce(*ranges);
    use.pcs = {key.first};
    uses.push_back(std::move(use));
  }
}

}  // namespace heddle

#include "engine/rendezvous.h"

#include <algorithm>

#include "engine/async.h"
#include "engine/fault.h"

namespace heddle {
namespace {

void report_misuse(Warp& warp, const Instruction& instruction, LaneMask lanes, Cause cause) {
  Worker& worker = *warp.block->worker;
  worker.report(finding_key(cause, instruction.pc), 1, [&] {
    return make_finding(worker.launch, Kind::barrier_misuse, cause,
                        {site_of(warp, instruction.pc, lanes, Role::barrier)});
  });
}

void end_cluster_phase_if_due(Warp& last, const Instruction& instruction) {
  std::vector<Block>& blocks = last.block->cluster->blocks;
  LaneMask any = 0;
  for (const Block& block : blocks) {
    for (const Warp& warp : block.warps) {
      if ((warp.live & ~warp.cluster_arrived) != 0) return;
      any |= warp.cluster_arrived;
    }
  }
  if (any == 0) return;
  announce({AsyncEvent::Kind::cluster_phase_end, last, instruction, 0});
  ++last.block->worker->strong_changes;
  for (Block& block : blocks) {
    for (Warp& warp : block.warps) {
      warp.cluster_arrived = 0;
      if (const LaneMask parked = warp.lanes_in(Wait::cluster); parked != 0) warp.release(parked);
    }
  }
}

void end_meeting_if_due(Warp& last) {
  const std::span<Warp> group = warpgroup_of(last);
  if (std::ranges::any_of(group, [](const Warp& warp) { return warp.lanes_in(Wait::warpgroup) != warp.live; })) return;
  const auto present = std::ranges::find_if(group, [](const Warp& warp) { return warp.live != 0; });
  if (present == group.end()) return;
  const Instruction& instruction = last.block->launch->kernel->code[present->groups.front().pc];
  if (std::ranges::count(group, kAllLanes, &Warp::live) != kWarpsPerWarpgroup)
    report_misuse(*present, instruction, present->live, "partial-warpgroup");
  announce({AsyncEvent::Kind::warpgroup_meeting, *present, instruction, present->live, Channel::wgmma,
            instruction.argument});
  for (Warp& warp : group) warp.release(warp.live);
}

}  // namespace

std::span<Warp> warpgroup_of(const Warp& warp) {
  const std::span rest = std::span(warp.block->warps).subspan(warp.index - (warp.index % kWarpsPerWarpgroup));
  return rest.first(std::min<size_t>(kWarpsPerWarpgroup, rest.size()));
}

Flow run_cluster_arrive(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  if (const LaneMask again = lanes & warp.cluster_owing; again != 0)
    report_misuse(warp, instruction, again, "cluster-arrives-twice");
  warp.cluster_arrived |= lanes;
  warp.cluster_owing |= lanes;
  announce({AsyncEvent::Kind::cluster_arrive, warp, instruction, lanes});
  end_cluster_phase_if_due(warp, instruction);
  return Flow::regroup;
}

Flow run_cluster_wait(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  if (const LaneMask absent = lanes & ~warp.cluster_owing; absent != 0)
    report_misuse(warp, instruction, absent, "cluster-wait-without-arrive");
  warp.cluster_owing &= ~lanes;
  warp.send(lanes & warp.cluster_arrived, instruction.pc, Wait::cluster);
  return Flow::regroup;
}

Flow run_warpgroup_meeting(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  warp.send(lanes, instruction.pc, Wait::warpgroup);
  end_meeting_if_due(warp);
  return Flow::regroup;
}

void excuse_exited(Warp& warp, const Instruction& exit) {
  end_cluster_phase_if_due(warp, exit);
  end_meeting_if_due(warp);
}

}  // namespace heddle

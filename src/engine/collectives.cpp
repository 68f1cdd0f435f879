#include "engine/collectives.h"

#include <fmt/core.h>

#include "engine/fault.h"
#include "engine/scratch.h"
#include "engine/taint.h"

namespace heddle {
namespace {

const uint32_t* masks_of(const Warp& warp, const Instruction& instruction) {
  return warp.read<uint32_t>(instruction.inputs().back());
}

/// Those of `lanes` whose mask, leaving out exited lanes, is `members`.
LaneMask naming(const Warp& warp, const Instruction& instruction, LaneMask lanes, LaneMask members) {
  return lanes & lanes_where((load_lanes(masks_of(warp, instruction)) & warp.live) == members);
}

void announce_collective(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  for (Observer* observer : warp.block->worker->observers) observer->on_collective(warp, instruction, lanes);
}

void report_mask_misuse(Warp& warp, const Instruction& instruction, LaneMask lanes, Cause cause) {
  Worker& worker = *warp.block->worker;
  worker.report(finding_key(cause, instruction.pc), 1, [&] {
    Finding finding =
        make_finding(worker.launch, Kind::barrier_misuse, cause, {site_of(warp, instruction.pc, lanes, Role::barrier)});
    finding.facts["mask"] = fmt::format("{:#010x}", masks_of(warp, instruction)[first_lane(lanes)]);
    return finding;
  });
}

void act(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const auto& collective = instruction.detail_as<Collective>();
  if (collective.whole_warp && lanes != kAllLanes) report_mask_misuse(warp, instruction, lanes, "partial-warp");
  if (collective.act != nullptr && warp.tainted && instruction.op == Op::collective) {
    act_tainted(warp, instruction, lanes);
  } else if (collective.act != nullptr) {
    collective.act(warp, instruction, lanes);
  }
  announce_collective(warp, instruction, lanes);
}

/// PTX pairs lanes by operation and mask, even at different instructions.
void act_across_instructions(Warp& warp, const Instruction& lead, LaneMask lanes) {
  Worker& worker = *warp.block->worker;
  const std::vector<Instruction>& code = worker.launch.kernel->code;
  if (lead.detail_as<Collective>().act != nullptr) {
    Scratch scratch(lead);
    for (const Group& group : warp.groups) {
      for (const unsigned lane : EachLane{group.lanes & lanes}) {
        for (unsigned i = 0; i < lead.input_count; ++i)
          scratch.set_input(i, lane, warp.value(code[group.pc].input(i), lane));
      }
    }
    scratch.run(warp, lanes);
    for (const Group& group : warp.groups) {
      for (const unsigned lane : EachLane{group.lanes & lanes}) {
        for (unsigned i = 0; i < lead.result_count; ++i) {
          warp.set_value(code[group.pc].result(i), lane, scratch.result(i, lane));
          clear_taint(warp, code[group.pc].result(i), lane_bit(lane));
        }
      }
      if ((group.lanes & lanes) == 0 || group.pc == lead.pc || !worker.rules.tracks_definedness) continue;
      worker.report(finding_key("paired-across-instructions", lead.pc, group.pc), 1, [&] {
        Finding finding = make_finding(worker.launch, Kind::barrier_misuse, "paired-across-instructions",
                                       {site_of(warp, lead.pc, lanes & ~group.lanes, Role::barrier),
                                        site_of(warp, group.pc, lanes & group.lanes, Role::barrier)});
        finding.severity = Severity::warning;
        return finding;
      });
    }
  }
  announce_collective(warp, lead, lanes);
}

bool pairs_with(const Instruction& a, const Instruction& b) {
  if (a.pc == b.pc) return true;
  return a.detail == b.detail && !a.detail_as<Collective>().whole_warp && a.result_count == b.result_count &&
         a.input_count == b.input_count && a.argument == b.argument;
}

bool complete_one(Warp& warp) {
  const std::vector<Instruction>& code = warp.block->launch->kernel->code;
  for (const Group& group : warp.groups) {
    if (group.wait != Wait::collective) continue;
    const Instruction& instruction = code[group.pc];
    for (LaneMask rest = group.lanes; rest != 0;) {
      const LaneMask members = masks_of(warp, instruction)[first_lane(rest)] & warp.live;
      rest &= ~naming(warp, instruction, rest, members);
      LaneMask present = 0;
      for (const Group& other : warp.groups) {
        if (other.wait == Wait::collective && pairs_with(instruction, code[other.pc])) {
          present |= naming(warp, code[other.pc], other.lanes, members);
        }
      }
      if (present != members) continue;
      if ((members & ~group.lanes) == 0) {
        act(warp, instruction, members);
      } else {
        act_across_instructions(warp, instruction, members);
      }
      warp.release(members);
      return true;
    }
  }
  return false;
}

}  // namespace

void complete_collectives(Warp& warp) {
  while (complete_one(warp)) {
  }
}

Flow run_collective(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  if (naming(warp, instruction, lanes, lanes) == lanes) {
    act(warp, instruction, lanes);
    return Flow::next;
  }
  LaneMask outside = 0;
  for (const unsigned lane : EachLane{lanes}) outside |= ~masks_of(warp, instruction)[lane] & lane_bit(lane);
  if (outside != 0) {
    report_mask_misuse(warp, instruction, outside, "lane-not-in-mask");
    act(warp, instruction, outside);
  }
  warp.send(lanes & ~outside, instruction.pc, Wait::collective);
  complete_collectives(warp);
  return Flow::regroup;
}

}  // namespace heddle

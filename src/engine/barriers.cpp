#include "engine/barriers.h"

#include "engine/collectives.h"
#include "engine/fault.h"
#include "engine/rendezvous.h"
#include "engine/taint.h"

namespace heddle {
namespace {

constexpr unsigned kNumber = 0, kCount = 1, kVote = 2;  // inputs

bool reduces(const Instruction& instruction) {
  return instruction.detail_as<BarrierForm>().kind >= BarrierForm::Kind::popc;
}

/// heddle's inlining copies instructions that are one to the hardware.
bool same_instruction(const Kernel& kernel, uint32_t a, uint32_t b) {
  return a == b ||
         kernel.sources[kernel.code[a].source].instruction == kernel.sources[kernel.code[b].source].instruction;
}

struct Arrival {
  const Warp& warp;
  uint32_t pc;
  LaneMask lanes;
};

void report_pair(Cause cause, const Arrival& first, const Arrival& second, Severity severity = Severity::error) {
  Worker& worker = *second.warp.block->worker;
  worker.report(finding_key(cause, std::min(first.pc, second.pc), std::max(first.pc, second.pc)), 1, [&] {
    const LaneMask first_lanes = first.lanes == 0 ? kAllLanes : first.lanes;  // it may have exited since
    Finding finding = make_finding(worker.launch, Kind::barrier_misuse, cause,
                                   {site_of(first.warp, first.pc, first_lanes, Role::barrier),
                                    site_of(second.warp, second.pc, second.lanes, Role::barrier)});
    finding.severity = severity;
    return finding;
  });
}

void report_avoided(Block& block, const Barrier& barrier) {
  block.worker->report(finding_key("barrier-skipped", barrier.first_pc), 1, [&] {
    const Warp& warp = block.warps[barrier.first_warp];
    Finding finding = make_finding(*block.launch, Kind::barrier_misuse, "barrier-skipped",
                                   {site_of(warp, barrier.first_pc, warp.live, Role::barrier)});
    finding.severity = Severity::warning;
    return finding;
  });
}

void deliver_reduction(Warp& warp, const Barrier& barrier) {
  for (const Group& group : warp.groups) {
    const Instruction& instruction = warp.block->launch->kernel->code[group.pc];
    if (!reduces(instruction)) continue;
    const BarrierForm::Kind kind = instruction.detail_as<BarrierForm>().kind;
    const bool holds = kind == BarrierForm::Kind::all ? barrier.votes == barrier.voters : barrier.votes != 0;
    warp.broadcast(instruction.result(), kind == BarrierForm::Kind::popc ? barrier.votes : uint32_t{holds},
                   group.lanes);
  }
}

void complete_if_full(Block& block, unsigned number) {
  Barrier& barrier = block.barriers[number];
  const bool whole_block = barrier.expected == 0;
  const bool full = whole_block ? (block.live_warps & ~barrier.arrived) == 0
                                : std::popcount(barrier.arrived) * kWarpSize >= barrier.expected;
  if (barrier.arrived == 0 || !full) return;
  const Instruction& first = block.launch->kernel->code[barrier.first_pc];
  if (whole_block) {
    if (block.exits_since_barrier && first.detail_as<BarrierForm>().avoidable &&
        block.worker->rules.tracks_definedness) {
      report_avoided(block, barrier);
    }
    block.exits_since_barrier = false;
    block.has_met = barrier.waiting == block.live_warps;
  }
  for (Observer* observer : block.worker->observers)
    observer->on_barrier({block, number, first, barrier.arrived, barrier.waiting});
  for (const unsigned index : EachLane{barrier.waiting}) {
    Warp& warp = block.warps[index];
    if (barrier.voters != 0) deliver_reduction(warp, barrier);
    warp.release(warp.live);
  }
  barrier = {};
}

void check_agreement(const Barrier& barrier, const Warp& warp, const Instruction& instruction, uint32_t number,
                     uint32_t count) {
  const Kernel& kernel = *warp.block->launch->kernel;
  const Instruction& first = kernel.code[barrier.first_pc];
  const Warp& first_warp = warp.block->warps[barrier.first_warp];
  const auto report = [&](Cause cause, Severity severity = Severity::error) {
    report_pair(cause, {first_warp, barrier.first_pc, first_warp.live}, {warp, instruction.pc, warp.live}, severity);
  };
  const auto threads = [&](uint32_t stated) { return stated == 0 ? warp.block->warps.size() * kWarpSize : stated; };
  const bool aligned = first.detail_as<BarrierForm>().aligned && instruction.detail_as<BarrierForm>().aligned;
  if (has_lane(barrier.arrived, warp.index)) {
    report("arrives-twice");
  } else if (threads(count) != threads(barrier.expected)) {
    report("counts-disagree");
  } else if (reduces(first) != reduces(instruction)) {
    report("reduction-mixed-with-sync");
  } else if (aligned && count == 0 && barrier.expected == 0 && !same_instruction(kernel, first.pc, instruction.pc)) {
    // Nobody writes a numbered barrier by accident, and kernels with specialised warps rely on this.
    number == 0 ? report("mismatched-barriers") : report("named-barrier-without-count", Severity::warning);
  }
}

void arrive_if_gathered(Warp& warp) {
  if (warp.live == 0 || warp.lanes_in(Wait::gathering) != warp.live) return;
  Block& block = *warp.block;
  const Kernel& kernel = *block.launch->kernel;
  const Group lead = warp.groups.front();
  const Instruction& instruction = kernel.code[lead.pc];
  const uint32_t number = warp.read<uint32_t>(instruction.input(kNumber))[first_lane(lead.lanes)];
  const uint32_t count = warp.read<uint32_t>(instruction.input(kCount))[first_lane(lead.lanes)];
  if (number >= kNamedBarriers || count % kWarpSize != 0) {
    Finding finding = make_finding(*block.launch, Kind::barrier_misuse, "bad-barrier-operand",
                                   {site_of(warp, lead.pc, lead.lanes, Role::barrier)});
    finding.facts = {{"number", std::to_string(number)}, {"threads", std::to_string(count)}};
    throw Fault{Failure::illegal_instruction, std::move(finding)};
  }
  for (const Group& group : warp.groups) {
    const Instruction& other = kernel.code[group.pc];
    // Lanes that name different barriers wait for each other for ever.
    if ((lanes_where(load_lanes(warp.read<uint32_t>(other.input(kNumber))) != number) & group.lanes) != 0) return;
    const bool aligned = instruction.detail_as<BarrierForm>().aligned || other.detail_as<BarrierForm>().aligned;
    if (aligned && !same_instruction(kernel, lead.pc, group.pc)) {
      report_pair("divergent-barrier", {warp, lead.pc, lead.lanes}, {warp, group.pc, group.lanes});
    }
  }

  Barrier& barrier = block.barriers[number];
  if (barrier.arrived == 0) {
    barrier = {.expected = count, .first_pc = lead.pc, .first_warp = warp.index};
  } else {
    check_agreement(barrier, warp, instruction, number, count);
  }
  barrier.arrived |= lane_bit(warp.index);
  for (const Group& group : warp.groups) {
    if (!reduces(kernel.code[group.pc])) continue;
    barrier.votes += std::popcount(warp.predicate(kernel.code[group.pc].input(kVote)) & group.lanes);
    barrier.voters += std::popcount(group.lanes);
  }
  if (instruction.detail_as<BarrierForm>().kind == BarrierForm::Kind::arrive) {
    for (Observer* observer : block.worker->observers) observer->on_barrier_arrive(warp, number);
    warp.release(warp.live);
  } else {
    barrier.waiting |= lane_bit(warp.index);
    for (Group& group : warp.groups) group.wait = Wait::barrier;
  }
  complete_if_full(block, number);
}

}  // namespace

Flow run_barrier(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  warp.send(lanes, instruction.pc, Wait::gathering);
  arrive_if_gathered(warp);
  return Flow::regroup;
}

Flow run_uniform_branch(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const LaneMask holding = warp.predicate(instruction.input(0)) & lanes;
  if (holding != 0 && holding != lanes) {
    Worker& worker = *warp.block->worker;
    worker.report(finding_key("uniform-branch-diverges", instruction.pc), 1, [&] {
      return make_finding(worker.launch, Kind::barrier_misuse, "uniform-branch-diverges",
                          {site_of(warp, instruction.pc, holding, Role::branch)});
    });
  }
  return Flow::next;
}

Flow run_exit(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  Block& block = *warp.block;
  for (Observer* observer : block.worker->observers) observer->on_exit(warp, instruction, lanes);
  warp.active &= ~lanes;
  warp.live &= ~lanes;
  block.exits_since_barrier = true;
  if (warp.tainted) keep_taint_only(warp, lanes, {});
  if (block.launch->kernel->is_pipelined) excuse_exited(warp, instruction);
  if (warp.live != 0) {
    complete_collectives(warp);
    arrive_if_gathered(warp);
    return Flow::regroup;
  }
  block.live_warps &= ~lane_bit(warp.index);
  for (unsigned number = 0; number < kNamedBarriers; ++number) {
    if (block.barriers[number].arrived != 0) complete_if_full(block, number);
  }
  return Flow::regroup;
}

}  // namespace heddle

// The part of RaceFindings that names races in which a copy or a `wgmma` takes part.
#include <algorithm>

#include "check/races/race_findings.h"
#include "engine/fault.h"
#include "engine/mbarrier.h"

namespace heddle {
namespace {

/// For an operation that had been issued, and was not known to be over.
Cause cause_for_pending(const Race& race, bool issuer_has_waited) {
  const Actor actor = race.earlier.agent.actor;
  if (actor == Actor::wgmma) return "wgmma-operand-overwritten";
  if (actor == Actor::tensor_core) return "tensor-core-operand-overwritten";
  if (issuer_has_waited) return "only-issuer-has-waited";
  if (!race.trail.writes) return "copy-source-reused";
  if (race.later_writes && race.later.agent.actor != Actor::thread) return "copies-overlap";
  if (actor == Actor::copy) return "copy-group-not-awaited";
  return actor == Actor::mbarrier ? Cause("phase-not-awaited") : "bulk-store-not-awaited";
}

bool issuer_has_waited(const Race& race, const Orderings& orderings) {
  const Block& block = *race.access.warp.block;
  const Actor actor = race.earlier.agent.actor;
  if (actor == Actor::mbarrier || race.earlier.agent.block != orderings.times.id_of(block)) return false;
  const auto& knowledge = orderings.actual().knowledge_of(block.warps[race.earlier.issuer_warp], race.earlier_lane);
  return knowledge.has_landed(actor, race.earlier.time) ||
         has_lane(knowledge.known.covers(race.earlier.agent, race.earlier.time), race.earlier_lane);
}

/// CUTLASS waits for a bulk group before it replaces a tensor map, though loads that signal an mbarrier join no group.
bool replaces_map_after_group_wait(const Race& race, const Orderings& orderings) {
  const Warp& warp = race.access.warp;
  const Kernel& kernel = *warp.block->launch->kernel;
  if (race.earlier.agent.actor != Actor::mbarrier || race.access.region.space != Space::global ||
      race.earlier.issuer_rank != warp.block->rank || race.earlier.issuer_warp != warp.index ||
      kernel.sources[race.access.instruction.source].instruction->opcode != "tensormap") {
    return false;
  }
  // A multicast is timed by each block that it reaches; its part in the issuer's own stands for the others.
  const bool is_own = race.earlier.agent.block == orderings.times.id_of(*warp.block);
  const uint32_t time = is_own ? race.earlier.time : 1;
  const auto& knowledge = orderings.actual().knowledge_of(warp, race.earlier_lane);
  const Agent group = agent_for(Actor::bulk_read, orderings.times.agent_of(warp));
  return knowledge.has_landed(Actor::bulk_read, time) ||
         has_lane(knowledge.known.covers(group, time), race.earlier_lane);
}

/// CUTLASS lets one thread release a stage for its warpgroup, and CuTe feeds `wgmma` from `cp.async` with no barrier.
bool rests_on_warpgroup(const Race& race, const Orderings& orderings) {
  const Actor first = race.earlier.agent.actor;
  const bool relied_on =
      first == Actor::thread ? !race.trail.writes : first == Actor::copy && race.later.agent.actor == Actor::wgmma;
  const Clock& executed = orderings.executed().known_by(race.access.warp, race.later_lane);
  return relied_on && has_lane(executed.covers(race.earlier.agent, race.earlier.time), race.earlier_lane);
}

}  // namespace

bool RaceFindings::is_async(const Race& race) {
  return race.earlier.agent.actor != Actor::thread || race.later.agent.actor != Actor::thread;
}

RaceFindings::Verdict RaceFindings::judge_unfenced(const Race& race) const {
  if (race.conflict == Conflict::tensor_map_proxy) return {"missing-tensor-map-fence"};
  if (!race.trail.writes) return {"refill-without-proxy-fence", Severity::warning};
  // CUTLASS feeds wgmma from cp.async without a fence, and Triton has none where it reuses an mbarrier's bytes.
  const bool was_mbarrier = launch_.kernel->code[race.trail.pc].pipelines && race.trail.form.polls;
  // Nor where it reuses the word that tcgen05.alloc has written, in a proxy that PTX does not name.
  const Source& write = launch_.kernel->sources[launch_.kernel->code[race.trail.pc].source];
  const bool tolerated = exemptions_.allow(Exemption::omits_proxy_fence, race.access.instruction.pc) || was_mbarrier ||
                         write.instruction->opcode == "tcgen05" || race.earlier.agent.actor != Actor::thread;
  return {"missing-proxy-fence", tolerated ? Severity::warning : Severity::error};
}

RaceFindings::Verdict RaceFindings::judge_async(const Race& race) const {
  if (race.conflict == Conflict::async_proxy || race.conflict == Conflict::tensor_map_proxy)
    return judge_unfenced(race);
  if (race.same_value) return {"same-value-writes", Severity::warning};
  if (replaces_map_after_group_wait(race, orderings_))
    return {"tensor-map-replaced-after-group-wait", Severity::warning};
  const Warp& warp = race.access.warp;
  const std::optional<Cure> cure =
      orderings_.cure_for(race.earlier.agent, race.earlier.time, race.earlier_lane, warp, race.later_lane);
  const bool one_warp = race.earlier.issuer_rank == warp.block->rank && race.earlier.issuer_warp == warp.index;
  if (cure == Cure::warp_sync && (!race.trail.writes || !one_warp)) return {"ordered-by-shuffle", Severity::warning};
  if (cure && cure != Cure::warp_sync) return {"relaxed-handover"};
  if (orderings_.explains() && rests_on_warpgroup(race, orderings_))
    return {has_wgmma_ ? Cause("ordered-by-warpgroup") : "ordered-by-issue", Severity::warning};
  if (race.earlier.agent.actor != Actor::thread) return {cause_for_pending(race, issuer_has_waited(race, orderings_))};
  return {race.trail.writes ? Cause("operation-overtakes-write") : "stage-refilled-early"};
}

void RaceFindings::describe_async(Finding& finding, const Race& race) const {
  const Kernel& kernel = *launch_.kernel;
  const auto name = [&](const char* fact, Agent agent, uint32_t pc) {
    const ptx::Instruction& written = *kernel.sources[kernel.code[pc].source].instruction;
    if (written.opcode == "tcgen05" || written.opcode == "clusterlaunchcontrol") {
      finding.facts[fact] = std::string(written.opcode) + "." + std::string(written.modifiers.front());
    } else if (agent.actor != Actor::thread) {
      finding.facts[fact] = agent.actor == Actor::wgmma ? "wgmma" : "copy";
    }
  };
  name("operation1", race.earlier.agent, race.trail.pc);
  name("operation2", race.later.agent, race.access.instruction.pc);
  if (race.access.region.space == Space::tensor) return describe_in_tensor_memory(finding, race);
  if (race.earlier.agent.actor == Actor::bulk_read) finding.facts["wait"] = "cp.async.bulk.wait_group.read";
  const Agent signalled = race.earlier.agent.actor == Actor::mbarrier ? race.earlier.agent : race.later.agent;
  if (signalled.actor != Actor::mbarrier) return;
  for (Block& block : race.access.warp.block->cluster->blocks) {
    if (orderings_.times.id_of(block) != signalled.block) continue;
    finding.facts["mbarrier"] = name_of(Mbarrier{&block, mbarrier_offset_of(signalled)});
    if (const MbarrierLedger* ledger = ledger_of(block, mbarrier_offset_of(signalled)))
      finding.facts["phase"] = std::to_string(ledger->phase);
  }
}

}  // namespace heddle

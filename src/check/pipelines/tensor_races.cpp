// The part of RaceFindings that names races in tensor memory.
#include "check/races/race_findings.h"
#include "engine/tensor_memory.h"

namespace heddle {
namespace {

const Clock& executed_before(const Race& race, const Orderings& orderings) {
  return orderings.executed().known_by(race.access.warp, race.later_lane);
}

bool is_one_warp(const Race& race) {
  return race.earlier.issuer_rank == race.later.issuer_rank && race.earlier.issuer_warp == race.later.issuer_warp;
}

/// Whether the earlier operation has begun before the later one in every schedule.
bool is_issued_first(const Race& race, const Orderings& orderings) {
  if (is_one_warp(race) && (race.earlier_lane == race.later_lane || race.earlier.agent.actor != Actor::tensor_core))
    return true;
  const Agent issuer = agent_for(Actor::thread, race.earlier.agent);
  return has_lane(executed_before(race, orderings).covers(issuer, race.earlier.time), race.earlier_lane);
}

bool are_both(const Race& race, Actor actor) {
  return race.earlier.agent.actor == actor && race.later.agent.actor == actor;
}

/// PTX's "pipelined instructions". Products that write the same cells are taken to have the same accumulator.
bool is_pipelined_pair(const Race& race, const Kernel& kernel) {
  using enum TensorOperation;
  const auto first = static_cast<TensorOperation>(kernel.code[race.trail.pc].argument);
  const auto second = static_cast<TensorOperation>(race.access.instruction.argument);
  if (first == product && second == product) {
    // With `.ashift`, a product also moves its A.
    return (race.trail.writes && race.later_writes) || race.earlier.bytes == race.later.bytes;
  }
  return second == product || (first == shift && second == copy) || (first == product && second == shift);
}

}  // namespace

bool RaceFindings::is_harmless_in_tensor_memory(const Race& race) const {
  // Only the two blocks of a pair free the same columns.
  if (are_both(race, Actor::thread)) return true;
  return race.conflict == Conflict::plain && are_both(race, Actor::tensor_core) && is_issued_first(race, orderings_) &&
         is_pipelined_pair(race, *launch_.kernel);
}

RaceFindings::Verdict RaceFindings::judge_in_tensor_memory(const Race& race) const {
  if (race.conflict == Conflict::tensor_fence_before) return {"missing-fence-before-signal", Severity::warning};
  if (race.conflict == Conflict::tensor_fence_after) return {"missing-fence-after-wait", Severity::warning};
  const Actor first = race.earlier.agent.actor;
  const Agent used = agent_for(Actor::used_tensor_load, race.earlier.agent);
  if (first == Actor::tensor_load && executed_before(race, orderings_).covers(used, race.earlier.time) != 0)
    return {"tensor-load-only-used", Severity::warning};
  const Cause in_flight = first == Actor::tensor_load ? Cause("tensor-load-in-flight") : "tensor-store-in-flight";
  const bool has_begun = is_issued_first(race, orderings_);
  if ((first == Actor::tensor_load || first == Actor::tensor_store) && has_begun &&
      exemptions_.allow(Exemption::omits_tensor_wait, race.trail.pc)) {
    return {in_flight, Severity::warning};
  }

  if (first == Actor::thread || race.later.agent.actor == Actor::thread) {
    const Record& free = first == Actor::thread ? race.earlier : race.later;
    if (free.issuer_rank == race.access.region.owner->rank) {
      const bool is_exempt =
          first == Actor::tensor_store && exemptions_.allow(Exemption::omits_tensor_wait, race.trail.pc);
      return {"tensor-memory-freed-in-use", is_exempt ? Severity::warning : Severity::error};
    }
    const uint32_t pc = first == Actor::thread ? race.trail.pc : race.access.instruction.pc;
    const bool is_exempt = exemptions_.allow(Exemption::pairs_without_cluster_barrier, pc);
    return {"pair-frees-early", is_exempt ? Severity::warning : Severity::error};
  }
  if (are_both(race, Actor::tensor_core))
    return has_begun ? Verdict{"ordered-by-tensor-core", Severity::warning} : Verdict{"products-overlap"};
  if (first == Actor::tensor_core) return {"product-not-awaited"};
  return {has_begun ? in_flight : "tensor-memory-handed-over-early"};
}

void RaceFindings::describe_in_tensor_memory(Finding& finding, const Race& race) {
  const auto offset = static_cast<uint32_t>(race.line + first_byte(race.bytes));
  const auto columns = static_cast<uint32_t>(__builtin_ctzg(~(race.bytes >> first_byte(race.bytes)), int{kLineBytes}));
  finding.facts["cells"] = spell({.lane = offset / TensorMemory::kColumns * TensorMemory::kBandLanes,
                                  .lanes = TensorMemory::kBandLanes,
                                  .column = offset % TensorMemory::kColumns,
                                  .columns = columns});
  for (const char* fact : {"offset", "extent", "size"}) finding.facts.erase(fact);
}

}  // namespace heddle

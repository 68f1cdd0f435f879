#include "check/pipelines/shared_lifetimes.h"

#include "engine/exemptions.h"
#include "engine/mbarrier.h"

namespace heddle {

void SharedLifetimes::start_block(const Block& block) {
  blocks_.start(block);
  if (block.cluster->blocks.size() == 1) return;
  const Clock started(agent_for(Actor::block_start, {orderings_.times.id_of(block)}), kAllLanes, 1);
  for (const Warp& warp : block.warps) orderings_.executed().learn(warp, kAllLanes, started);
}

void SharedLifetimes::on_visit(const Block& owner, const Warp& warp, const PastOperation& operation) {
  const uint32_t id = orderings_.times.id_of(owner);
  if (orderings_.times[id].finished) return report_late(owner, operation);
  State& state = blocks_[owner];
  const bool by_same_lanes =
      state.newest && state.newest->agent == operation.agent && state.newest->lanes == operation.lanes;
  // A bulk copy makes many accesses at one time.
  const bool is_same_operation = by_same_lanes && state.newest->time == operation.time &&
                                 state.newest->issuer.warp == warp.index &&
                                 state.newest->issuer.block == operation.issuer.block;
  if (&owner != warp.block && !is_same_operation &&
      orderings_.executed().known_by_any(warp, operation.lanes).covers(agent_for(Actor::block_start, {id}), 1) == 0) {
    if (Finding* finding = misuses_.add(Kind::data_race, "peer-may-not-have-started", {{operation, Role::use}}))
      finding->facts["rank"] = std::to_string(owner.rank);
  }
  if (!by_same_lanes) state.file_newest();
  state.newest = operation;
}

void SharedLifetimes::State::file_newest() {
  if (newest) visits[{newest->agent, newest->lanes}] = *newest;
}

void SharedLifetimes::on_exit(const Warp& warp, const Instruction& instruction, LaneMask lanes) {
  State& state = blocks_[*warp.block];
  state.before_end.join(orderings_.executed().known_by_any(warp, lanes));
  state.last_exit = operation_by(warp, instruction.pc, lanes, orderings_.times);
}

void SharedLifetimes::end_block(const Block& block) {
  State& state = blocks_[block];
  state.file_newest();
  for (const auto& [key, visit] : state.visits) {
    if (!visit.is_known_to(state.before_end)) report_late(block, visit);
  }
}

void SharedLifetimes::report_late(const Block& owner, const PastOperation& visit) {
  const bool own = owner.launch->grid.index_of(visit.issuer.block) == owner.index;
  Finding* finding = misuses_.add(Kind::data_race, own ? Cause("exit-with-copy-in-flight") : "peer-may-have-exited",
                                  {{visit, own ? Role::copy : Role::use}, {blocks_[owner].last_exit, Role::exit}});
  if (finding == nullptr) return;
  finding->facts["rank"] = std::to_string(owner.rank);
  if (visit.agent.actor == Actor::bulk_read) {
    finding->facts["wait"] = "cp.async.bulk.wait_group.read 0";
    if (is_exempt(Exemption::exits_during_bulk_store, *owner.launch->kernel, visit.pc))
      finding->severity = Severity::warning;
  }
  if (visit.agent.actor == Actor::wgmma) finding->facts["wait"] = "wgmma.wait_group 0";
  if (visit.agent.actor == Actor::tensor_core) finding->facts["commit"] = "tcgen05.commit";
}

}  // namespace heddle

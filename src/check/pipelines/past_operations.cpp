#include "check/pipelines/past_operations.h"

#include "engine/fault.h"

namespace heddle {

PastOperation operation_by(const Warp& warp, uint32_t pc, LaneMask lanes, const BlockTimes& times,
                           std::optional<Agent> agent) {
  const Agent actor = agent.value_or(times.agent_of(warp));
  return {actor, lanes, times[actor.block].now, pc, {warp.block->position, warp.index, lanes}};
}

Finding* Misuses::add(Kind kind, Cause cause, std::initializer_list<Party> parties) {
  const auto [entry, added] =
      findings_.try_emplace({cause, parties.begin()->operation.pc, std::rbegin(parties)->operation.pc});
  if (!added) {
    ++entry->second.count;
    return nullptr;
  }
  std::vector<Site> sites;
  for (const Party& party : parties)
    sites.emplace_back(site_of(*launch_.kernel, party.operation.pc, party.role)).threads = party.operation.issuer;
  return &(entry->second = make_finding(launch_, kind, cause, std::move(sites)));
}

std::vector<Finding> Misuses::take() {
  std::vector<Finding> findings;
  for (auto& [key, finding] : findings_) findings.push_back(std::move(finding));
  return findings;
}

}  // namespace heddle

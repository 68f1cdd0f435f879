#include "check/hangs/hang_findings.h"

#include <fmt/core.h>

#include <algorithm>

#include "check/hangs/mbarrier_hangs.h"
#include "engine/async.h"
#include "engine/exemptions.h"
#include "engine/register_pool.h"
#include "engine/tensor_memory.h"
#include "session/names.h"

namespace heddle {
namespace {

constexpr size_t kMostSites = 3;

bool may_assume_order(const Waiter& waiter) {
  // One that does not spin only waits for those that do.
  return waiter.back_edge == kNone ||
         is_exempt(Exemption::waits_for_lower_blocks, *waiter.warp->block->launch->kernel, waiter.back_edge);
}

/// A cluster in which every lane is parked can never go on, whatever the other blocks do.
const Cluster* deadlocked_cluster(const Grid& grid) {
  for (const PooledCluster& cluster : grid.resident()) {
    const auto spins_here = [&](const Waiter& waiter) {
      return waiter.wait == Wait::none && waiter.warp->block->cluster == cluster.get();
    };
    if (std::ranges::none_of(grid.stall().waiters, spins_here)) return cluster.get();
  }
  return nullptr;
}

/// In the order of how likely a waiter is to be what holds up the others.
enum class Waiting : uint8_t { in_loop, on_mbarrier, parked };

Waiting waiting_of(const Waiter& waiter) {
  if (waiter.wait != Wait::none) return Waiting::parked;
  return waiter.warp->block->launch->kernel->code[waiter.pc].pipelines ? Waiting::on_mbarrier : Waiting::in_loop;
}

/// The first waiter at each instruction, those that spin first. `by_word` also tells apart the words that they read.
std::vector<Waiter> representatives(const Stall& stall, const Cluster* only, bool by_word) {
  std::vector<Waiter> chosen;
  for (const Waiting waiting : {Waiting::in_loop, Waiting::on_mbarrier, Waiting::parked}) {
    for (const Waiter& waiter : stall.waiters) {
      if (waiting_of(waiter) != waiting || (only != nullptr && waiter.warp->block->cluster != only)) continue;
      const auto is_alike = [&](const Waiter& other) {
        return other.pc == waiter.pc && (!by_word || other.offset == waiter.offset);
      };
      if (chosen.size() < kMostSites && std::ranges::none_of(chosen, is_alike)) chosen.push_back(waiter);
    }
  }
  return chosen;
}

Finding finding_at(const Launch& launch, Kind kind, Cause cause, const std::vector<Waiter>& waiters) {
  std::vector<Site> sites;
  for (const Waiter& waiter : waiters) {
    sites.push_back(
        site_of(*waiter.warp, waiter.pc, waiter.lanes, waiter.wait == Wait::none ? Role::wait : Role::barrier));
  }
  return make_finding(launch, kind, cause, std::move(sites));
}

Hang describe_deadlock(const Launch& launch, const std::vector<Waiter>& waiters, const WarpRules& rules) {
  Hang hang;
  if (rules.resident_warps < launch.warps_per_block()) {
    hang.findings.push_back(finding_at(launch, Kind::hang, "block-not-resident", waiters));
    hang.findings.back().facts = {{"room", std::to_string(rules.resident_warps)},
                                  {"warps", std::to_string(launch.warps_per_block())}};
    return hang;
  }
  const auto in_collective = std::ranges::find(waiters, Wait::collective, &Waiter::wait);
  const bool mask_is_wrong = in_collective != waiters.end();
  Finding misuse = finding_at(launch, Kind::barrier_misuse,
                              mask_is_wrong ? Cause("named-lane-never-joins") : "barrier-never-fills", waiters);
  if (mask_is_wrong) {
    const Operand mask = launch.kernel->code[in_collective->pc].inputs().back();
    misuse.facts["mask"] = fmt::format("{:#010x}", in_collective->warp->value(mask, first_lane(in_collective->lanes)));
  }
  for (const Barrier& barrier : waiters.front().warp->block->barriers) {
    if (barrier.waiting == 0 || barrier.expected == 0) continue;
    misuse.facts["expected"] = std::to_string(barrier.expected);
    misuse.facts["arrived"] = std::to_string(std::popcount(barrier.arrived) * kWarpSize);
  }
  hang.findings = {std::move(misuse), finding_at(launch, Kind::hang, "barrier-deadlock", waiters)};
  return hang;
}

/// Whatever else waits does so for the warp that never gets its registers.
Finding describe_register_hang(const Launch& launch, const Waiter& waiter) {
  Finding finding = finding_at(launch, Kind::hang, "register-budget", {waiter});
  const uint32_t warpgroups = (launch.warps_per_block() + kWarpsPerWarpgroup - 1) / kWarpsPerWarpgroup;
  finding.facts = {{"warps", std::to_string(launch.warps_per_block())},
                   {"start", std::to_string(launch.registers_per_thread)},
                   {"wants", std::to_string(launch.kernel->code[waiter.pc].argument)},
                   {"spare", std::to_string(spare_registers(*waiter.warp->block))},
                   {"total", std::to_string(warpgroups * launch.registers_per_thread)}};
  return finding;
}

/// A warp in `tcgen05.alloc` or `tcgen05.dealloc`. If it waits for its peer, an mbarrier may be what holds that up.
std::optional<Finding> describe_tensor_hang(const Launch& launch, const Stall& stall) {
  const auto waiter = std::ranges::find(stall.waiters, Wait::tensor_memory, &Waiter::wait);
  if (waiter == stall.waiters.end()) return std::nullopt;
  Block& block = *waiter->warp->block;
  const TensorMemory& memory = tensor_memory_of(block);
  const TensorMemory::Request& request = memory.requests[waiter->warp->index];
  if (request.ticket != 0 && tensor_memory_of(*peer_of(block)).pair_calls < request.ticket) {
    if (std::optional<Finding> finding = describe_mbarrier_hang(launch, stall)) return finding;
    std::vector<Waiter> waiters{*waiter};
    const auto is_peer = [&](const Waiter& other) { return other.warp->block == peer_of(block); };
    if (const auto peer = std::ranges::find_if(stall.waiters, is_peer); peer != stall.waiters.end())
      waiters.push_back(*peer);
    return finding_at(launch, Kind::hang, "peer-never-joins", waiters);
  }
  Finding finding = finding_at(launch, Kind::hang, "tensor-columns-never-free", {*waiter});
  uint32_t held = 0;
  for (const TensorMemory::Columns& columns : memory.allocations) held += columns.count;
  finding.sites.push_back(site_of(*launch.kernel, memory.allocations.front().pc, Role::allocation));
  finding.facts = {{"wants", std::to_string(request.wanted)}, {"held", std::to_string(held)}};
  return finding;
}

}  // namespace

std::string spell(Dim3 position) { return fmt::format("({},{},{})", position.x, position.y, position.z); }

Hang describe_hang(const Launch& launch, Grid& grid, Cause cause) {
  const Stall& stall = grid.stall();
  const Schedule& schedule = grid.schedule();
  if (const auto starved = std::ranges::find(stall.waiters, Wait::registers, &Waiter::wait);
      starved != stall.waiters.end())
    return {{describe_register_hang(launch, *starved)}};
  if (std::optional<Finding> finding = describe_tensor_hang(launch, stall)) return {{std::move(*finding)}};
  const Cluster* deadlocked = deadlocked_cluster(grid);
  const std::vector<Waiter> waiters = representatives(stall, deadlocked, cause == kLockOrderCycle);
  if (deadlocked != nullptr) return describe_deadlock(launch, waiters, grid.workers().front().rules);

  if (std::optional<Finding> finding = describe_mbarrier_hang(launch, stall)) return {{std::move(*finding)}};

  const Waiter& first = waiters.front();
  const bool polls = first.region != nullptr && launch.kernel->code[first.pc].memory.is_strong();
  const bool global = first.region != nullptr && first.region->space == Space::global;
  const bool lacks_room = grid.has_unstarted_clusters() && !launch.cooperative && global;
  const bool starts_in_order = schedule.order == BlockOrder::ascending && schedule.first.empty();
  const bool assumes_order = lacks_room && !starts_in_order && std::ranges::all_of(stall.waiters, may_assume_order);
  const bool runs_blocks_singly =
      schedule.interleaving == Schedule::Interleaving::none || (schedule.room == 1 && schedule.first.empty());
  if (assumes_order) {
    cause = "assumes-blocks-start-in-order";
  } else if (stall.holds_back_lanes) {
    cause = "lockstep-starvation";
  } else if (!polls) {
    cause = "endless-loop";
  } else if (lacks_room && runs_blocks_singly && cause != "waits-for-other-stream" && cause != kLockOrderCycle) {
    cause = "waits-for-unstarted-block";
  } else if (stall.changes_memory && cause != kLockOrderCycle) {
    cause = "livelock";
  }

  Finding finding = finding_at(launch, Kind::hang, cause, waiters);
  finding.in_library = assumes_order;
  finding.severity = assumes_order ? Severity::warning : Severity::error;
  const uint64_t room = uint64_t{schedule.room} * launch.cluster.count();
  finding.facts["room"] = room == 1 ? "1 block" : fmt::format("{} blocks", room);
  if (schedule.first.empty()) {
    finding.facts["order"] = spelling(schedule.order);
  } else {
    finding.facts["first"] = spell(grid.resident().front()->blocks.front().position);
  }
  finding.facts["waiter"] = spell(first.warp->block->position);
  if (first.region != nullptr) {
    describe_memory(finding, launch, *first.region, first.offset);
    finding.facts["value"] = std::to_string(first.value);
  }
  return {{std::move(finding)}, global ? first.region->bytes + first.offset : nullptr, first.warp->block->index};
}

}  // namespace heddle

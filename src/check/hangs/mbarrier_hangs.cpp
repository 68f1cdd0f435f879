#include "check/hangs/mbarrier_hangs.h"

#include <algorithm>

#include "engine/fault.h"
#include "engine/mbarrier.h"

namespace heddle {
namespace {

/// From the likeliest root of a stall to the likeliest consequence.
enum class Trouble : uint8_t { bytes, arrivals, idle };

Trouble trouble_of(const Waiter& waiter) {
  const MbarrierWord word = word_of(*waiter.region->owner, waiter.offset);
  if (word.pending == 0) return Trouble::bytes;
  return word.pending != word.expected || word.bytes != 0 ? Trouble::arrivals : Trouble::idle;
}

}  // namespace

std::optional<Finding> describe_mbarrier_hang(const Launch& launch, const Stall& stall) {
  std::vector<Waiter> waiters;
  for (const Waiter& waiter : stall.waiters) {
    if (waiter.region == nullptr) continue;
    // An mbarrier's phase may only be held up by a wait for another block.
    if (waiter.region->owner == nullptr) return std::nullopt;
    if (launch.kernel->code[waiter.pc].pipelines && ledger_of(*waiter.region->owner, waiter.offset) != nullptr)
      waiters.push_back(waiter);
  }
  if (waiters.empty()) return std::nullopt;
  const Waiter& root = *std::ranges::min_element(waiters, {}, trouble_of);
  const Mbarrier mbarrier{root.region->owner, static_cast<uint32_t>(root.offset)};
  const MbarrierWord word = word_of(*mbarrier.block, mbarrier.offset);
  const MbarrierLedger& ledger = *ledger_of(*mbarrier.block, mbarrier.offset);

  std::vector<Site> sites{site_of(*root.warp, root.pc, root.lanes, Role::wait)};
  const auto add_site = [&](uint32_t pc, Role role) {
    if (pc != kNone) sites.push_back(site_of(*launch.kernel, pc, role));
  };
  const Trouble trouble = trouble_of(root);
  if (trouble == Trouble::bytes) {
    add_site(ledger.expect_pc != kNone ? ledger.expect_pc : ledger.arrive_pc, Role::signal);
    add_site(ledger.copy_pc, Role::copy);
  } else {
    add_site(ledger.init_pc, Role::origin);
    add_site(ledger.arrive_pc, Role::signal);
    const auto other = std::ranges::find_if(waiters, [&](const Waiter& waiter) { return waiter.pc != root.pc; });
    if (other != waiters.end()) sites.push_back(site_of(*other->warp, other->pc, other->lanes, Role::barrier));
  }
  constexpr auto kCauses = std::to_array<Cause>({"bytes-never-balance", "arrivals-missing", "phase-never-begins"});
  Finding finding = make_finding(launch, Kind::hang, kCauses[static_cast<size_t>(trouble)], std::move(sites));
  finding.facts = {{"mbarrier", name_of(mbarrier)},
                   {"phase", std::to_string(ledger.phase)},
                   {"parity", std::to_string(word.parity)},
                   {"expected_bytes", std::to_string(ledger.expected_bytes)},
                   {"arrived_bytes", std::to_string(ledger.arrived_bytes)},
                   {"expected", std::to_string(word.expected)},
                   {"arrived", std::to_string(word.expected - word.pending)}};
  return finding;
}

}  // namespace heddle

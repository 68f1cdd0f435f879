#include "check/stale_reads.h"

#include <algorithm>
#include <cstring>

#include "engine/load_store.h"

namespace heddle {

StaleReads::StaleReads(const Kernel& kernel, Orderings& orderings)
    : orderings_(orderings), in_shared_memory_(std::ranges::any_of(kernel.code, [](const Instruction& it) {
        return it.op == Op::load && it.memory.is_strong() && it.memory.space != Space::global;
      })) {}

void StaleReads::forget_overlapping(const std::byte* address, unsigned size) {
  auto first = unseen_.lower_bound(address);
  if (first != unseen_.begin() && std::prev(first)->first + std::prev(first)->second.size > address) --first;
  unseen_.erase(first, unseen_.lower_bound(address + size));
}

void StaleReads::before_write(const Access& access) {
  const unsigned size = access.form.size();
  if (!follows(access) || (unseen_.empty() && !access.form.is_strong())) return;
  // With several lanes on one address, the value in memory now is not the one before the latest.
  const bool apart = access.pattern == Access::Pattern::contiguous;
  for (const unsigned lane : EachLane{access.lanes}) {
    const std::byte* address = access.region.bytes + access.offsets[lane];
    forget_overlapping(address, size);
    if (!access.form.is_strong() || !apart || size > sizeof(uint64_t) ||
        access.region.definedness.undefined(access.offsets[lane], size) != 0)
      continue;
    const Agent agent = orderings_.times.agent_of(access.warp);
    Write& write =
        unseen_[address] = {.size = size, .agent = agent, .lane = lane, .time = orderings_.times[agent.block].now};
    std::memcpy(&write.before, address, size);
  }
}

LaneMask StaleReads::after_access(const Access& access) {
  LaneMask stale = 0;
  const LaneMask reading = access.lanes & ~access.written;
  for (const unsigned lane : EachLane{unseen_.empty() || !follows(access) ? 0 : reading}) {
    const std::byte* address = access.region.bytes + access.offsets[lane];
    const auto found = unseen_.find(address);
    if (found != unseen_.end() && access.form.is_strong() && access.form.kind == AccessKind::read) {
      const Write& write = found->second;
      const bool own = write.agent == orderings_.times.agent_of(access.warp) && write.lane == lane;
      const bool ordered =
          has_lane(orderings_.actual().known_by(access.warp, lane).covers(write.agent, write.time), write.lane);
      // Stale volatile data is reported as such; playing it out would only add findings that follow from it.
      if ((access.form.polls || !access.form.is_volatile) && !own && !ordered && write.size == access.form.size()) {
        deliver(access.warp, access.instruction, lane, reinterpret_cast<const std::byte*>(&write.before));
        stale |= lane_bit(lane);
      }
    }
    forget_overlapping(address, access.form.size());
  }
  return stale;
}

}  // namespace heddle

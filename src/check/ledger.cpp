#include "check/ledger.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "engine/worker.h"

namespace heddle {
namespace {

using Entry = Ledger::Entry;
using Result = Ledger::Comparison::Result;

constexpr size_t kMostEntries = size_t{1} << 22;  // in all ledgers together
constexpr uint64_t kMostComparisons = uint64_t{1} << 28;
constexpr uint64_t kLongestEntry = uint64_t{kWarpSize} * 32;

size_t entries_in_use = 0;

uint32_t reserve_blocks(uint64_t count) {
  static uint32_t next = 0;
  return std::exchange(next, next + count);
}

std::pair<uint64_t, uint64_t> start_of(const Entry* entry) { return {entry->allocation, entry->bytes.first}; }
std::tuple<uint64_t, uint64_t, uint64_t> place_of(const Entry& entry) {
  return {entry.allocation, entry.bytes.first, entry.bytes.end};
}

LaneMask lanes_on(const Entry& entry, ByteRange bytes) {
  if (entry.stride == 0) return entry.lanes;
  const uint64_t first = std::max(bytes.first, entry.bytes.first) - entry.bytes.first;
  const uint64_t last = std::min(bytes.end, entry.bytes.end) - 1 - entry.bytes.first;
  return (lanes_below((last / entry.stride) + 1) & ~lanes_below(first / entry.stride)) << first_lane(entry.lanes);
}

bool knows(const Entry& later, const Entry& earlier) {
  return (lanes_on(earlier, later.bytes) & ~later.known.covers(earlier.agent, earlier.time)) == 0;
}

/// For two entries of one launch on the same bytes.
bool follows(const Entry& later, const Entry& earlier) {
  const bool same_threads =
      later.agent == earlier.agent && later.lanes == earlier.lanes && later.stride == earlier.stride;
  return same_threads || knows(later, earlier);
}

bool is_plain_write(const Entry& entry) { return entry.writes && !entry.strong; }

/// The first lanes that lie side by side.
LaneMask first_run(LaneMask lanes) { return lanes & ~(lanes + lane_bit(first_lane(lanes))); }

}  // namespace

Ledger::Ledger(uint64_t blocks, Clock inherited, const Ledger* previous)
    : times_(reserve_blocks(blocks)),
      inherited_(std::move(inherited)),
      unfinished_blocks_(blocks),
      overflowed_(blocks > kMostEntries) {
  if (previous != nullptr) order_.inherit_releases(previous->order_);
}

Ledger::~Ledger() { entries_in_use -= entries_.size(); }

template <class Event>
void Ledger::synchronize(const Block& block, Event event) {
  if (overflowed_) return;
  event();
  ++times_.of(block).now;
}

Clock Ledger::hand_over(const Warp& warp, unsigned lane) {
  Clock known;
  synchronize(*warp.block, [&] { known = order_.released_by(warp, lane_bit(lane), Order::release, Scope::gpu); });
  return known;
}

void Ledger::on_block_start(Block& block) {
  if (overflowed_) return;
  times_.start(block);
  order_.start_block(block);
  for (const Warp& warp : block.warps) order_.learn(warp, kAllLanes, inherited_);
}

void Ledger::on_block_end(Block& block) {
  if (!overflowed_) times_.of(block).finished = true;
  --unfinished_blocks_;
}

void Ledger::on_fence(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  synchronize(*warp.block, [&] { order_.on_fence(warp, instruction.memory, lanes); });
}

void Ledger::on_collective(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  synchronize(*warp.block, [&] { order_.on_collective(warp, instruction, lanes); });
}

void Ledger::on_converged(Warp& warp, LaneMask lanes) {
  synchronize(*warp.block, [&] { order_.meet(warp, lanes); });
}

void Ledger::on_barrier_arrive(Warp& warp, unsigned number) {
  synchronize(*warp.block, [&] { order_.on_barrier_arrive(warp, number); });
}

void Ledger::on_barrier(const BarrierPhase& phase) {
  synchronize(phase.block, [&] { order_.on_barrier(phase); });
}

void Ledger::after_access(const Access& access) {
  overflowed_ |= entries_in_use >= kMostEntries;
  if (overflowed_) return;
  if (access.region.space == Space::global) enter(access);
  if (access.form.is_strong()) synchronize(*access.warp.block, [&] { order_.on_strong_access(access, 0); });
  if (access.warp.block->worker->rules.lockstep_width != 0) on_converged(access.warp, access.warp.active);
}

void Ledger::enter(const Access& access) {
  const bool is_regular = access.form.kind != AccessKind::atomic && access.pattern != Access::Pattern::scattered;
  if (!is_regular) {
    access.in_order([&](unsigned lane) { enter(access, lane_bit(lane), order_.known_by(access.warp, lane)); });
    return;
  }
  for (const HappensBefore::Share& share : order_.shares_of(access.warp)) {
    for (LaneMask rest = share.lanes & access.lanes; rest != 0; rest &= ~first_run(rest)) {
      enter(access, first_run(rest), share.knowledge.known);
    }
  }
}

void Ledger::enter(const Access& access, LaneMask lanes, const Clock& known) {
  const MemoryForm& form = access.form;
  const bool is_strided = access.pattern == Access::Pattern::contiguous && std::popcount(lanes) > 1;
  ++entries_in_use;
  entries_.push_back({.allocation = static_cast<const Allocation&>(access.region).id,
                      .bytes = {access.offsets[first_lane(lanes)], access.offsets[last_lane(lanes)] + form.size()},
                      .known = known,
                      .agent = times_.agent_of(access.warp),
                      .lanes = lanes,
                      .time = times_.of(*access.warp.block).now,
                      .pc = access.instruction.pc,
                      .serial = static_cast<uint32_t>(entries_.size()),
                      .stride = static_cast<uint8_t>(is_strided ? form.size() : 0),
                      .writes = form.kind == AccessKind::write || (access.written & lanes) != 0,
                      .strong = form.is_strong() && form.scope >= Scope::gpu,
                      .is_atomic = form.kind == AccessKind::atomic});
}

bool Ledger::close() {
  if (overflowed_ || unfinished_blocks_ != 0) return false;
  std::ranges::sort(entries_, {}, [](const Entry& entry) { return std::pair(place_of(entry), entry.serial); });
  for (auto first = entries_.begin(); first != entries_.end();) {
    const auto end = std::find_if(first, entries_.end(), [&](auto& it) { return place_of(it) != place_of(*first); });
    index({first, end});
    first = end;
  }
  return true;
}

/// A plain write conflicts with everything, so it stands for the accesses before it, or after it. That leaves one entry
/// at either end of a lock's history. An atomic observes the strong write before it, and so stands for that.
void Ledger::index(std::span<const Entry> same_bytes) {
  const Entry* write = nullptr;
  for (const Entry& entry : same_bytes) {
    if (write == nullptr || !follows(entry, *write)) first_.push_back(&entry);
    if (is_plain_write(entry)) write = &entry;
  }
  write = nullptr;
  for (auto entry = same_bytes.rbegin(); entry != same_bytes.rend(); ++entry) {
    const bool is_covered = write != nullptr && (write->strong ? write->is_atomic && entry->strong && entry->writes
                                                               : follows(*write, *entry));
    if (!is_covered) (entry->writes ? last_writes_ : last_reads_).push_back(&*entry);
    if (entry->writes) write = &*entry;
  }
}

Ledger::Comparison Ledger::compare(const Allocation& allocation, const Ledger& later) const {
  return compare(std::ranges::equal_range(later.first_, allocation.id, {}, &Entry::allocation));
}

Ledger::Comparison Ledger::compare(const AllocationUse& later, const Clock& known) const {
  std::vector<Entry> entries;
  for (const auto* ranges : {&later.writes, &later.reads, &later.strong_writes, &later.strong_reads}) {
    for (const ByteRange bytes : *ranges) {
      entries.push_back({.allocation = later.allocation->id,
                         .bytes = bytes,
                         .known = known,
                         .writes = ranges == &later.writes || ranges == &later.strong_writes,
                         .strong = ranges == &later.strong_writes || ranges == &later.strong_reads});
    }
  }
  Entries pointers;
  for (const Entry& entry : entries) pointers.push_back(&entry);
  return compare(pointers);
}

Ledger::Comparison Ledger::compare(std::span<const Entry* const> later) const {
  uint64_t comparisons = 0;
  for (const Entry* second : later) {
    const auto [first_byte, end_byte] = second->bytes;
    const std::pair from{second->allocation, first_byte - std::min(first_byte, kLongestEntry)};
    for (const Entries* list : {&last_writes_, &last_reads_}) {
      if (list == &last_reads_ && !second->writes) break;
      for (auto at = std::ranges::lower_bound(*list, from, {}, start_of);
           at != list->end() && start_of(*at) < std::pair{second->allocation, end_byte}; ++at) {
        const Entry& first = **at;
        if (++comparisons > kMostComparisons) return {Result::unknown};
        if (first.bytes.end <= first_byte || (first.strong && second->strong) || knows(*second, first)) continue;
        return {Result::unordered, first, *second};
      }
    }
  }
  return {Result::ordered};
}

}  // namespace heddle

#include "engine/sharded_updates.h"

#include <algorithm>
#include <memory>

#include "support/assert.h"

namespace heddle {
namespace {

constexpr unsigned kCacheLineBytes = 64;

template <class Word>
void update_one(ShardedUpdates::LaneUpdate& update) {
  auto& word = *reinterpret_cast<Word*>(update.word);
  const Word old = word;
  const Word now = with_new_value<Word>(*update.form, [&](auto new_value) {
    return new_value(old, static_cast<Word>(update.value), static_cast<Word>(update.replacement));
  });
  // The cores that read this line then keep their copies.
  if (now != old) word = now;
  update.value = old;
  update.replacement = now;
}

}  // namespace

ShardedUpdates::ShardedUpdates(unsigned cores, unsigned warps_per_core)
    : owners_(std::min(cores, kMostOwners)), capacity_(warps_per_core * kWarpSize), outboxes_(cores) {
  for (Outbox& outbox : outboxes_)
    outbox.updates = std::make_unique_for_overwrite<LaneUpdate[]>(size_t{owners_} * capacity_);
}

void ShardedUpdates::post(unsigned sender, const WarpUpdate& update, Receipts& receipts) {
  Outbox& outbox = outboxes_[sender];
  const AtomicLanes& to = update.to;
  const unsigned flip = to.descending ? kWarpSize - 1 : 0;
  for (const unsigned place : EachLane{to.descending ? __builtin_bitreverse32(to.lanes) : to.lanes}) {
    const unsigned lane = place ^ flip;
    std::byte* word = to.memory + to.offsets[lane];
    // Only the place within the page counts, since two mappings of one page must have the same owners.
    const unsigned owner = reinterpret_cast<uintptr_t>(word) / kCacheLineBytes % kMostOwners * owners_ / kMostOwners;
    HEDDLE_ASSERT(outbox.counts[owner] < capacity_);
    receipts[lane] = &(outbox.updates[(owner * capacity_) + outbox.counts[owner]++] = {
                           word, update.form, update.values[lane], update.replacements[lane], update.word_bytes});
  }
}

void ShardedUpdates::carry_out(unsigned owner) {
  if (owner >= owners_) return;
  const auto for_each_update = [&](auto visit) {
    for (Outbox& outbox : outboxes_) {
      for (LaneUpdate& update : std::span(&outbox.updates[size_t{owner} * capacity_], outbox.counts[owner]))
        visit(update);
    }
  };
  // All of these lines are in other cores' caches, so each step is asked for in bulk before it is needed.
  for (const Outbox& outbox : outboxes_) __builtin_prefetch(&outbox.counts[owner]);
  for_each_update([](LaneUpdate& update) { __builtin_prefetch(&update, 1); });
  for_each_update([](LaneUpdate& update) { __builtin_prefetch(update.word); });
  for_each_update(
      [](LaneUpdate& update) { update.word_bytes == 4 ? update_one<uint32_t>(update) : update_one<uint64_t>(update); });
}

Updated ShardedUpdates::collect(WarpUpdate& update, const Receipts& receipts) {
  Updated updated;
  for (const unsigned lane : EachLane{update.to.lanes}) {
    const LaneUpdate& done = *receipts[lane];
    updated.written |= LaneMask{has_written(*update.form, done.value, update.values[lane])} << lane;
    updated.changes += done.value != done.replacement ? 1 : 0;
    update.values[lane] = done.value;
  }
  return updated;
}

void ShardedUpdates::clear(unsigned sender) { std::fill_n(outboxes_[sender].counts.begin(), owners_, 0); }

}  // namespace heddle

// Carries out many warps' atomics on all cores, with the result that one core would get by taking them in order.
//
// Each cache line has one core as its owner. A core posts its lanes' updates to their owners, and an owner works
// through what it was sent in the order of the senders.
#pragma once

#include <vector>

#include "engine/processors.h"

namespace heddle {

class ShardedUpdates {
 public:
  struct LaneUpdate {
    std::byte* word;
    const AtomicForm* form;
    uint64_t value, replacement;  // afterwards, what the word held and what it holds
    unsigned word_bytes;
  };
  using Receipts = PerLane<const LaneUpdate*>;

  /// No core posts more than `warps_per_core` updates at a time.
  ShardedUpdates(unsigned cores, unsigned warps_per_core);

  void post(unsigned sender, const WarpUpdate& update, Receipts& receipts);
  /// Call it once all cores have posted.
  void carry_out(unsigned owner);
  /// Call it once all owners have carried theirs out, and before `clear`.
  static Updated collect(WarpUpdate& update, const Receipts& receipts);
  void clear(unsigned sender);

 private:
  static constexpr unsigned kMostOwners = 64;

  struct alignas(128) Outbox {
    std::array<uint32_t, kMostOwners> counts{};  // by owner
    std::unique_ptr<LaneUpdate[]> updates;       // `capacity_` for each owner
  };

  unsigned owners_, capacity_;
  std::vector<Outbox> outboxes_;  // by sender
};

}  // namespace heddle

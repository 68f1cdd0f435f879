// A launch's accesses to global memory, each with its place in the causality order. A footprint says that two launches
// touch the same bytes; ledgers say whether their threads put those accesses in order, by launching one kernel from the
// other or through fences and atomics. Blocks are numbered across launches, so one launch's clocks hold in the next.
//
// It sees the order in which the launches ran, and no other.
#pragma once

#include "check/happens_before.h"
#include "screen/footprint.h"

namespace heddle {

class Ledger final : public Observer {
 public:
  /// Lanes of one warp that know the same, and touch the same bytes or one element each.
  struct Entry {
    uint64_t allocation = 0;
    ByteRange bytes;
    Clock known;
    Agent agent;
    LaneMask lanes = 0;
    uint32_t time = 0, pc = kNone, serial = 0;
    uint8_t stride = 0;
    bool writes = false, strong = false, is_atomic = false;
  };
  struct Comparison {
    enum class Result : uint8_t { ordered, unordered, unknown };
    Result result = Result::unknown;
    Entry earlier, later;  // if unordered
  };

  /// Every thread starts out knowing `inherited`, and can acquire what was released up to the end of `previous`.
  Ledger(uint64_t blocks, Clock inherited, const Ledger* previous);
  ~Ledger() override;

  /// What a kernel that this lane launches now will know.
  Clock hand_over(const Warp& warp, unsigned lane);
  /// After the launch. Returns whether it saw all of it; if not, it must not be compared.
  bool close();

  /// Whether each access to the allocation comes before those of a later launch that conflict with it.
  Comparison compare(const Allocation& allocation, const Ledger& later) const;
  /// The same for a launch without a ledger, whose threads all know `known`.
  Comparison compare(const AllocationUse& later, const Clock& known) const;

  void on_block_start(Block& block) override;
  void on_block_end(Block& block) override;
  void after_access(const Access& access) override;
  void on_fence(Warp& warp, const Instruction& instruction, LaneMask lanes) override;
  void on_collective(Warp& warp, const Instruction& instruction, LaneMask lanes) override;
  void on_converged(Warp& warp, LaneMask lanes) override;
  void on_barrier_arrive(Warp& warp, unsigned number) override;
  void on_barrier(const BarrierPhase& phase) override;

 private:
  using Entries = std::vector<const Entry*>;

  template <class Event>
  void synchronize(const Block& block, Event event);
  void enter(const Access& access);
  void enter(const Access& access, LaneMask lanes, const Clock& known);
  void index(std::span<const Entry> same_bytes);
  Comparison compare(std::span<const Entry* const> later) const;

  BlockTimes times_;
  HappensBefore order_{times_, {}};
  Clock inherited_;
  uint64_t unfinished_blocks_;
  bool overflowed_ = false;
  std::vector<Entry> entries_;
  Entries first_, last_reads_, last_writes_;  // those that no other entry stands for, by address
};

}  // namespace heddle

// mbarriers (PTX ISA, "mbarrier").
#pragma once

#include "engine/async.h"

namespace heddle {

/// The eight bytes in shared memory.
struct MbarrierWord {
  static constexpr int64_t kMostCount = (1 << 20) - 1;
  enum State : uint8_t {
    invalid,
    valid,
    awaits_copies,  // an asynchronous operation counts towards this phase
    lags,           // one counted towards the last phase, and nobody has asked since
  };

  uint64_t pending : 20 = 0;
  uint64_t expected : 20 = 0;
  int64_t bytes : 21 = 0;
  uint64_t parity : 1 = 0;
  uint64_t state : 2 = invalid;
};
static_assert(sizeof(MbarrierWord) == 8);

/// Some lanes of one instruction, all acting on one mbarrier.
class MbarrierOperation {
 public:
  /// `address` is generic. Throws a Fault if it is not that of eight bytes of shared memory.
  MbarrierOperation(Warp& warp, const Instruction& instruction, LaneMask lanes, uint64_t address, AccessKind kind);

  Mbarrier mbarrier() const { return mbarrier_; }
  MbarrierWord word() const { return *word_; }
  /// Leaves out all but the first `count` lanes, and returns those.
  LaneMask keep_first(unsigned count);

  void init(uint32_t count);
  void inval();
  void expect_bytes(uint64_t bytes);
  void complete_bytes(uint64_t bytes, Channel channel);
  void drop(uint64_t count);
  void arrive(uint64_t count, bool may_complete = true);
  /// Once the lanes' earlier `cp.async` operations have landed. Unless `counted`, it adds to the arrivals expected.
  void arrive_after_copies(bool counted);
  /// Once the products, copies and shifts that the lane has committed are over.
  void arrive_after_commit();
  /// Whether the latest phase of this parity is over.
  bool test(unsigned parity);

 private:
  MbarrierLedger& ledger() const;
  Finding misuse(Cause cause) const;
  [[noreturn]] void fail(Cause cause, uint64_t count = 0) const;
  void require_valid() const;
  void require_local() const;
  void add_bytes(int64_t bytes);
  void count_down(uint64_t count);
  void end_phase_if_due();
  void tell(AsyncEvent::Kind kind, uint32_t count = 0) const;

  Warp& warp_;
  const Instruction& instruction_;
  LaneMask lanes_;
  Mbarrier mbarrier_;
  MbarrierWord* word_ = nullptr;
};

/// Null if the block has never initialized an mbarrier there.
const MbarrierLedger* ledger_of(const Block& block, uint64_t offset);
MbarrierWord word_of(const Block& block, uint64_t offset);
/// As reports call it: `full`, `full[2]`, or "`smem`+4096".
std::string name_of(const Mbarrier& mbarrier);

}  // namespace heddle

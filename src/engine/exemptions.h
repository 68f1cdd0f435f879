// The one table of exemptions: places where a vendor's code breaks a rule on purpose, and its users can do nothing.
//
// A row names a kernel by its symbol, or an idiom by its instructions. It never names a folder, and it needs no line
// info, so neither changes a verdict. Where there is line info, it only corrects a row that guessed wrong: it can show
// that code inlined into the vendor's kernel is the user's, or that the compiler has reshaped the vendor's idiom.
#pragma once

#include <unordered_map>

#include "engine/kernel.h"
#include "session/finding.h"

namespace heddle {

/// What an instruction is allowed to do.
enum class Exemption : uint8_t {
  waits_for_lower_blocks,           // asked of a loop's back edge
  overwrites_after_relaxed_signal,  // asked of both accesses
  reads_non_coherently_in_place,    // asked of both accesses
  reads_before_dependency_wait,     // asked of the read, in the later launch
  collides_in_tile,                 // asked of both stores, which are one warp's, to shared memory
  uses_unwritten_tile,
  widens_atomic,  // it touches the word around the bytes that the program means
  invalidates_mbarrier_in_use,
  omits_proxy_fence,
  overwrites_unused_mbarrier,
  pairs_without_cluster_barrier,  // asked of tcgen05.alloc and tcgen05.dealloc
  laps_waiters,                   // asked of the wait
  suits_any_active_mask,          // so no schedule need vary the mask
  reduces_without_acquire,        // asked of both accesses
  reads_outside_warp_mask,        // asked of both accesses, which are one warp's
  exits_during_bulk_store,        // asked of the copy
  initializes_after_fence,        // asked of mbarrier.init
  omits_tensor_wait,              // asked of tcgen05.ld and tcgen05.st
  owns_multiprocessor,            // asked of either access; they are two blocks'
};

/// It searches the kernel's code, so ask through `Exemptions` wherever the question repeats.
bool is_exempt(Exemption exemption, const Kernel& kernel, uint32_t pc);

/// Whether these frames, innermost first, show a function of the user's that another function calls.
bool is_users_callee(std::span<const Frame> frames);

/// Remembers the answers for one kernel.
class Exemptions {
 public:
  explicit Exemptions(const Kernel& kernel) : kernel_(kernel) {}
  bool allow(Exemption exemption, uint32_t pc) const;

 private:
  const Kernel& kernel_;
  mutable std::unordered_map<uint64_t, bool> answers_;
};

}  // namespace heddle

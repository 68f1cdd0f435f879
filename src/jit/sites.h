// The helpers that compiled code calls for memory. They only ever do what is plainly allowed, and leave every fault,
// finding and undefined value to the interpreter.
#pragma once

#include <exception>
#include <utility>

#include "engine/worker.h"
#include "jit/pending_sums.h"
#include "jit/program.h"
#include "jit/shared_log.h"
#include "screen/fast_path.h"
#include "screen/suspects.h"

namespace heddle::jit {

struct Site;

/// The state of one worker's compiled code.
struct Session : Context {
  Worker* worker = nullptr;
  Block* block = nullptr;
  bool screened = false;
  const Suspects* watched = nullptr;    // as in `equip`
  bool declined = false;                // a helper has just refused, for no reason to compile otherwise
  bool must_yield = false;              // likewise: the schedule ends the turn here
  const Frame* accessor = nullptr;      // whose turn `accessed` is about
  LaneMask accessed = 0;                // as in Warp
  const Frame* last_changer = nullptr;  // the last to change memory with a strong write
  std::vector<Site*> shared_sites;      // those that hold on to the block
  std::exception_ptr error;
  std::vector<Site> sites;
  std::optional<SharedLog> log;
  PendingSums sums;

  Warp& warp() const { return block->warps[frame->warp]; }
  /// Whether the schedule lets these lanes make a strong access now. If they then do, that is noted.
  bool may_access_strongly(LaneMask lanes) {
    if (std::exchange(accessor, frame) != frame) accessed = 0;
    return !(must_yield = worker->rules.interleaves && (accessed & lanes) != 0);
  }
  /// For what only the interpreter can do. Returns false, as the helper then does.
  bool decline() { return !(declined = true); }
};

struct alignas(64) Site : SiteView {
  Session* session = nullptr;
  const SitePlan* plan = nullptr;
  const Instruction* instruction = nullptr;
  const int64_t* displacements = nullptr;
  Region* region = nullptr;
  uint64_t first = 0, size = 0;  // what is in bounds, as addresses in the instruction's own space
  bool tracked = false;          // definedness is kept
  bool heard = false;            // the screen wants to know
  bool delays = false;           // its additions go to Session::sums
  uint8_t row_lanes = 0;         // 32 or 16 if global memory is touched in contiguous rows of so many lanes
  screen::Probe probe;

  /// Looks up what surrounds an address. False if compiled code cannot use it.
  bool refill(uint64_t address);
  void forget();
  uint32_t number() const { return this - session->sites.data(); }
  bool contains(uint64_t address, uint64_t bytes) const {
    return address - first < size && bytes <= size - (address - first);
  }
};
static_assert(sizeof(Site) == kSiteBytes);

/// Keeps an exception from passing through compiled code.
template <class Work>
bool shielded(Session& session, Work work) noexcept {
  try {
    return work();
  } catch (...) {
    session.error = std::current_exception();
    return false;
  }
}

// As in Helpers.
bool examine(SiteView* view, uint64_t base, LaneMask lanes, int64_t stride0, int64_t stride1, int64_t stride2);
bool transfer(SiteView* view, LaneMask lanes);
bool note_reads(Context* context, const uint64_t* end);

}  // namespace heddle::jit

// How accesses reach the screen without an Access. Compiled code calls these in place of Observer::before_access.
//
// - Use them only if `is_screened(worker)`, for aligned accesses within bounds to global memory or to the block's
//   own shared memory. Offsets are into the Region. Every other Observer event is still announced as usual; at
//   on_barrier, Warp::groups holds the lanes that wait, or nothing.
// - A shared access for which `is_quiet_in_shared` holds needs no call at all. That is fixed for a kernel.
// - A Probe belongs to one instruction, worker, launch and allocation (or shared memory, of any block). Keep it beside
//   the SiteCache. Loads of one MemoryForm may share one, provided that no store, barrier or __syncwarp lies between.
// - Call before a write, and once; before or after a read, and as often as convenient.
// - The bytes must be exactly those touched. So must the lanes, unless Probe::marks is set: then they are ignored.
// - Only running out of memory throws.
#pragma once

#include <atomic>
#include <cstring>
#include <functional>

#include "engine/worker.h"

namespace heddle::screen {

class AllocationShadow;
class Watcher;

struct Probe {
  /// Set if this is a read and who reads does not matter. One bit for each granule that is known to have been read.
  const uint8_t* marks = nullptr;
  Watcher* watcher = nullptr;
  AllocationShadow* shadow = nullptr;  // null for shared memory
  uint8_t* plane = nullptr;            // with `key`
  uint64_t key = 0;                    // in the MarkBuffer, of the first granules; 0 if threads are told apart
  bool is_silent = false;              // then no call may be made with it
  uint16_t size = 0;                   // for each lane
  uint8_t copy = 0;                    // which of the plane, or 0
  bool is_own_plane = false;           // no other worker writes to it
  uint8_t shift = 0;                   // a granule has `1 << shift` bytes
  uint8_t use = 0, element_size = 0;
  bool narrow = false;
};

/// Whether the screen is the worker's first observer.
bool is_screened(const Worker& worker);
bool may_touch_shared(const Instruction& instruction);
/// Such a load may be silent in global memory.
bool is_overwritten(const Kernel& kernel, uint32_t pc);
bool is_quiet_in_shared(const Kernel& kernel, uint32_t pc);
Probe make_probe(const Worker& worker, const Instruction& instruction, Region& region);

/// Every lane of `lanes` touches all of these bytes: a broadcast, or for loads several that adjoin.
void touch_range(const Probe& probe, const Warp& warp, LaneMask lanes, uint64_t offset, uint64_t size);
/// Lane n touches `origin + n * probe.size`. `origin` is negative if the lanes that would start before 0 are inactive.
void touch_run(const Probe& probe, const Warp& warp, LaneMask lanes, int64_t origin);
/// Lane n touches `offsets[n]`. All 32 are read.
void touch_each(const Probe& probe, const Warp& warp, LaneMask lanes, const uint64_t* offsets);

/// Changes at each __syncwarp that the screen counts.
int32_t time_of(const Warp& warp);
/// If so, the warp's earlier accesses to shared memory may be told after it, under `shift_time`.
bool next_sync_only_ticks(const Warp& warp);
/// Undoes some of the warp's latest such __syncwarps, if negative, or does them again.
void shift_time(const Warp& warp, int syncs);
/// Whether the accesses that `tell` makes up raise no suspicion; if they do, it is forgotten. They leave their traces,
/// so only for the end of a barrier interval in which no thread has exited.
bool would_be_clean(const Worker& worker, const std::function<void()>& tell);

[[gnu::always_inline]] inline uint64_t bits_at(const uint8_t* bitmap, uint64_t first) {
  uint64_t word = 0;
  std::memcpy(&word, bitmap + (first / 8), sizeof word);
  return word >> (first % 8);
}

/// Like `touch_run` with all lanes, if Probe::key is set.
void mark_stretch(const Probe& probe, uint64_t offset, uint64_t size);

/// Like `touch_range`, if Probe::marks is set. It is quickest for a few bytes that are mostly known already.
[[gnu::always_inline]] inline void note_read(const Probe& probe, uint64_t offset, uint64_t size) {
  const uint64_t first = offset >> probe.shift, count = size >> probe.shift;
  auto& word = reinterpret_cast<uint64_t*>(probe.plane)[first / 64];
  const uint64_t known = std::atomic_ref(word).load(std::memory_order_relaxed);
  // A word with marks lies in a page that has been noted.
  if (probe.is_own_plane && known != 0 && (first % 64) + count <= 64) {
    word = known | (~uint64_t{0} >> (64 - count) << (first % 64));
  } else if (count != 1 || ((known >> (first % 64)) & 1) == 0) {
    mark_stretch(probe, offset, size);
  }
}

}  // namespace heddle::screen

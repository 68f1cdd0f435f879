// How accesses reach the screen without an Access. Compiled code calls these in place of Observer::before_access.
//
// - Use them only if `is_screened_alone(worker)`, for aligned accesses within bounds to global memory or to the block's
//   own shared memory. Offsets are into the Region. Every other Observer event is still announced as usual; at
//   on_barrier, Warp::groups holds the lanes that wait, or nothing.
// - A shared load for which `is_quiet_shared_load` holds needs no call at all. That is fixed for a kernel.
// - A Probe belongs to one instruction, worker, launch and allocation (or shared memory, of any block). Keep it beside
//   the SiteCache. Loads of one MemoryForm may share one, provided that no store, barrier or __syncwarp lies between.
// - Call before a write, and once; before or after a read, and as often as convenient.
// - The bytes must be exactly those touched. So must the lanes, unless Probe::marks is set: then they are ignored.
// - Only running out of memory throws.
#pragma once

#include <cstring>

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
  uint32_t size = 0;                   // for each lane
  uint8_t shift = 0;                   // a granule has `1 << shift` bytes
  uint8_t use = 0, element_size = 0;
  bool narrow = false;
};

bool is_screened_alone(const Worker& worker);
bool is_quiet_shared_load(const Kernel& kernel, uint32_t pc);
/// Needs `is_screened_alone`.
Probe make_probe(const Worker& worker, const Instruction& instruction, Region& region);

/// Every lane of `lanes` touches all of these bytes: a broadcast, or for loads several that adjoin.
void touch_range(const Probe& probe, const Warp& warp, LaneMask lanes, uint64_t offset, uint64_t size);
/// Lane n touches `origin + n * probe.size`. `origin` is negative if the lanes that would start before 0 are inactive.
void touch_run(const Probe& probe, const Warp& warp, LaneMask lanes, int64_t origin);
/// Lane n touches `offsets[n]`. All 32 are read.
void touch_each(const Probe& probe, const Warp& warp, LaneMask lanes, const uint64_t* offsets);

/// The most bits that one unaligned load of a bitmap is sure to cover.
constexpr uint64_t kBitsInReach = 57;

[[gnu::always_inline]] inline uint64_t bits_at(const uint8_t* bitmap, uint64_t first) {
  uint64_t word = 0;
  std::memcpy(&word, bitmap + (first / 8), sizeof word);
  return word >> (first % 8);
}

/// Worth inlining before a load's `touch_range`, or its `touch_run` with all lanes: if true, the call may be left out.
[[gnu::always_inline]] inline bool is_already_read(const Probe& probe, uint64_t offset, uint64_t size) {
  const uint64_t count = size >> probe.shift;
  return probe.marks != nullptr && count <= kBitsInReach &&
         (~bits_at(probe.marks, offset >> probe.shift) << (64 - count)) == 0;
}

}  // namespace heddle::screen

// Who made an access and when, within one block, in 32 bits: time, warp, lane.
//
// Each warp has a time, which a __syncwarp advances. A block barrier moves every warp past the latest of them and sets
// the floor there. So an earlier access is ordered before a thread's next if it lies below the floor, or is of the same
// warp at an earlier time, or is the thread's own.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

namespace heddle::screen {

using Stamp = int32_t;  // never negative; AVX2 compares only signed numbers

constexpr unsigned kStampWarpShift = 6, kStampTimeShift = 12;
constexpr Stamp kTick = Stamp{1} << kStampTimeShift;
constexpr Stamp kLaneField = (Stamp{1} << kStampWarpShift) - 1;
constexpr Stamp kWarpField = (kTick - 1) & ~kLaneField;
constexpr Stamp kTimeField = std::numeric_limits<Stamp>::max() & ~(kTick - 1);

// A full lane or warp field stands for several.
constexpr Stamp kUntouched = 0;
constexpr Stamp kLongAgo = 1;
/// By a thread that exited before it synchronized: nothing is ever ordered after it.
constexpr Stamp kOrphaned = std::numeric_limits<Stamp>::max();

constexpr unsigned warp_of(Stamp stamp) { return (stamp & kWarpField) >> kStampWarpShift; }

/// A warp's view of the order. These work on single stamps and on vectors of them.
struct Now {
  Stamp floor = 0;
  Stamp warp = 0;  // of lane 0

  Stamp of(unsigned lane) const { return warp | static_cast<Stamp>(lane); }

  /// Whether a stamp already stands for any thread's access now.
  bool covers_block(Stamp stamp) const { return stamp >= floor && (~stamp & kWarpField) == 0; }

  /// The usual case of `follows`, in which `mine` can simply take the place of `earlier`.
  template <class Stamps>
  auto supersedes(Stamps earlier, Stamps mine) const {
    return (earlier < floor) | (earlier == mine);
  }

  template <class Stamps>
  auto follows(Stamps earlier, Stamps mine) const {
    return supersedes(earlier, mine) | ((((earlier ^ warp) & kWarpField) == 0) & (earlier < warp));
  }

  /// A stamp that is ordered before whatever both are ordered before. `later` is at or above the floor.
  template <class Stamps>
  Stamps merge(Stamps earlier, Stamps later) const {
    const Stamps differ = earlier ^ later;
    const Stamps latest = earlier > later ? earlier : later;
    const Stamps in_warp = ((differ != 0) & (differ <= kLaneField)) != 0 ? latest | kLaneField : latest;
    const Stamps together = (differ & kWarpField) != 0 ? latest | (kWarpField | kLaneField) : in_warp;
    return earlier < floor ? later : together;
  }
};

}  // namespace heddle::screen

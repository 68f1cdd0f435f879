#include "screen/block_screen.h"

#include "screen/suspects.h"

namespace heddle::screen {
namespace {

constexpr Stamp kLastTime = kTimeField - (2 * kTick);

/// Two lanes at one place leave the same trace as any greater number.
LaneMask telling_lanes(const Access& access) {
  if (access.pattern != Access::Pattern::broadcast) return access.lanes;
  return lane_bit(first_lane(access.lanes)) | lane_bit(last_lane(access.lanes));
}

int64_t origin_of(const Access& access) {
  const unsigned lane = first_lane(access.lanes);
  return static_cast<int64_t>(access.offsets[lane]) - (int64_t{lane} * access.form.size());
}

}  // namespace

void BlockScreen::start(const Block& block) {
  if (!shared_is_reusable_) shared_.reset(block.launch->shared_bytes());
  shared_is_reusable_ = true;
  advance_all();
}

Visit BlockScreen::begin_visit(const Access& access) {
  const MemoryForm& form = access.form;
  touched_[access.warp.index] |= access.lanes;
  return {.now = {floor_, now_[access.warp.index]},
          .use = use_of(form),
          .element_size = form.element_size,
          .narrow = form.is_strong() && form.scope < Scope::gpu,
          .size = form.size()};
}

void BlockScreen::touch_shared(const Access& access, Suspects& suspects) {
  const Visit visit = begin_visit(access);
  const LaneMask racing = access.pattern == Access::Pattern::contiguous
                              ? shared_.touch_run(visit, access.lanes, origin_of(access))
                              : shared_.touch_each(visit, telling_lanes(access), access.offsets.data());
  for (const unsigned lane : EachLane{racing}) suspects.add(access.region, access.offsets[lane], visit.size);
}

void BlockScreen::touch_global(const Access& access, AllocationShadow& shadow, Suspects& suspects) {
  const Visit visit = begin_visit(access);
  const int64_t origin = origin_of(access);
  if (access.pattern == Access::Pattern::contiguous && std::has_single_bit(visit.size) && visit.size <= kLineBytes &&
      (origin & (visit.size - 1)) == 0) {
    for (LaneMask rest = access.lanes; rest != 0;) {
      const uint64_t line = access.offsets[first_lane(rest)] >> kLineShift;
      const LaneMask part = rest & lanes_below((((line + 1) << kLineShift) - origin) >> std::countr_zero(visit.size));
      if (lines_.touch_run(visit, shadow, line, part, origin)) suspects.add(access.region, line << kLineShift);
      rest &= ~part;
    }
    return;
  }
  for (const unsigned lane : EachLane{telling_lanes(access)}) {
    Visit part = visit;
    for (uint64_t offset = access.offsets[lane], end = offset + visit.size; offset < end; offset += part.size) {
      part.size = std::min(end - offset, kLineBytes - (offset % kLineBytes));
      if (lines_.touch(part, shadow, lane, offset)) suspects.add(access.region, offset);
    }
  }
}

/// Makes sure that nothing is ever ordered after what these lanes may have done from `since` on.
void BlockScreen::orphan(Stamp since, const std::array<LaneMask, kMaxWarpsPerBlock>& lanes) {
  const auto change = [&](Stamp stamp) {
    if (stamp < since) return stamp;
    if (warp_of(stamp) >= kMaxWarpsPerBlock) return kOrphaned;
    const LaneMask candidates = (stamp & kLaneField) == kLaneField ? kAllLanes : lane_bit(stamp & kLaneField);
    return (lanes[warp_of(stamp)] & candidates) != 0 ? kOrphaned : stamp;
  };
  shared_.change_stamps(change);
  lines_.change_stamps(change);
  shared_is_reusable_ = false;
}

void BlockScreen::sync_warp(uint32_t warp) {
  if (const LaneMask gone = touched_[warp] & exited_[warp] & ~orphaned_in_warp_[warp]; gone != 0) {
    std::array<LaneMask, kMaxWarpsPerBlock> lanes{};
    lanes[warp] = gone;
    orphan(now_[warp], lanes);
    orphaned_in_warp_[warp] |= gone;
  }
  now_[warp] += kTick;
  if (now_[warp] >= kLastTime) restart_time();
}

void BlockScreen::sync_block() {
  const LaneVector<LaneMask> gone = load_lanes(touched_.data()) & load_lanes(exited_.data());
  if (__builtin_reduce_or(gone) != 0) orphan(floor_, __builtin_bit_cast(PerLane<LaneMask>, gone));
  advance_all();
}

void BlockScreen::advance_all() {
  floor_ = (__builtin_reduce_max(load_lanes(now_.data())) & kTimeField) + kTick;
  for (uint32_t warp = 0; warp < kMaxWarpsPerBlock; ++warp) now_[warp] = floor_ | (warp << kStampWarpShift);
  touched_ = exited_ = orphaned_in_warp_ = {};
  if (floor_ >= kLastTime) restart_time();
}

/// Only three times differ in effect: before the floor, before the warp's latest __syncwarp, and now.
void BlockScreen::restart_time() {
  const auto change = [&](Stamp stamp) {
    if (stamp == kUntouched || stamp == kOrphaned) return stamp;
    if (stamp < floor_) return kLongAgo;
    const bool current = warp_of(stamp) < warps_ && stamp >= now_[warp_of(stamp)];
    return (stamp & ~kTimeField) | (current ? 2 * kTick : kTick);
  };
  shared_.change_stamps(change);
  lines_.change_stamps(change);
  floor_ = kTick;
  for (Stamp& now : now_) now = (now & ~kTimeField) | (2 * kTick);
}

}  // namespace heddle::screen

#include "screen/cells.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace heddle::screen {
namespace {

constexpr LaneVector<Stamp> kLaneNumbers = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                                            16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31};

/// Vectors keep their size from block to block, so only what is in use is cleared.
template <class T>
void clear_range(std::vector<T>& values, uint64_t first, uint64_t end, uint64_t margin) {
  if (values.size() < end + (2 * margin)) values.resize(end + (2 * margin));
  std::fill(values.data() + margin + first, values.data() + margin + end, T{});
}

template <class T>
void repeat_each(std::vector<T>& values, uint64_t count, unsigned by, uint64_t margin) {
  clear_range(values, count, count << by, margin);
  T* cells = values.data() + margin;
  for (uint64_t cell = count << by; cell-- > 0;) cells[cell] = cells[cell >> by];
}

uint8_t form_of(const Visit& visit) { return visit.element_size | (visit.narrow ? Cells::kNarrow : 0); }

}  // namespace

void Cells::reset(uint64_t bytes) {
  bytes_ = (bytes + kLineBytes - 1) & ~(kLineBytes - 1);
  shift_ = kWordShift;
  uses_ = fresh_ = 0;
}

uint64_t Cells::extend(uint64_t bytes) {
  const uint64_t first = count();
  bytes_ += bytes;
  for (const unsigned use : EachLane{uses_}) clear_range(planes_[use], first, count(), kMargin);
  if ((uses_ & ~kWeakUses) != 0) clear_range(strong_forms_, first, count(), 0);
  return bytes_ - bytes;
}

void Cells::enable(unsigned use) {
  fresh_ |= use_bit(use);
  if ((uses_ & use_bit(use)) != 0) return;
  if (!is_weak(use) && (uses_ & ~kWeakUses) == 0) clear_range(strong_forms_, 0, count(), 0);
  clear_range(planes_[use], 0, count(), kMargin);
  uses_ |= use_bit(use);
}

void Cells::refine(unsigned shift) {
  for (const unsigned use : EachLane{uses_}) repeat_each(planes_[use], count(), shift_ - shift, kMargin);
  if ((uses_ & ~kWeakUses) != 0) repeat_each(strong_forms_, count(), shift_ - shift, 0);
  shift_ = shift;
}

/// Strong accesses of different sizes do not protect each other, so the earlier ones count as weak from here on.
void Cells::note_strong_form(const Visit& visit, uint64_t cell) {
  uint8_t& form = strong_forms_[cell];
  if ((form & ~kNarrow) != visit.element_size && form != 0) {
    for (const unsigned use : EachLane{uses_ & ~kWeakUses}) {
      const Stamp strong = std::exchange(plane(use)[cell], kUntouched);
      if (strong == kUntouched) continue;
      const Use weak_use = is_writing(use) ? kWrite : kRead;
      enable(weak_use);
      Stamp& weak = plane(weak_use)[cell];
      weak = strong < visit.now.floor ? std::max(weak, strong) : visit.now.merge(weak, strong);
    }
  }
  form = (form & kNarrow) | form_of(visit);
}

[[gnu::always_inline]] inline bool Cells::touch_cell(const Visit& visit, Stamp mine, uint64_t cell) {
  if (!is_weak(visit.use) && strong_forms_[cell] != form_of(visit)) {
    note_strong_form(visit, cell);
  }
  bool races = false;
  for (const unsigned use : EachLane{fresh_ & kClashes[visit.use]}) races |= !visit.now.follows(plane(use)[cell], mine);
  Stamp& stamp = plane(visit.use)[cell];
  stamp = visit.use == kWrite ? mine : visit.now.merge(stamp, mine);
  return races;
}

bool Cells::touch(const Visit& visit, unsigned lane, uint64_t offset) {
  prepare(visit, offset);
  bool races = false;
  for (uint64_t cell = offset >> shift_, end = (offset + visit.size) >> shift_; cell < end; ++cell) {
    races |= touch_cell(visit, visit.now.of(lane), cell);
  }
  return races;
}

/// For one cell to a lane, where only weak accesses can clash.
template <Use kUse>
LaneMask Cells::touch_each_cell(const Visit& visit, LaneMask lanes, const uint64_t* offsets) {
  static constexpr Stamp kNoPlane = kUntouched;
  const Now now = visit.now;
  const unsigned shift = shift_;
  const uint8_t form = form_of(visit);
  const uint8_t* forms = strong_forms_.data();
  Stamp* own = plane(kUse);
  // A plane that is not fresh is replaced by one cell, to keep branches out of the loop.
  const auto stamps_of = [&](Use use) {
    return (fresh_ & use_bit(use)) != 0 ? std::pair<const Stamp*, uint64_t>{plane(use), ~0ULL}
                                        : std::pair<const Stamp*, uint64_t>{&kNoPlane, 0};
  };
  const auto [reads, reads_mask] = stamps_of(kRead);
  const auto [writes, writes_mask] = stamps_of(kWrite);
  for (; lanes != 0; lanes &= lanes - 1) {
    const uint64_t cell = offsets[first_lane(lanes)] >> shift;
    const Stamp mine = now.of(first_lane(lanes)), earlier = own[cell];
    bool plain = now.supersedes(writes[cell & writes_mask], mine);
    if constexpr (is_writing(kUse)) plain &= now.supersedes(reads[cell & reads_mask], mine);
    if constexpr (!is_weak(kUse)) plain &= forms[cell] == form;
    if (!plain) break;
    own[cell] = kUse == kWrite ? mine : now.merge(earlier, mine);
  }
  return lanes;
}

LaneMask Cells::touch_each(const Visit& visit, LaneMask lanes, const uint64_t* offsets) {
  // Lanes are aligned alike, being aligned to their size in one region.
  prepare(visit, offsets[first_lane(lanes)]);
  LaneMask racing = 0;
  while (lanes != 0) {
    if (visit.size == 1U << shift_ && (fresh_ & kClashes[visit.use] & ~kWeakUses) == 0) {
      if (visit.use == kRead) lanes = touch_each_cell<kRead>(visit, lanes, offsets);
      if (visit.use == kWrite) lanes = touch_each_cell<kWrite>(visit, lanes, offsets);
      if (visit.use == kStrongWrite) lanes = touch_each_cell<kStrongWrite>(visit, lanes, offsets);
      if (lanes == 0) break;
    }
    const unsigned lane = first_lane(lanes);
    racing |= touch(visit, lane, offsets[lane]) ? lane_bit(lane) : 0;
    lanes &= lanes - 1;
  }
  return racing;
}

/// For one cell to a lane and weak accesses alone. Changes nothing and returns false unless it is the usual case.
[[gnu::always_inline]] inline bool Cells::supersede_vector(const Visit& visit, int64_t cell, LaneMask lanes) {
  const LaneVector<Stamp> mine = kLaneNumbers | visit.now.warp;
  Stamp* own = plane(visit.use) + cell;
  const LaneVector<Stamp> earlier = load_lanes(own);
  auto usual = visit.now.supersedes(earlier, mine);
  const Use other = visit.use == kRead ? kWrite : kRead;
  if ((fresh_ & use_bit(other)) != 0) usual &= visit.now.supersedes(load_lanes(plane(other) + cell), mine);
  if (lanes == kAllLanes) {
    if (__builtin_reduce_and(usual) >= 0) return false;
    std::memcpy(own, &mine, sizeof mine);
    return true;
  }
  const auto active = (LaneVector<Stamp>(static_cast<Stamp>(lanes)) << (31 - kLaneNumbers)) < 0;
  if (__builtin_reduce_or(active & ~usual) < 0) return false;
  const LaneVector<Stamp> result = active ? mine : earlier;
  std::memcpy(own, &result, sizeof result);
  return true;
}

[[gnu::always_inline]] inline bool Cells::touch_vector(const Visit& visit, int64_t cell, LaneVector<Stamp> lane_of_cell,
                                                       LaneMask lanes) {
  const auto active = ((LaneVector<Stamp>(static_cast<Stamp>(lanes)) >> lane_of_cell) & 1) != 0;
  const LaneVector<Stamp> mine = lane_of_cell | visit.now.warp;
  LaneVector<int32_t> races = 0;
  for (const unsigned use : EachLane{fresh_ & kClashes[visit.use]}) {
    races |= ~visit.now.follows(load_lanes(plane(use) + cell), mine);
  }
  Stamp* stamps = plane(visit.use) + cell;
  const LaneVector<Stamp> earlier = load_lanes(stamps);
  const LaneVector<Stamp> later = visit.use == kWrite ? mine : visit.now.merge(earlier, mine);
  const LaneVector<Stamp> result = active ? later : earlier;
  std::memcpy(stamps, &result, sizeof result);
  return __builtin_reduce_or(races & active) != 0;
}

LaneMask Cells::touch_run(const Visit& visit, LaneMask lanes, int64_t origin) {
  prepare(visit, origin);
  if (visit.size == 1U << shift_ && (fresh_ & ~kWeakUses) == 0 && supersede_vector(visit, origin >> shift_, lanes))
    return 0;
  return touch_any_run(visit, lanes, origin);
}

[[gnu::noinline]] LaneMask Cells::touch_any_run(const Visit& visit, LaneMask lanes, int64_t origin) {
  const uint32_t cells_per_lane = visit.size >> shift_;
  LaneMask racing = 0;
  if (!is_weak(visit.use) || !std::has_single_bit(cells_per_lane) || cells_per_lane > kWarpSize) {
    for (const unsigned lane : EachLane{lanes}) {
      racing |= touch(visit, lane, origin + (int64_t{lane} * visit.size)) ? lane_bit(lane) : 0;
    }
    return racing;
  }
  const unsigned spread = std::countr_zero(cells_per_lane), lanes_per_vector = kWarpSize >> spread;
  for (unsigned lane = 0; lane < kWarpSize; lane += lanes_per_vector) {
    const LaneMask part = lanes & (lanes_below(lanes_per_vector) << lane);
    const int64_t cell = (origin >> shift_) + (lane << spread);
    if (part != 0 &&
        touch_vector(visit, cell, (kLaneNumbers >> static_cast<Stamp>(spread)) + static_cast<Stamp>(lane), part))
      racing |= part;
  }
  return racing;
}

bool Cells::has_orphaned_write(uint64_t offset) const {
  for (const unsigned use : EachLane{uses_ & kWritingUses}) {
    const Stamp* stamps = planes_[use].data() + kMargin + (offset >> shift_);
    if (std::ranges::count(stamps, stamps + (kLineBytes >> shift_), kOrphaned) != 0) return true;
  }
  return false;
}

LineMask Cells::used(unsigned use, uint64_t offset) const {
  if ((uses_ & use_bit(use)) == 0) return 0;
  const Stamp* stamps = planes_[use].data() + kMargin + (offset >> shift_);
  LineMask mask = 0;
  for (unsigned cell = 0; cell < kLineBytes >> shift_; cell += kWarpSize) {
    mask |= LineMask{lanes_where(load_lanes(stamps + cell) != kUntouched)} << cell;
  }
  return mask;
}

}  // namespace heddle::screen

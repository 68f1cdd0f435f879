#include "screen/cells.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace heddle::screen {
namespace {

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

/// For when only weak accesses can clash. Stops at the first lane that needs more, and returns those that are left.
template <Use kUse, bool kOneCell>
LaneMask Cells::touch_plain_lanes(const Visit& visit, LaneMask lanes, const uint64_t* offsets) {
  const Now now = visit.now;
  const unsigned shift = shift_, cells = kOneCell ? 1 : visit.size >> shift;
  const uint8_t form = form_of(visit);
  const uint8_t* forms = strong_forms_.data();
  Stamp* own = plane(kUse);
  const Stamp* reads = is_writing(kUse) && (fresh_ & use_bit(kRead)) != 0 ? plane(kRead) : nullptr;
  const Stamp* writes = (fresh_ & use_bit(kWrite)) != 0 ? plane(kWrite) : nullptr;
  for (; lanes != 0; lanes &= lanes - 1) {
    const Stamp mine = now.of(first_lane(lanes));
    const auto follows = [&](Stamp earlier) { return now.supersedes(earlier, mine) || now.follows(earlier, mine); };
    for (uint64_t cell = offsets[first_lane(lanes)] >> shift, end = cell + cells; cell < end; ++cell) {
      if ((writes != nullptr && !follows(writes[cell])) || (reads != nullptr && !follows(reads[cell]))) return lanes;
      if (!is_weak(kUse) && forms[cell] != form) return lanes;
      if (kUse == kWrite) {
        own[cell] = mine;
      } else if (!now.covers_block(own[cell])) {
        own[cell] = own[cell] < now.floor ? mine : now.merge(own[cell], mine);
      }
    }
  }
  return 0;
}

template <Use kUse>
LaneMask Cells::touch_plain_lanes(const Visit& visit, LaneMask lanes, const uint64_t* offsets) {
  return visit.size == 1U << shift_ ? touch_plain_lanes<kUse, true>(visit, lanes, offsets)
                                    : touch_plain_lanes<kUse, false>(visit, lanes, offsets);
}

LaneMask Cells::touch_each(const Visit& visit, LaneMask lanes, const uint64_t* offsets) {
  // Lanes are aligned alike, being aligned to their size in one region.
  prepare(visit, offsets[first_lane(lanes)]);
  LaneMask racing = 0;
  while (lanes != 0) {
    if ((fresh_ & kClashes[visit.use] & ~kWeakUses) == 0) {
      if (visit.use == kRead) lanes = touch_plain_lanes<kRead>(visit, lanes, offsets);
      if (visit.use == kWrite) lanes = touch_plain_lanes<kWrite>(visit, lanes, offsets);
      if (visit.use == kStrongWrite) lanes = touch_plain_lanes<kStrongWrite>(visit, lanes, offsets);
      if (lanes == 0) break;
    }
    const unsigned lane = first_lane(lanes);
    racing |= touch(visit, lane, offsets[lane]) ? lane_bit(lane) : 0;
    lanes &= lanes - 1;
  }
  return racing;
}

[[gnu::always_inline]] inline bool Cells::touch_chunk(const Visit& visit, int64_t cell, Chunk lane_of_cell,
                                                      LaneMask lanes) {
  const Now now = visit.now;
  const Chunk active = cells_of(lanes, lane_of_cell), mine = lane_of_cell | now.warp;
  Chunk races = 0;
  for (const unsigned use : EachLane{fresh_ & kClashes[visit.use]})
    races |= ~now.follows(load_chunk(plane(use) + cell), mine);
  Stamp* stamps = plane(visit.use) + cell;
  const Chunk earlier = load_chunk(stamps), later = visit.use == kWrite ? mine : now.merge(earlier, mine);
  store_chunk(stamps, active ? later : earlier);
  return any_of(races & active);
}

LaneMask Cells::touch_run(const Visit& visit, LaneMask lanes, int64_t origin) {
  prepare(visit, origin);
  const uint32_t cells_per_lane = visit.size >> shift_;
  LaneMask racing = 0;
  if (!is_weak(visit.use) || !std::has_single_bit(cells_per_lane) || cells_per_lane > kChunkCells) {
    for (const unsigned lane : EachLane{lanes}) {
      racing |= touch(visit, lane, origin + (int64_t{lane} * visit.size)) ? lane_bit(lane) : 0;
    }
    return racing;
  }
  const int spread = std::countr_zero(cells_per_lane);
  while (lanes != 0) {
    const auto lane = static_cast<Stamp>(first_lane(lanes) & -(kChunkCells >> spread));
    const LaneMask part = lanes & (lanes_below(kChunkCells >> spread) << lane);
    if (touch_chunk(visit, (origin >> shift_) + (lane << spread), (kCellNumbers >> spread) + lane, part))
      racing |= part;
    lanes &= ~part;
  }
  return racing;
}

bool Cells::has_orphan(UseSet uses, uint64_t offset) const {
  for (const unsigned use : EachLane{uses_ & uses}) {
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

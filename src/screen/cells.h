// What the threads of one block have done to some memory: for each granule and each use, one stamp.
#pragma once

#include <array>
#include <vector>

#include "screen/stamp.h"
#include "screen/use.h"

namespace heddle::screen {

/// One warp's access, apart from its addresses.
struct Visit {
  Now now;
  Use use = kRead;
  uint8_t element_size = 4;
  bool narrow = false;  // strong, with a scope smaller than the device
  uint32_t size = 4;    // for each lane
};

/// A granule is a word until some access needs less. Each `touch` returns whether it may race with an earlier one.
class Cells {
 public:
  static constexpr uint8_t kNarrow = 0x80;

  /// Forgets everything.
  void reset(uint64_t bytes);
  /// Adds untouched memory and returns its offset.
  uint64_t extend(uint64_t bytes);

  bool touch(const Visit& visit, unsigned lane, uint64_t offset);
  /// Returns the lanes that may race.
  LaneMask touch_each(const Visit& visit, LaneMask lanes, const uint64_t* offsets);
  /// Lane n touches `origin + n * visit.size`. Returns at least the lanes that may race.
  LaneMask touch_run(const Visit& visit, LaneMask lanes, int64_t origin);

  /// No stamp is at or above the floor any more.
  void age() { fresh_ = 0; }

  template <class Change>
  void change_stamps(Change change) {
    for (const unsigned use : EachLane{uses_}) {
      Stamp* stamps = plane(use);
      for (uint64_t cell = 0, end = count(); cell < end; ++cell) stamps[cell] = change(stamps[cell]);
    }
  }

  unsigned shift() const { return shift_; }
  UseSet uses() const { return uses_; }
  /// The granules of the line at `offset` that have been used in this way.
  LineMask used(unsigned use, uint64_t offset) const;
  bool has_orphaned_write(uint64_t offset) const;  // in that line
  /// The element size of the strong accesses to a byte, with kNarrow if any was.
  uint8_t strong_form(uint64_t offset) const { return strong_forms_[offset >> shift_]; }

 private:
  /// A vector of stamps may hang over either end.
  static constexpr uint64_t kMargin = kWarpSize;

  uint64_t count() const { return bytes_ >> shift_; }
  Stamp* plane(unsigned use) { return planes_[use].data() + kMargin; }
  void prepare(const Visit& visit, uint64_t offset_bits) {
    if ((fresh_ & use_bit(visit.use)) == 0) enable(visit.use);
    const uint64_t bits = offset_bits | (is_weak(visit.use) ? visit.size : visit.element_size);
    if ((bits & ((1U << shift_) - 1)) != 0) refine(std::countr_zero(bits));
  }
  void enable(unsigned use);
  void refine(unsigned shift);
  void note_strong_form(const Visit& visit, uint64_t cell);
  bool touch_cell(const Visit& visit, Stamp mine, uint64_t cell);
  template <Use kUse>
  LaneMask touch_each_cell(const Visit& visit, LaneMask lanes, const uint64_t* offsets);
  bool supersede_vector(const Visit& visit, int64_t cell, LaneMask lanes);
  LaneMask touch_any_run(const Visit& visit, LaneMask lanes, int64_t origin);
  bool touch_vector(const Visit& visit, int64_t cell, LaneVector<Stamp> lane_of_cell, LaneMask lanes);

  std::array<std::vector<Stamp>, kUses> planes_;
  std::vector<uint8_t> strong_forms_;
  uint64_t bytes_ = 0;
  unsigned shift_ = kWordShift;
  UseSet uses_ = 0;   // the planes that are valid
  UseSet fresh_ = 0;  // those that may hold a stamp at or above the floor
};

}  // namespace heddle::screen

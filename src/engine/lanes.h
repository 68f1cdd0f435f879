// Sets of lanes, and values that have one element for each lane.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace heddle {

constexpr unsigned kWarpSize = 32;

using LaneMask = uint32_t;
constexpr LaneMask kAllLanes = ~LaneMask{0};

constexpr LaneMask lane_bit(unsigned lane) { return LaneMask{1} << lane; }
constexpr bool has_lane(LaneMask lanes, unsigned lane) { return ((lanes >> lane) & 1) != 0; }
constexpr unsigned first_lane(LaneMask lanes) { return std::countr_zero(lanes); }
constexpr unsigned last_lane(LaneMask lanes) { return kWarpSize - 1 - std::countl_zero(lanes); }
constexpr LaneMask lanes_below(unsigned count) { return count >= kWarpSize ? kAllLanes : lane_bit(count) - 1; }

/// `for (unsigned lane : EachLane{mask})`, in ascending order.
struct EachLane {
  LaneMask rest;

  constexpr EachLane begin() const { return *this; }
  static constexpr EachLane end() { return {0}; }
  constexpr unsigned operator*() const { return first_lane(rest); }
  constexpr void operator++() { rest &= rest - 1; }
  bool operator==(const EachLane&) const = default;
};

template <class T>
using PerLane = std::array<T, kWarpSize>;

template <class T>
using LaneVector [[gnu::aligned(alignof(T)), gnu::may_alias]] = T __attribute__((ext_vector_type(kWarpSize)));
using LaneFlags = bool __attribute__((ext_vector_type(kWarpSize)));

template <class T>
LaneVector<T> load_lanes(const T* values) {
  LaneVector<T> vector;
  __builtin_memcpy(&vector, values, sizeof vector);
  return vector;
}

/// The lanes in which a vector comparison holds.
template <class Comparison>
LaneMask lanes_where(Comparison comparison) {
  return __builtin_bit_cast(LaneMask, __builtin_convertvector(comparison, LaneFlags));
}

/// Copies the given lanes and leaves the others.
template <class T>
void assign_lanes(T* to, const T* from, LaneMask lanes) {
  LaneVector<T> merged = load_lanes(from);
  if (lanes != kAllLanes) {
    merged =
        __builtin_convertvector(__builtin_bit_cast(LaneFlags, lanes), LaneVector<T>) != 0 ? merged : load_lanes(to);
  }
  __builtin_memcpy(to, &merged, sizeof merged);
}

}  // namespace heddle

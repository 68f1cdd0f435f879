#include "jit/announcer.h"

#include <algorithm>

#include "engine/load_store.h"

namespace heddle::jit {
namespace {

/// Calls `visit(offset, bytes)` for each run of neighbouring lanes, until it returns false.
template <class Visit>
bool all_runs(LaneMask lanes, uint64_t origin, uint64_t size, Visit visit) {
  for (uint64_t rest = lanes; rest != 0;) {
    const unsigned first = std::countr_zero(rest);
    const unsigned count = std::countr_one(rest >> first);
    if (!visit(origin + (first * size), count * size)) return false;
    rest &= rest + (uint64_t{1} << first);
  }
  return true;
}

class Announcer {
 public:
  Announcer(const Site& site, const Warp& warp, const screen::Probe* probe, Definedness* definedness)
      : site_(site),
        warp_(warp),
        probe_(probe),
        definedness_(definedness),
        size_(site.instruction->memory.size()),
        writes_(site.instruction->op == Op::store) {}

  bool announce(const AffineLanes& lanes) const {
    const bool same = lanes.strides[0] == 0;
    unsigned bits = 0;
    while (bits < kLaneBits && lanes.strides[bits] == (same ? 0 : static_cast<int64_t>(size_ << bits))) ++bits;
    const std::span displacements(site_.displacements, site_.plan->end - site_.plan->first);
    if (bits < kMinRowBits) return scattered(lanes, displacements);
    for (unsigned first = 0; first < kWarpSize; first += 1U << bits) {
      const LaneMask row = lanes.active & (lanes_below(1U << bits) << first);
      const uint64_t offset = lanes.address(first);
      if (row == 0) continue;
      if (!(same ? broadcast(row, offset, displacements) : run(row, offset - (first * size_), displacements)))
        return false;
    }
    return true;
  }

 private:
  static constexpr unsigned kMinRowBits = 3;

  bool keep_definedness(uint64_t offset, uint64_t bytes) const {
    if (definedness_ == nullptr) return true;
    if (writes_) definedness_->define(offset, bytes);
    return writes_ || !definedness_->first_undefined(offset, bytes);
  }

  bool run(LaneMask lanes, uint64_t origin, std::span<const int64_t> displacements) const {
    return std::ranges::all_of(displacements, [&](int64_t displacement) {
      if (probe_ != nullptr) screen::touch_run(*probe_, warp_, lanes, static_cast<int64_t>(origin + displacement));
      return definedness_ == nullptr ||
             all_runs(lanes, origin + displacement, size_,
                      [&](uint64_t offset, uint64_t bytes) { return keep_definedness(offset, bytes); });
    });
  }

  bool broadcast(LaneMask lanes, uint64_t offset, std::span<const int64_t> displacements) const {
    for (size_t first = 0, end = 0; first < displacements.size(); first = end) {
      while (++end < displacements.size() &&
             displacements[end] - displacements[end - 1] == static_cast<int64_t>(size_)) {
      }
      const uint64_t bytes = (end - first) * size_;
      if (probe_ != nullptr) screen::touch_range(*probe_, warp_, lanes, offset + displacements[first], bytes);
      if (!keep_definedness(offset + displacements[first], bytes)) return false;
    }
    return true;
  }

  bool scattered(const AffineLanes& lanes, std::span<const int64_t> displacements) const {
    static constexpr PerLane<uint64_t> kLaneNumbers = affine_lanes(0, {1, 2, 4, 8, 16});
    LaneVector<uint64_t> steps = 0;
#pragma unroll
    for (uint64_t bit = 0; bit < kLaneBits; ++bit) {
      steps += -((load_lanes(kLaneNumbers.data()) >> bit) & 1) & static_cast<uint64_t>(lanes.strides[bit]);
    }
    for (const int64_t displacement : displacements) {
      alignas(64) const auto offsets = std::bit_cast<PerLane<uint64_t>>(steps + (lanes.base + displacement));
      if (probe_ != nullptr) screen::touch_each(*probe_, warp_, lanes.active, offsets.data());
      if (definedness_ != nullptr && writes_) {
        const bool contended = site_.session->worker->has_company && site_.region->space == Space::global;
        define_each(*definedness_, lanes.active, offsets.data(), size_, contended);
      }
      for (const unsigned lane : EachLane{definedness_ == nullptr || writes_ ? 0 : lanes.active}) {
        if (!keep_definedness(offsets[lane], size_)) return false;
      }
    }
    return true;
  }

  const Site& site_;
  const Warp& warp_;
  const screen::Probe* probe_;
  Definedness* definedness_;
  uint64_t size_;
  bool writes_;
};

}  // namespace

bool announce(const Site& site, const Warp& warp, const AffineLanes& lanes, const screen::Probe* probe,
              Definedness* definedness) {
  if (definedness != nullptr && definedness->all_defined()) definedness = nullptr;
  return (probe == nullptr && definedness == nullptr) || Announcer(site, warp, probe, definedness).announce(lanes);
}

}  // namespace heddle::jit

#pragma once

#include <cstdint>

namespace heddle {

/// An extent, or a position within one. Linear order has x varying fastest.
struct Dim3 {
  uint32_t x = 1, y = 1, z = 1;

  constexpr uint64_t count() const { return uint64_t{x} * y * z; }
  constexpr uint64_t index_of(Dim3 position) const {
    return position.x + (uint64_t{x} * (position.y + (uint64_t{y} * position.z)));
  }
  constexpr Dim3 position_of(uint64_t index) const {
    return {static_cast<uint32_t>(index % x), static_cast<uint32_t>(index / x % y),
            static_cast<uint32_t>(index / x / y)};
  }
  constexpr uint32_t operator[](unsigned axis) const { return axis == 0 ? x : axis == 1 ? y : z; }
  bool operator==(const Dim3&) const = default;
};

}  // namespace heddle

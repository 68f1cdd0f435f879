// Which texels a lookup blends, and with what weights, for a whole warp at once.
//
// The CUDA C++ Programming Guide says that weights have 8 fractional bits. How they are rounded, and how gradients
// choose a level, is as measured on an H100 by tests/programs/texture_survey.cu.
#pragma once

#include <boost/container/static_vector.hpp>

#include "engine/lanes.h"
#include "engine/texture.h"
#include "isa/texture/objects.h"

namespace heddle::texture {

using Ints = LaneVector<int32_t>;
using Words = LaneVector<uint32_t>;
using Floats = LaneVector<float>;

constexpr int32_t kWhole = 256;  // the sum of a lookup's weights

struct LookupForm {
  enum class Level : uint8_t { base, given, from_gradients };
  Geometry geometry;
  Level level = Level::base;
  bool integer_coordinates = false;
  bool gathers = false;  // the four texels around the point, unblended
  unsigned gathered_channel = 0;
  Type result = Type::f32;
};

/// Views of the instruction's inputs, which lie in the warp's registers.
struct Lookup {
  static constexpr unsigned kOffsetInput = kPlaceInputs, kLevelInput = kOffsetInput + 3;

  const LookupForm& form;
  const Warp& warp;
  const Instruction& instruction;

  Words layer() const { return input(kLayerInput); }
  /// Bits of integers, if the form says so.
  Floats coordinate(unsigned axis) const { return Floats(input(kCoordinateInput + axis)); }
  Words offset(unsigned axis) const { return input(kOffsetInput + axis); }
  Floats level() const {
    const Words given = input(kLevelInput);
    return form.integer_coordinates ? __builtin_convertvector(Ints(given), Floats) : Floats(given);
  }
  float gradient(unsigned along, unsigned axis, unsigned lane) const {
    return warp.read<float>(instruction.input(kLevelInput + (3 * along) + axis))[lane];
  }
  Words input(unsigned index) const { return load_lanes(warp.read<uint32_t>(instruction.input(index))); }
};

/// One texel for each lane.
struct Tap {
  PerLane<uint64_t> addresses;
  Floats weights;
  LaneMask inside;  // the others see the border
};

/// Two levels of two slices of four texels, at most.
using Footprint = boost::container::static_vector<Tap, 16>;

void find_footprint(const Texture& texture, const Lookup& lookup, LaneMask lanes, Footprint& footprint);

}  // namespace heddle::texture

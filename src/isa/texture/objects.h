// Operands of the form [object, {coordinates}], and the objects that they name.
#pragma once

#include <vector>

#include "engine/texture.h"
#include "engine/warp.h"
#include "isa/decoding.h"

namespace heddle::texture {

struct Geometry {
  unsigned coordinates = 1;  // besides the layer
  bool layered = false, cube = false;
};

Geometry take_geometry(Decoding& decoding);
Operand object_of(Decoding& decoding, const ptx::Operand& operand);
/// Exactly `count` of a list's elements; any padding is dropped.
std::vector<Operand> leading_inputs(Decoding& decoding, const ptx::Operand& list, size_t count, Type type);
/// The object, the layer, and three coordinates. Those that the geometry lacks are 0.
std::vector<Operand> place_inputs(Decoding& decoding, const ptx::Operand& operand, Geometry geometry, Type coordinate);
constexpr unsigned kLayerInput = 1, kCoordinateInput = 2, kPlaceInputs = 5;

/// The object that a lane names in input 0. Throws a Fault if there is none of this kind.
const Texture& find_object(const Warp& warp, const Instruction& instruction, unsigned lane, Texture::Kind kind);

/// Calls `visit(texture, lanes)` for each object that the lanes name.
template <class Visit>
void for_each_object(const Warp& warp, const Instruction& instruction, LaneMask lanes, Texture::Kind kind,
                     Visit visit) {
  const uint64_t* handles = warp.read<uint64_t>(instruction.input(0));
  while (lanes != 0) {
    const LaneMask same = lanes & lanes_where(load_lanes(handles) == handles[first_lane(lanes)]);
    visit(find_object(warp, instruction, first_lane(lanes), kind), same);
    lanes &= ~same;
  }
}

}  // namespace heddle::texture

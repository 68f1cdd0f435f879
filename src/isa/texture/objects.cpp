#include "isa/texture/objects.h"

#include <fmt/core.h>

#include "engine/fault.h"
#include "engine/worker.h"
#include "support/error.h"

namespace heddle::texture {

Geometry take_geometry(Decoding& decoding) {
  static constexpr auto kGeometries =
      std::to_array<Geometry>({{1}, {2}, {3}, {1, true}, {2, true}, {3, false, true}, {3, true, true}});
  const std::optional<unsigned> index = decoding.take_one_of({"1d", "2d", "3d", "a1d", "a2d", "cube", "acube"});
  if (!index) decoding.unsupported();
  return kGeometries[*index];
}

Operand object_of(Decoding& decoding, const ptx::Operand& operand) {
  if (operand.kind != ptx::Operand::Kind::address) throw Error("a texture or surface must stand in brackets");
  if (operand.items.size() > 2) throw Unsupported("separate samplers");
  return decoding.input(operand.items[0], Type::b64);
}

std::vector<Operand> leading_inputs(Decoding& decoding, const ptx::Operand& list, size_t count, Type type) {
  std::vector<Operand> inputs = decoding.inputs(list, type);
  if (inputs.size() < count) throw Error("too few coordinates");
  inputs.resize(count);
  return inputs;
}

std::vector<Operand> place_inputs(Decoding& decoding, const ptx::Operand& operand, Geometry geometry, Type coordinate) {
  const Operand zero = decoding.constant(0, Type::b32);
  std::vector<Operand> inputs{object_of(decoding, operand), zero, zero, zero, zero};
  if (operand.items.size() < 2) throw Error("too few coordinates");
  const ptx::Operand& list = operand.items[1];
  const size_t first = geometry.layered ? 1 : 0;
  const std::vector<Operand> given = leading_inputs(decoding, list, first + geometry.coordinates, coordinate);
  std::ranges::copy(std::span(given).subspan(first), inputs.begin() + kCoordinateInput);
  if (geometry.layered) inputs[kLayerInput] = decoding.input(list.items[0], Type::u32);
  return inputs;
}

const Texture& find_object(const Warp& warp, const Instruction& instruction, unsigned lane, Texture::Kind kind) {
  const Launch& launch = *warp.block->launch;
  const uint64_t handle = warp.value(instruction.input(0), lane);
  // Workers would contend for the address space's lock.
  SiteCache& cache = warp.block->worker->sites[instruction.site + 1];
  if (cache.first != handle || cache.allocation == nullptr) cache = {handle, 0, launch.memory->find(handle)};
  const Allocation* holder = cache.allocation;
  if (holder != nullptr && holder->address == handle && holder->size == sizeof(Texture)) {
    const auto& texture = *reinterpret_cast<const Texture*>(holder->bytes);
    if (holder->kind == Allocation::Kind::constant && texture.kind == kind) return texture;
  }
  Finding finding = make_finding(launch, Kind::memory_error, "invalid-texture-object",
                                 {site_of(warp, instruction.pc, lane_bit(lane), Role::use)});
  finding.facts = {{"object", kind == Texture::Kind::texture ? "texture" : "surface"},
                   {"handle", fmt::format("{:#x}", handle)}};
  throw Fault{Failure::illegal_address, std::move(finding)};
}

}  // namespace heddle::texture

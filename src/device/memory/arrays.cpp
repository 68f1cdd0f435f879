#include "device/memory/arrays.h"

#include <driver_types.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "device/machine.h"
#include "support/error.h"

namespace heddle::device {
namespace {

constexpr uint64_t kFaces = 6;

uint64_t limit(Machine& machine, cudaDeviceAttr attribute) {
  return device_attribute(machine, attribute, 0).value_or(0);
}

bool has_layers(const ArrayShape& shape) { return (shape.flags & (ArrayShape::kLayered | ArrayShape::kCubemap)) != 0; }

bool fits(Machine& machine, const ArrayShape& shape) {
  const auto within = [&](cudaDeviceAttr width, cudaDeviceAttr height, cudaDeviceAttr depth) {
    return shape.width <= limit(machine, width) && shape.height <= limit(machine, height) &&
           shape.depth <= limit(machine, depth);
  };
  if (has_layers(shape)) {
    return shape.depth != 0 && within(cudaDevAttrMaxTexture2DLayeredWidth, cudaDevAttrMaxTexture2DLayeredHeight,
                                      cudaDevAttrMaxTexture2DLayeredLayers);
  }
  if (shape.depth == 0)
    return shape.width <= limit(machine, cudaDevAttrMaxTexture2DWidth) &&
           shape.height <= limit(machine, cudaDevAttrMaxTexture2DHeight);
  return shape.height != 0 &&
         (within(cudaDevAttrMaxTexture3DWidth, cudaDevAttrMaxTexture3DHeight, cudaDevAttrMaxTexture3DDepth) ||
          within(cudaDevAttrMaxTexture3DWidthAlt, cudaDevAttrMaxTexture3DHeightAlt, cudaDevAttrMaxTexture3DDepthAlt));
}

void validate(Machine& machine, const ArrayShape& shape) {
  if (shape.flags >= 2 * ArrayShape::kGather) throw Unsupported("sparse, deferred and graphics arrays");
  require(shape.width != 0 && fits(machine, shape));
  if ((shape.flags & ArrayShape::kCubemap) != 0) {
    const bool layered = (shape.flags & ArrayShape::kLayered) != 0;
    require(shape.width == shape.height && (layered ? shape.depth % kFaces == 0 : shape.depth == kFaces));
  }
  if ((shape.flags & ArrayShape::kGather) != 0) require(shape.height != 0 && shape.depth == 0);
}

Image::Level level_of(const Array& array) {
  return {array.address, array.shape.width * array.shape.format.bytes(), array.size()};
}

}  // namespace

Dim3 Array::size() const {
  const auto extent = [](uint64_t texels) { return static_cast<uint32_t>(std::max<uint64_t>(texels, 1)); };
  return {extent(shape.width), extent(shape.height), extent(shape.depth)};
}

Image Array::image() const {
  const bool is_volume = shape.depth != 0 && !has_layers(shape);
  return {.format = shape.format,
          .dimensions = static_cast<uint8_t>(1 + (shape.height != 0 ? 1 : 0) + (is_volume ? 1 : 0)),
          .layered = has_layers(shape),
          .levels = {level_of(*this)}};
}

Pitched Array::locate(uint64_t x, uint64_t y, uint64_t z, Extent box) const {
  const Image::Level level = level_of(*this);
  const auto inside = [](uint64_t first, uint64_t count, uint64_t size) {
    return first <= size && count <= size - first;
  };
  require(inside(x, box.width, level.pitch) && inside(y, box.height, level.size.y) &&
          inside(z, box.depth, level.size.z));
  const uint64_t slice = level.pitch * level.size.y;
  return {address + x + (y * level.pitch) + (z * slice), level.pitch, slice};
}

Image MipmappedArray::image() const {
  Image image = levels.front()->image();
  image.mipmapped = true;
  image.level_count = levels.size();
  std::ranges::transform(levels, image.levels.begin(), [](const Array* level) { return level_of(*level); });
  return image;
}

Image image_in_memory(Machine& machine, uint64_t address, TexelFormat format, uint64_t width, uint64_t height,
                      uint64_t pitch) {
  require(address % limit(machine, cudaDevAttrTextureAlignment) == 0 && machine.memory.find(address) != nullptr);
  if (height == 0) {
    require(width <= limit(machine, cudaDevAttrMaxTexture1DLinearWidth));
  } else {
    require(width <= limit(machine, cudaDevAttrMaxTexture2DLinearWidth) &&
            height <= limit(machine, cudaDevAttrMaxTexture2DLinearHeight));
    require(pitch % limit(machine, cudaDevAttrTexturePitchAlignment) == 0 && pitch >= width * format.bytes() &&
            pitch <= limit(machine, cudaDevAttrMaxTexture2DLinearPitch));
  }
  require(width != 0);
  Image image = Array{{format, width, height}, address}.image();
  if (height != 0) image.levels[0].pitch = pitch;
  return image;
}

Array& Textures::allocate(unsigned device, const ArrayShape& shape) {
  Array array{shape};
  const Request request{.size = array.size().count() * shape.format.bytes(), .device = device, .name = "CUDA array"};
  array.address = machine_.memory.allocate(request).address;
  return arrays.add(std::make_shared<Array>(array));
}

void Textures::release(const Array& array) {
  const uint64_t address = array.address;
  arrays.remove(&array);
  free_memory(machine_, required(machine_.memory.find(address)));
}

Array& Textures::create_array(unsigned device, const ArrayShape& shape) {
  validate(machine_, shape);
  return allocate(device, shape);
}

MipmappedArray& Textures::create_mipmapped_array(unsigned device, const ArrayShape& shape, unsigned levels) {
  validate(machine_, shape);
  const uint64_t longest = std::max({shape.width, shape.height, has_layers(shape) ? 0 : shape.depth});
  const auto halve = [](uint64_t& texels) { texels = texels == 1 ? 1 : texels / 2; };
  MipmappedArray mipmap;
  ArrayShape level = shape;
  while (mipmap.levels.size() < std::clamp<unsigned>(levels, 1, std::bit_width(longest))) {
    mipmap.levels.emplace_back(&allocate(device, level))->is_level = true;
    halve(level.width);
    halve(level.height);
    if (!has_layers(level)) halve(level.depth);
  }
  return mipmapped_arrays.add(std::make_shared<MipmappedArray>(std::move(mipmap)));
}

void Textures::free_array(const void* handle) {
  require(!arrays[handle].is_level);
  release(arrays[handle]);
}

void Textures::free_mipmapped_array(const void* handle) {
  const std::vector<Array*> levels = mipmapped_arrays[handle].levels;
  mipmapped_arrays.remove(handle);
  for (const Array* level : levels) release(*level);
}

uint64_t Textures::add(unsigned device, const Texture& texture, std::any description) {
  const Buffer& holder = machine_.memory.allocate(
      {.size = sizeof texture, .kind = Allocation::Kind::constant, .device = device, .internal = true});
  std::memcpy(holder.bytes, &texture, sizeof texture);
  objects_.emplace(holder.address, Object{texture.kind, std::move(description)});
  return holder.address;
}

uint64_t Textures::create_texture(unsigned device, const Image& image, Sampler sampler, std::any description) {
  sampler.normalized_coordinates |= image.mipmapped;
  for (Sampler::Addressing& addressing : sampler.addressing) {
    // Only normalised coordinates can wrap or mirror.
    if (!sampler.normalized_coordinates && addressing != Sampler::Addressing::border)
      addressing = Sampler::Addressing::clamp;
  }
  return add(device, {Texture::Kind::texture, image, sampler}, std::move(description));
}

uint64_t Textures::create_surface(unsigned device, const Array& array, std::any description) {
  return add(device, {Texture::Kind::surface, array.image()}, std::move(description));
}

const std::any& Textures::description_of(uint64_t handle, Texture::Kind kind) const {
  const auto found = objects_.find(handle);
  require(found != objects_.end() && found->second.kind == kind);
  return found->second.description;
}

void Textures::destroy(uint64_t handle, Texture::Kind kind) {
  if (handle == 0) return;
  description_of(handle, kind);
  objects_.erase(handle);
  free_memory(machine_, required(machine_.memory.find(handle)));
}

}  // namespace heddle::device

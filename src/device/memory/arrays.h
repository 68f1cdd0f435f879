// CUDA arrays, and the texture and surface objects that kernels reach them through.
#pragma once

#include <any>
#include <map>
#include <memory>
#include <vector>

#include "device/handles.h"
#include "device/streams/work.h"
#include "engine/texture.h"

namespace heddle::device {

struct Machine;

struct ArrayShape {
  /// As in CUDA's runtime and driver.
  static constexpr unsigned kLayered = 1, kSurface = 2, kCubemap = 4, kGather = 8;

  TexelFormat format;
  uint64_t width = 0, height = 0, depth = 0;  // in texels; 0 for a dimension that it lacks
  unsigned flags = 0;
};

/// Its rows lie end to end in an allocation of its own, so copies and kernels are checked as on any other.
struct Array {
  ArrayShape shape;
  uint64_t address = 0;
  bool is_level = false;

  Dim3 size() const;
  Image image() const;
  /// The place of a box in it, with x in bytes. Refuses a box that sticks out.
  Pitched locate(uint64_t x, uint64_t y, uint64_t z, Extent box) const;
};

struct MipmappedArray {
  std::vector<Array*> levels;

  Image image() const;
};

/// A texture over the program's own memory. With a height of 0 it is linear, and `pitch` is unused.
Image image_in_memory(Machine& machine, uint64_t address, TexelFormat format, uint64_t width, uint64_t height,
                      uint64_t pitch);

class Textures {
 public:
  explicit Textures(Machine& machine) : machine_(machine) {}

  Array& create_array(unsigned device, const ArrayShape& shape);
  MipmappedArray& create_mipmapped_array(unsigned device, const ArrayShape& shape, unsigned levels);
  void free_array(const void* handle);
  void free_mipmapped_array(const void* handle);

  /// Both return the handle. `description` is whatever the entry point wants to hand back later.
  uint64_t create_texture(unsigned device, const Image& image, Sampler sampler, std::any description);
  uint64_t create_surface(unsigned device, const Array& array, std::any description);
  const std::any& description_of(uint64_t handle, Texture::Kind kind) const;
  void destroy(uint64_t handle, Texture::Kind kind);

  Handles<Array> arrays;
  Handles<MipmappedArray> mipmapped_arrays;

 private:
  struct Object {
    Texture::Kind kind;
    std::any description;
  };

  Array& allocate(unsigned device, const ArrayShape& shape);
  void release(const Array& array);
  uint64_t add(unsigned device, const Texture& texture, std::any description);

  Machine& machine_;
  std::map<uint64_t, Object> objects_;
};

/// The machine's, and under its lock.

}  // namespace heddle::device

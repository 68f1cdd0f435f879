// What a texture or surface object is. Its handle is the address of a constant allocation that holds one Texture, so a
// stale or made-up handle is found out like any other bad pointer.
#pragma once

#include <array>
#include <cstdint>

#include "support/dim3.h"

namespace heddle {

struct TexelFormat {
  enum class Kind : uint8_t { signed_integer, unsigned_integer, floating };
  Kind kind = Kind::floating;
  uint8_t channels = 1;       // 1, 2 or 4
  uint8_t channel_bytes = 4;  // 1, 2 or 4
  bool normalized = false;    // integers stand for numbers in [0, 1] or [-1, 1]

  unsigned bytes() const { return unsigned{channels} * channel_bytes; }
  bool holds_reals() const { return kind == Kind::floating || normalized; }
};

/// Rows of texels in ordinary device memory. A slice is a plane of a volume, a layer or a face of a cube.
struct Image {
  static constexpr unsigned kMostLevels = 18;
  struct Level {
    uint64_t address = 0, pitch = 0;
    Dim3 size;  // `z` counts slices
  };

  TexelFormat format;
  uint8_t dimensions = 1;  // of one layer
  bool layered = false;    // or a cube
  uint8_t level_count = 1;
  bool mipmapped = false;
  std::array<Level, kMostLevels> levels;
};

struct Sampler {
  /// Numbered as in CUDA.
  enum class Addressing : uint8_t { wrap, clamp, mirror, border };

  std::array<Addressing, 3> addressing{};
  bool filters = false, blends_levels = false;
  bool normalized_coordinates = false;
  bool srgb = false, seamless = false;
  std::array<float, 4> border{};
  float level_bias = 0, least_level = 0, greatest_level = 0;
};

struct Texture {
  enum class Kind : uint64_t { texture = 0x6572'7574'7865'74, surface = 0x6563'6166'7275'73 };  // their names, in ASCII
  Kind kind = Kind::texture;
  Image image;
  Sampler sampler;
};

}  // namespace heddle

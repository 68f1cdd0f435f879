// Between a channel's bits in memory and the word that a register holds for it.
#pragma once

#include <algorithm>
#include <cmath>

#include "engine/texture.h"
#include "isa/arithmetic/formats.h"

namespace heddle::texture {

/// Of an integer format.
inline uint32_t largest_channel(TexelFormat format) {
  return ~0U >> (32 - (8 * format.channel_bytes) + (format.kind == TexelFormat::Kind::signed_integer ? 1 : 0));
}

/// The way in for border colours and formatted stores. Values out of range saturate.
inline uint32_t pack_channel(TexelFormat format, uint32_t word) {
  if (format.channel_bytes == 4) return word;
  const float real = float_from_bits(word);
  if (format.kind == TexelFormat::Kind::floating)
    return narrow<Float16>(real, Rounding::zero) | ((word >> 16) & kHalfSign);
  const bool is_signed = format.kind == TexelFormat::Kind::signed_integer;
  const auto largest = static_cast<int32_t>(largest_channel(format));
  const uint32_t mask = (1U << (8 * format.channel_bytes)) - 1;
  if (!format.normalized)
    return is_signed ? std::clamp(static_cast<int32_t>(word), ~largest, largest) & mask : std::min(word, mask);
  const float scaled = std::copysign(saturate(is_signed ? std::abs(real) : real), real) * static_cast<float>(largest);
  return static_cast<int32_t>(std::copysign(std::ceil(std::abs(scaled) - 0.5F), scaled)) & mask;
}

}  // namespace heddle::texture

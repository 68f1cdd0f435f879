#include "isa/async/tensor_box.h"

#include <cstring>

#include "support/error.h"

namespace heddle {
namespace {

constexpr unsigned kChunk = 16;
constexpr uint16_t kFillNan = 0x7ff7;  // repeated, whatever the element's size

int64_t extent_of(const TensorMap& map, unsigned dimension) { return int64_t{map.extents[dimension] - 1} + 1; }

/// Each 128-byte line exchanges its chunks by the low bits of its own number.
uint64_t swizzled(uint64_t address, unsigned span) {
  return span == 0 ? address : address ^ ((address >> 3) & (span - kChunk));
}

uint32_t round_to_tf32(uint32_t bits) {
  constexpr uint32_t kDropped = 0x1fff, kExponent = 0x7f80'0000;
  if ((bits & kExponent) == kExponent) return (bits << 9) == 0 ? bits : 0x7fff'e000;
  return (bits + (kDropped / 2) + ((bits >> 13) & 1)) & ~kDropped;
}

}  // namespace

TensorBox::TensorBox(const TensorMap& map, const Coordinates& corner, uint64_t shared)
    : map_(map), corner_(corner), shared_(shared), chunks_(map.box[0] * map.element_size() / kChunk) {
  if (map.interleave != 0) throw Unsupported("a tensor map with an interleaved layout");
  for (unsigned dimension = 1; dimension <= map.last_dimension; ++dimension)
    chunks_ *= (map.box[dimension] + map.steps[dimension] - 1) / map.steps[dimension];
  start_row();
}

void TensorBox::start_row() {
  row_address_ = map_.address;
  row_bytes_ = extent_of(map_, 0) * map_.element_size();
  for (unsigned dimension = 1; dimension <= map_.last_dimension; ++dimension) {
    const int64_t index = corner_[dimension] + position_[dimension];
    if (index < 0 || index >= extent_of(map_, dimension)) row_bytes_ = 0;
    row_address_ += index * map_.strides[dimension - 1];
  }
}

TensorBox::Chunk TensorBox::next() {
  const int64_t at = (corner_[0] * map_.element_size()) + position_[0];
  const Chunk chunk{swizzled(shared_, map_.swizzle_bytes()), row_address_ + at,
                    at < 0 || at >= row_bytes_ ? 0 : static_cast<uint64_t>(row_bytes_ - at)};
  shared_ += kChunk;
  position_[0] += kChunk;
  if (position_[0] < map_.box[0] * map_.element_size()) return chunk;
  // A row that is narrower than the swizzle still takes up its whole width.
  if (map_.swizzle != 0) shared_ += map_.swizzle_bytes() - position_[0];
  position_[0] = 0;
  for (unsigned dimension = 1; dimension <= map_.last_dimension; ++dimension) {
    position_[dimension] += map_.steps[dimension];
    if (position_[dimension] < map_.box[dimension]) break;
    position_[dimension] = 0;
  }
  start_row();
  return chunk;
}

void TensorBox::finish_load(std::span<std::byte, 16> chunk, uint64_t length) const {
  for (uint64_t at = 0; map_.element >= TensorElement::tf32 && at < std::min<uint64_t>(length, kChunk); at += 4) {
    uint32_t bits = 0;
    std::memcpy(&bits, &chunk[at], sizeof bits);
    bits = round_to_tf32(bits);
    std::memcpy(&chunk[at], &bits, sizeof bits);
  }
  for (uint64_t at = length; map_.fills_with_nan != 0 && at < kChunk; at += sizeof kFillNan)
    std::memcpy(&chunk[at], &kFillNan, sizeof kFillNan);
}

}  // namespace heddle

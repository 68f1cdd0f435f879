#include "isa/async/tensor_map.h"

namespace heddle {
namespace {

using enum TensorElement;

// In the order of CUtensorMapDataType.
constexpr std::array kDriverElements = {u8, u16, u32, s32, u64, s64, f16, f32, f64, bf16, f32_ftz, tf32, tf32_ftz};
constexpr unsigned kLastInterleave = 2, kLastSwizzle = 3, kLastPromotion = 3;
constexpr uint32_t kLargestBox = 256, kLargestStep = 8;
constexpr uint64_t kLargestExtent = uint64_t{1} << 32, kStrideLimit = uint64_t{1} << 40;

}  // namespace

unsigned TensorMap::element_size() const {
  switch (element) {
    case u8: return 1;
    case u16:
    case f16:
    case bf16: return 2;
    case u64:
    case s64:
    case f64: return 8;
    default: return 4;
  }
}

bool TensorMap::is_valid() const {
  if (element > tf32_ftz || last_dimension >= kMostRank || interleave > kLastInterleave || swizzle > kLastSwizzle)
    return false;
  const unsigned alignment = interleave == 2 ? 32 : 16;
  for (unsigned dimension = 0; dimension <= last_dimension; ++dimension) {
    if (box[dimension] - 1 >= kLargestBox || steps[dimension] - 1 >= kLargestStep) return false;
    if (dimension != 0 && (strides[dimension - 1] % alignment != 0 || strides[dimension - 1] >= kStrideLimit))
      return false;
  }
  if (address % alignment != 0 || fills_with_nan > (element >= f16 ? 1 : 0)) return false;
  const unsigned row = box[0] * element_size();
  if (row % 16 != 0) return false;
  if (interleave != 0) return last_dimension >= 2 && (interleave != 2 || swizzle == 1);
  return swizzle == 0 || row <= swizzle_bytes();
}

std::optional<TensorMap> encode_tiled(const TiledTensor& tensor) {
  if (tensor.data_type >= kDriverElements.size() || tensor.rank - 1 >= TensorMap::kMostRank ||
      tensor.interleave > kLastInterleave || tensor.swizzle > kLastSwizzle || tensor.l2_promotion > kLastPromotion ||
      tensor.fill > 1 || tensor.extents == nullptr || tensor.box == nullptr || tensor.steps == nullptr ||
      (tensor.rank > 1 && tensor.strides == nullptr)) {
    return std::nullopt;
  }
  TensorMap map{.address = tensor.address,
                .element = kDriverElements[tensor.data_type],
                .interleave = static_cast<uint8_t>(tensor.interleave),
                .swizzle = static_cast<uint8_t>(tensor.swizzle),
                .fills_with_nan = static_cast<uint8_t>(tensor.fill),
                .last_dimension = tensor.rank - 1};
  for (unsigned dimension = 0; dimension < tensor.rank; ++dimension) {
    if (tensor.extents[dimension] - 1 >= kLargestExtent) return std::nullopt;
    map.extents[dimension] = static_cast<uint32_t>(tensor.extents[dimension]);
    map.box[dimension] = tensor.box[dimension];
    map.steps[dimension] = tensor.steps[dimension];
    if (dimension != 0) map.strides[dimension - 1] = tensor.strides[dimension - 1];
  }
  return map.is_valid() ? std::optional(map) : std::nullopt;
}

}  // namespace heddle

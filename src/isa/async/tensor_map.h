// heddle's contents of the opaque CUtensorMap, in tiled mode.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace heddle {

/// As `tensormap.replace` numbers them.
enum class TensorElement : uint8_t { u8, u16, u32, s32, u64, s64, f16, f32, f32_ftz, f64, bf16, tf32, tf32_ftz };

struct TensorMap {
  static constexpr unsigned kMostRank = 5;

  uint64_t address = 0;
  uint32_t unused = 0;  // CUTLASS and Triton clear a bit here, to work around a driver's fault
  // As in the driver API and in PTX.
  TensorElement element = TensorElement::u8;
  uint8_t interleave = 0, swizzle = 0, fills_with_nan = 0;
  std::array<uint64_t, kMostRank - 1> strides{};  // in bytes, from dimension 1
  std::array<uint32_t, kMostRank> extents{};      // 0 stands for 2^32
  std::array<uint32_t, kMostRank> box{}, steps{};
  uint32_t last_dimension = 0;  // the rank less one
  std::array<uint32_t, 4> padding{};

  unsigned element_size() const;
  unsigned swizzle_bytes() const { return swizzle == 0 ? 0 : 16U << swizzle; }
  /// Whether the hardware could work with it. A kernel can build a map from nothing, so there is no other mark.
  bool is_valid() const;
};
static_assert(sizeof(TensorMap) == 128);

/// The arguments of cuTensorMapEncodeTiled, with its enumerations as numbers.
struct TiledTensor {
  unsigned data_type = 0, rank = 0;
  uint64_t address = 0;
  const uint64_t *extents = nullptr, *strides = nullptr;
  const uint32_t *box = nullptr, *steps = nullptr;
  unsigned interleave = 0, swizzle = 0, l2_promotion = 0, fill = 0;
};

/// Nothing where the driver of an sm_90 device returns CUDA_ERROR_INVALID_VALUE.
std::optional<TensorMap> encode_tiled(const TiledTensor& tensor);

}  // namespace heddle

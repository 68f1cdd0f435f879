#include "isa/memory/ranked_addresses.h"

#include "isa/lanewise.h"

namespace heddle {
namespace {

constexpr uint32_t kOneRank = uint32_t{1} << kSharedRankShift;

constexpr uint32_t from_ranked(uint32_t address, uint32_t own) {
  return address / kOneRank == own ? address % kOneRank : address + kOneRank;
}

}  // namespace

Operand emit_to_ranked(Decoding& decoding, Operand address) {
  const auto inputs = {address, decoding.special(Special::cluster_ctarank)};
  const Operand ranked = decoding.temporary(address.width == Width::b64 ? Type::u64 : Type::u32);
  if (address.width == Width::b64) {
    lanewise(decoding, ranked, inputs, [](uint64_t a, uint32_t own) { return a + (uint64_t{own} * kOneRank); });
  } else {
    lanewise(decoding, ranked, inputs, [](uint32_t a, uint32_t own) { return a + (own * kOneRank); });
  }
  return ranked;
}

Operand emit_from_ranked(Decoding& decoding, Operand base, int64_t offset) {
  const auto inputs = {base, decoding.constant(offset, Type::u32), decoding.special(Special::cluster_ctarank)};
  const Operand address = decoding.temporary(Type::u32);
  if (base.width == Width::b64) {
    // A GPU ignores the upper half, so a generic pointer serves as a shared address, and ThunderKittens passes one.
    lanewise(decoding, address, inputs, [](uint64_t a, uint32_t by, uint32_t own) {
      const uint32_t low = static_cast<uint32_t>(a) + by;
      return (a & kWindowMask) == kSharedWindow ? low : from_ranked(low, own);
    });
  } else {
    lanewise(decoding, address, inputs, [](uint32_t a, uint32_t by, uint32_t own) { return from_ranked(a + by, own); });
  }
  return address;
}

void emit_ranked_cvta(Decoding& decoding, Operand result, Operand address, bool from_generic) {
  const auto inputs = {address, decoding.special(Special::cluster_ctarank)};
  if (from_generic) {
    lanewise(decoding, result, inputs, [](uint64_t a, uint32_t own) {
      const uint64_t shared = a - kSharedWindow;
      return shared < kOneRank ? shared + (uint64_t{own} * kOneRank) : shared - kOneRank;
    });
  } else {
    lanewise(decoding, result, inputs,
             [](uint64_t a, uint32_t own) { return kSharedWindow + from_ranked(static_cast<uint32_t>(a), own); });
  }
}

}  // namespace heddle

#include <gtest/gtest.h>

#include "engine/definedness.h"

namespace heddle {
namespace {

constexpr uint64_t kSize = 1 << 20, kPage = 4096;

TEST(Origins, FollowAValueAcrossTwoPages) {
  Definedness memory;
  memory.reset(kSize, true);
  memory.spoil(kPage - 2, 0b11001, {.index = 7, .computed = true});
  EXPECT_EQ(memory.undefined(kPage - 2, 8), 0b11001U);
  EXPECT_EQ(memory.origin(kPage - 2).index, 7U);
  EXPECT_EQ(memory.origin(kPage + 2).index, 7U);
  EXPECT_EQ(memory.first_computed(kPage - 1, 64), kPage + 1);
}

TEST(Origins, TheFirstComputedByteIsTheLowestOfAllPages) {
  Definedness memory, copy;
  memory.reset(kSize, true);
  copy.reset(kSize, true);
  for (const uint64_t page : {128, 65, 63})
    memory.spoil_bits((page * kPage) + 5, 0xff0f, {.index = 3, .computed = true});
  copy.copy(0, memory, 0, kSize);
  for (const Definedness* it : {&memory, &copy}) {
    EXPECT_EQ(it->first_computed(0, kSize), (63 * kPage) + 5);
    EXPECT_EQ(it->first_computed(64 * kPage, kSize - (64 * kPage)), (65 * kPage) + 5);
    EXPECT_EQ(it->undefined_bits((128 * kPage) + 5, 4), 0xff0fU);
  }
}

}  // namespace
}  // namespace heddle

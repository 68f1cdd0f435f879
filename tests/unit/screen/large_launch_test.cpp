// Launches large enough for several workers, and for the sweep to be shared out.
#include "testing/kernel_test.h"

namespace heddle::testing {
namespace {

constexpr uint32_t kManyBlocks = 2048;
constexpr uint64_t kStride = 4096;

/// Each block's one thread writes the first word of its own page. The last block then does `extra`.
LaunchResult write_pages(TestDevice& device, const std::string& extra) {
  device.settings.jobs = 4;
  const uint64_t out = device.allocate(kManyBlocks * kStride);
  const std::string body =
      "mad.wide.u32 %d0, %b, 4096, %out; st.global.u32 [%d0], %b; setp.ne.u32 %p0, %b, 2047; @%p0 exit;";
  return device.launch(kernel_with(body + extra), {.grid = {kManyBlocks}}, {out, 0});
}

TEST(LargeLaunch, HasAnExactFootprint) {
  TestDevice device;
  const std::vector<ByteRange> writes = write_pages(device, "").footprint.at(0).writes;
  EXPECT_THAT(device.causes(), IsEmpty());
  ASSERT_EQ(writes.size(), kManyBlocks);
  for (uint64_t block = 0; block < kManyBlocks; ++block) {
    ASSERT_EQ(std::pair(writes[block].first, writes[block].end), std::pair(block * kStride, (block * kStride) + 4));
  }
}

TEST(LargeLaunch, ShowsOneRaceBetweenDistantBlocks) {
  TestDevice device;
  write_pages(device, "ld.global.u32 %r0, [%out+4096]; st.global.u32 [%d0+4], %r0;");
  EXPECT_THAT(device.causes(), ElementsAre("unordered-blocks"));
}

}  // namespace
}  // namespace heddle::testing

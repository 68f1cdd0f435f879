#include "testing/kernel_test.h"

namespace heddle::testing {
namespace {

/// `in` is a second mapping of `out`.
class Aliases : public ::testing::Test {
 protected:
  std::vector<std::string> run(const std::string& body, uint32_t blocks, uint32_t threads) {
    TestDevice device;
    const uint64_t first = device.allocate(kGranuleBytes);
    const uint64_t second = (device.allocate(2 * kGranuleBytes) + kGranuleBytes - 1) / kGranuleBytes * kGranuleBytes;
    device.memory.aliases[second] = {device.memory.find(first), 0};
    device.launch(kernel_with("setp.eq.u32 %p0, %t, 0;" + body), {{blocks}, {threads}}, {first, second});
    result = device.download(first)[1];
    return device.causes();
  }

  uint32_t result = 0;
};

const std::string kWrite = "@%p0 st.global.u32 [%out], 7;";
const std::string kUse = "ld.global.u32 %r0, [%in]; @%p0 st.global.u32 [%out + 4], %r0;";

TEST_F(Aliases, EvenOneThreadNeedsTheFence) {
  EXPECT_THAT(run(kWrite + kUse, 1, 1), ElementsAre("missing-alias-fence"));
  EXPECT_THAT(run(kWrite + "fence.proxy.alias;" + kUse, 1, 1), IsEmpty());
  EXPECT_EQ(result, 7);
}

TEST_F(Aliases, TheFenceMustLieOnThePath) {
  EXPECT_THAT(run(kWrite + "@%p0 fence.proxy.alias; bar.sync 0;" + kUse, 1, 64), IsEmpty());
  EXPECT_THAT(run(kWrite + "bar.sync 0; fence.proxy.alias;" + kUse, 1, 64), IsEmpty());
  EXPECT_THAT(run("fence.proxy.alias;" + kWrite + "bar.sync 0;" + kUse, 1, 64), ElementsAre("missing-alias-fence"));
}

TEST_F(Aliases, AtomicsThroughTwoMappingsRace) {
  const std::string add = "setp.eq.u32 %p1, %b, 0; selp.b64 %d0, %out, %in, %p1; red.global.add.u32 [%d0], 1;";
  EXPECT_THAT(run(add, 2, 1), ElementsAre("unordered-mappings"));
  EXPECT_THAT(run("red.global.add.u32 [%in + 4], 1;", 2, 1), IsEmpty());
  EXPECT_EQ(result, 2);
}

}  // namespace
}  // namespace heddle::testing

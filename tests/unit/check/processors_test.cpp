#include <set>

#include "check/schedules/schedules.h"
#include "testing/kernel_test.h"

namespace heddle::testing {
namespace {

constexpr uint32_t kGridSize = 512, kBlockSize = 64;

/// Each thread leaves %r0 in its word of `in`. Returns those words, which every way of running must agree on.
std::vector<uint32_t> results_of(const std::string& body) {
  const std::string ptx = kernel_with("mad.lo.u32 %r31, %b, 64, %t;\n" + body +
                                      "mad.wide.u32 %d0, %r31, 4, %in; st.global.u32 [%d0], %r0;");
  std::set<std::vector<uint32_t>> all;
  for (const auto& [jobs, jit] :
       {std::pair(1U, JitUse::never), std::pair(2U, JitUse::always), std::pair(5U, JitUse::never),
        std::pair(1U, JitUse::always), std::pair(16U, JitUse::hot)}) {
    TestDevice device;
    device.settings.jobs = jobs;
    device.settings.jit = jit;
    const uint64_t results = device.allocate(uint64_t{4} * kGridSize * kBlockSize);
    Launch launch = device.prepare(ptx, {{kGridSize}, {kBlockSize}}, {device.allocate(1 << 16), results});
    EXPECT_GT(schedule_for(launch, device.settings, 0).processors, 1U);
    device.launch(std::move(launch));
    EXPECT_THAT(device.causes(), IsEmpty());
    all.insert(device.download(results));
  }
  EXPECT_EQ(all.size(), 1U);
  return *all.begin();
}

/// Some blocks take longer than others.
const std::string kUneven =
    "mul.lo.u32 %r1, %b, 37; and.b32 %r1, %r1, 63; mov.u32 %r2, 0;"
    "WORK: mad.lo.u32 %r2, %r2, 3, %t; sub.s32 %r1, %r1, 1; setp.ge.s32 %p0, %r1, 0; @%p0 bra WORK;\n";

TEST(Processors, HandOutTicketsInOneOrder) {
  const std::vector<uint32_t> tickets = results_of(
      kUneven + "setp.eq.u32 %p0, %r2, 77; @%p0 red.global.add.u32 [%out+4], 1; atom.global.add.u32 %r0, [%out], 1;");
  EXPECT_EQ(std::set(tickets.begin(), tickets.end()).size(), kGridSize * kBlockSize);
  EXPECT_FALSE(std::ranges::is_sorted(tickets));
}

TEST(Processors, AgreeOnWhoWinsEachSwap) {
  results_of(
      kUneven +
      "and.b32 %r2, %r2, 1020; cvt.u64.u32 %d1, %r2; add.u64 %d1, %d1, %out; ld.relaxed.gpu.global.u32 %r0, [%d1];"
      "RETRY: mov.u32 %r3, %r0; mad.lo.u32 %r4, %r3, 5, %r31; atom.global.cas.b32 %r0, [%d1], %r3, %r4;"
      "setp.ne.u32 %p0, %r0, %r3; @%p0 bra RETRY;");
}

TEST(Processors, AgreeOnTheRootsOfAUnionFind) {
  // A word holds its parent's offset, or 0 at a root. The walk to a root shares its first instruction with the retry.
  const std::string body =
      "mul.lo.u32 %r1, %r31, 2654435761; shr.u32 %r1, %r1, 18; or.b32 %r1, %r1, 3; add.u32 %r1, %r1, 1;"
      "WALK: mov.u32 %r0, %r1; cvt.u64.u32 %d1, %r0; add.u64 %d1, %d1, %out; ld.relaxed.gpu.global.u32 %r1, [%d1];"
      "setp.ne.u32 %p0, %r1, 0; @%p0 bra WALK;"
      "shr.u32 %r2, %r0, 3; shl.b32 %r2, %r2, 2; setp.eq.u32 %p0, %r2, 0; @%p0 bra DONE;"
      "atom.global.cas.b32 %r3, [%d1], 0, %r2; mov.u32 %r1, %r0; setp.ne.u32 %p0, %r3, 0; @%p0 bra WALK;\nDONE:";
  EXPECT_GT(std::ranges::max(results_of(body)), 4U);
  const Launch launch = TestDevice().prepare(kernel_with(body), {{1}, {1}});
  ASSERT_EQ(launch.kernel->loops.size(), 2U);
  EXPECT_EQ(launch.kernel->loops[1].parent, 0U);
}

TEST(Processors, OrderNeighbouringWordsOfEverySize) {
  results_of(kUneven +
             "and.b32 %r2, %r2, 4088; cvt.u64.u32 %d1, %r2; add.u64 %d1, %d1, %out; cvt.u64.u32 %d2, %r31;"
             "atom.global.exch.b64 %d3, [%d1], %d2; cvt.u32.u64 %r3, %d3; atom.global.max.u32 %r4, [%d1+8192], %r3;"
             "st.relaxed.gpu.global.u32 [%d1+16384], %r4; ld.relaxed.gpu.global.u32 %r5, [%d1+16384];"
             "add.u32 %r0, %r4, %r5;");
}

TEST(Processors, LeaveAContendedLockToOneWorker) {
  const std::vector<uint32_t> counts =
      results_of(kUneven +
                 "mov.u32 %r0, 0; setp.ne.u32 %p1, %t, 0; @%p1 bra DONE;"
                 "LOCK: atom.acquire.gpu.global.cas.b32 %r3, [%out], 0, 1; setp.ne.u32 %p0, %r3, 0; @%p0 bra LOCK;"
                 "ld.global.u32 %r0, [%out+256]; add.u32 %r0, %r0, 1; st.global.u32 [%out+256], %r0; st.global.u32 "
                 "[%out+260], %r2;"
                 "st.release.gpu.global.u32 [%out], 0;\nDONE:");
  EXPECT_EQ(std::ranges::max(counts), kGridSize);
}

}  // namespace
}  // namespace heddle::testing

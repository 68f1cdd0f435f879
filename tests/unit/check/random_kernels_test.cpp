#include <fmt/core.h>

#include <random>

#include "check/schedules/schedules.h"
#include "engine/grid.h"
#include "reference_detector.h"
#include "testing/kernel_test.h"

namespace heddle::testing {
namespace {

constexpr uint32_t kBlocks = 2, kThreads = 34;

/// Straight-line kernels in which few threads touch few words, so that about half have a race.
class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {}

  /// The first `idle` blocks do nothing.
  std::string kernel(unsigned idle = 0) {
    std::string body = fmt::format("sub.s32 %b, %b, {}; setp.lt.s32 %p0, %b, 0; @%p0 ret;", idle);
    body += fmt::format(
        "mad.lo.u32 %r31, %b, {}, %t; mad.wide.u32 %d15, %r31, 4, %in; mov.u64 %d14, tile; mov.u32 %r0, 0;\n",
        kThreads);
    body += "mad.wide.u32 %d0, %t, 4, %d14; st.shared.u32 [%d0], 0; bar.sync 0;\n";
    for (unsigned steps = 2 + below(5); steps != 0; --steps) body += step() + "\n";
    return kernel_with(body, ".shared .align 8 .b8 tile[136];");
  }

 private:
  unsigned below(unsigned limit) { return random_() % limit; }
  const char* one_of(std::initializer_list<const char*> choices) { return choices.begin()[below(choices.size())]; }
  std::string thread() { return fmt::format("setp.eq.u32 %p0, %r31, {}; @%p0 ", one_of({"0", "1", "33", "34", "67"})); }

  /// Every load is used at once, by a store that cannot race.
  std::string access(const std::string& guard) {
    const bool shared = below(3) == 0;
    const char* space = shared ? "shared" : "global";
    const unsigned size = below(6) == 0 ? 2 : 4;
    const bool each = guard.empty();
    const std::string address =
        each ? fmt::format("xor.b32 %r1, {}, {}; mad.wide.u32 %d0, %r1, 4, {};",
                           shared || below(4) == 0 ? "%t" : "%r31", below(2), shared ? "%d14" : "%out")
             : fmt::format("add.u64 %d0, {}, {};", shared ? "%d14" : "%out", below(8 / size) * size);
    const char* strength = one_of({"", "", "", ".relaxed.gpu"});
    const std::string use = " st.global.u32 [%d15], %r0;";
    switch (below(5)) {
      case 0:
        return fmt::format("{} {}atom.{}.{}.add.u32 %r0, [{}], 1;{}", address, guard, one_of({"gpu", "gpu", "cta"}),
                           space,
                           size == 4 ? "%d0"
                           : shared  ? "%d14"
                                     : "%out",
                           use);
      case 1:
      case 2: return fmt::format("{} {}st{}.{}.u{} [%d0], {};", address, guard, strength, space, 8 * size, below(3));
      default: return fmt::format("{} {}ld{}.{}.u{} %r0, [%d0];{}", address, guard, strength, space, 8 * size, use);
    }
  }

  std::string fence() { return fmt::format("fence.acq_rel.{};", one_of({"gpu", "gpu", "cta"})); }

  /// One access, a signal and its receipt, then another access; any part may be too weak.
  std::string message() {
    const std::string sender = thread();
    const std::string receiver = thread();
    const std::string send = below(2) == 0 ? fence() + sender + "red.global.add.u32 [%out+512], 1;"
                                           : sender + fmt::format("st.{}.gpu.global.u32 [%out+512], 1;",
                                                                  one_of({"release", "release", "relaxed"}));
    const std::string receive =
        receiver +
        fmt::format("ld.{}.gpu.global.u32 %r0, [%out+512]; st.global.u32 [%d15], %r0;", one_of({"acquire", "relaxed"}));
    return access(sender) + "\n" + send + "\n" + receive + (below(2) == 0 ? fence() : "") + "\n" + access(receiver);
  }

  std::string step() {
    switch (below(12)) {
      case 0:
      case 1:
      case 2: return "bar.sync 0;";
      case 3: return one_of({"bar.warp.sync -1;", "setp.lt.u32 %p0, %t, 2; @%p0 bar.warp.sync 3;"});
      case 4: return thread() + "ret;";
      case 5:
      case 6: return message();
      case 7: return access("");
      default: return access(thread());
    }
  }

  std::mt19937 random_;
};

std::set<std::pair<uint32_t, uint32_t>> reference_races(const std::string& ptx) {
  struct OutsideSink : ReferenceDetector {
    void after_access(const Access& access) override {
      if (access.region.size != kBlocks * kThreads * 4) ReferenceDetector::after_access(access);
    }
  } reference;
  TestDevice device(Mode::run);
  const Launch launch =
      device.prepare(ptx, {{kBlocks}, {kThreads}}, {device.allocate(1024), device.allocate(kBlocks * kThreads * 4)});
  Grid grid(launch, schedule_for(launch, device.settings, 0), {}, 1);
  grid.workers().front().observers.push_back(&reference);
  grid.run();
  return reference.races();
}

unsigned kernels_to_try() {
  const char* wanted = std::getenv("HEDDLE_TEST_KERNELS");
  return wanted == nullptr ? 300 : std::atoi(wanted);
}

// The detector explains the races of a launch's first blocks at once, and those of others by tracing or by a sample.
TEST(RandomKernels, HaveTheSameCausesBehindIdleBlocks) {
  const auto causes = [](unsigned seed, unsigned idle) {
    TestDevice device;
    device.settings.schedules = 0;
    device.launch(Generator(seed).kernel(idle), {{idle + kBlocks}, {kThreads}},
                  {device.allocate(1024), device.allocate(kBlocks * kThreads * 4)});
    std::set<std::tuple<std::pair<uint32_t, uint32_t>, std::string_view, Severity>> all;
    for (const Finding& it : device.findings)
      all.emplace(std::minmax(it.sites[0].ptx_line, it.sites[1].ptx_line), it.cause.name(), it.severity);
    return all;
  };
  for (unsigned seed = 0; seed < kernels_to_try(); ++seed) {
    for (const unsigned idle : {20, 40})
      ASSERT_EQ(causes(seed, 0), causes(seed, idle)) << "seed " << seed << "\n" << Generator(seed).kernel();
  }
}

TEST(RandomKernels, AgreeWithTheReferenceDetector) {
  const unsigned kernels = kernels_to_try();
  unsigned racy = 0;
  for (unsigned seed = 0; seed < kernels; ++seed) {
    const std::string ptx = Generator(seed).kernel();
    TestDevice device;
    device.settings.schedules = 0;
    device.launch(ptx, {{kBlocks}, {kThreads}}, {device.allocate(1024), device.allocate(kBlocks * kThreads * 4)});
    const auto expected = reference_races(ptx);
    racy += expected.empty() ? 0 : 1;
    ASSERT_EQ(device.findings.empty(), expected.empty())
        << "seed " << seed << ": " << ::testing::PrintToString(expected) << ::testing::PrintToString(device.causes())
        << "\n"
        << ptx;
    for (const Finding& finding : device.findings) {
      const std::pair<uint32_t, uint32_t> lines = std::minmax(finding.sites[0].ptx_line, finding.sites[1].ptx_line);
      ASSERT_THAT(expected, ::testing::Contains(lines)) << "seed " << seed << ": " << finding.cause.name() << "\n"
                                                        << ptx;
    }
  }
  EXPECT_GT(racy, kernels / 5);
  EXPECT_LT(racy, kernels * 4 / 5);
}

}  // namespace
}  // namespace heddle::testing

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "check/races/race_detector.h"
#include "check/schedules/schedules.h"
#include "engine/grid.h"
#include "testing/kernel_test.h"

namespace heddle::testing {
namespace {

constexpr uint32_t kCopyingThreads = 64;

/// Straight-line kernels that move data through `tile` in every way, mostly with the right waits.
class PipelineGenerator {
 public:
  explicit PipelineGenerator(unsigned seed) : random_(seed) {}

  std::string kernel() {
    std::string body = "setp.eq.u32 %p7, %t, 0; @%p7 mbarrier.init.shared.b64 [bar], 1; bar.sync 0;\n";
    for (unsigned steps = 2 + below(4); steps != 0; --steps) body += access() + "\n" + synchronization() + "\n";
    return kernel_with(body, ".shared .align 8 .b64 bar; .shared .align 128 .b8 tile[1024];");
  }

 private:
  unsigned below(unsigned limit) { return random_() % limit; }
  const char* one_of(std::initializer_list<const char*> choices) { return choices.begin()[below(choices.size())]; }
  std::string mostly(const std::string& text) { return below(5) == 0 ? "" : text; }

  std::string bulk_load(const std::string& place) {
    const std::string copy = fmt::format(
        "@%p1 mbarrier.arrive.expect_tx.shared.b64 _, [bar], 128;"
        "@%p1 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes {}, [%in], 128, [bar];",
        place);
    const unsigned phase = phases_++;
    return copy + fmt::format("\n{0} W{1}: mbarrier.try_wait.parity.shared.b64 %p6, [bar], {2}; @!%p6 bra W{1}; E{1}:",
                              below(3) == 0 ? fmt::format("@!%p1 bra E{};", phase) : "", phase, phase % 2);
  }

  std::string access() {
    const unsigned size = 4 << below(3);
    const std::string start = fmt::format(
        "xor.b32 %r1, %t, {}; mov.u32 %r2, tile; mad.lo.u32 %r2, %r1, {}, %r2; setp.lt.u32 %p0, %t, {}; setp.eq.u32 "
        "%p1, %t, {};",
        one_of({"0", "0", "0", "1", "32"}), size, one_of({"64", "64", "32", "1"}), one_of({"0", "1", "32"}));
    const std::string place = fmt::format("[tile + {}]", 64 * below(6));
    switch (below(6)) {
      case 0: return start + fmt::format("@%p0 st.shared.u32 [%r2], {};", below(9));
      case 1:
        return start + fmt::format("@%p0 cp.async.ca.shared.global [%r2], [%in], {};", size) +
               mostly("cp.async.wait_all;");
      case 2: return start + bulk_load(place);
      case 3:
        return start + fmt::format("@%p1 cp.async.bulk.global.shared::cta.bulk_group [%out], {}, 128;", place) +
               mostly("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;");
      case 4: return start + fmt::format("@%p0 ld.shared.u32 %r0, {};", below(9) == 0 ? "[bar]" : place);
      default: return start + "@%p0 ld.shared.u32 %r0, [%r2];";
    }
  }

  std::string synchronization() {
    return mostly("fence.proxy.async;") + one_of({"bar.sync 0;", "bar.sync 0;", "bar.warp.sync -1;", ""});
  }

  std::mt19937 random_;
  unsigned phases_ = 0;
};

TEST(ShapeScreen, MissesNothingThatTheExactDetectorFinds) {
  constexpr unsigned kKernels = 1500;
  unsigned quiet = 0, doubts = 0;
  for (unsigned seed = 0; seed < kKernels; ++seed) {
    const std::string ptx = PipelineGenerator(seed).kernel();
    TestDevice device(Mode::run);
    const Launch launch = device.prepare(ptx, {{1}, {kCopyingThreads}}, {device.allocate(1024), device.allocate(1024)});
    Diagnosis diagnosis;
    for (const Instruction& instruction : launch.kernel->code) diagnosis.used.insert(instruction.pc);
    const Suspects none;
    RaceDetector screened(launch, none, diagnosis, false);
    const Suspects& doubted = screened.screen_shared_memory();
    const auto run = [&](RaceDetector& detector) {
      Grid grid(launch, schedule_for(launch, device.settings, 0), {}, 1);
      grid.workers().front().observers.push_back(&detector);
      grid.run();
      std::set<std::pair<Severity, std::string>> causes;
      for (const Finding& finding : detector.take_findings()) causes.emplace(finding.severity, finding.cause.text());
      return causes;
    };
    auto found = run(screened);
    if (!doubted.empty()) {
      RaceDetector second(launch, doubted, diagnosis, false);
      second.screen_shared_memory();
      found = run(second);
    }
    RaceDetector exact(launch, none, diagnosis, false);
    const auto expected = run(exact);
    ASSERT_THAT(found, ::testing::IsSupersetOf(expected)) << "seed " << seed << "\n" << ptx;
    if (expected.empty()) ASSERT_THAT(found, IsEmpty()) << "seed " << seed << "\n" << ptx;
    ++(doubted.empty() ? quiet : doubts);
  }
  EXPECT_GT(quiet, kKernels / 4);
  EXPECT_GT(doubts, kKernels / 4);
}

}  // namespace
}  // namespace heddle::testing

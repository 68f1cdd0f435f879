// `check` samples the executions that `explore` lists. On small programs it should miss next to nothing.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <random>

#include "litmus.h"
#include "testing/test_device.h"

namespace heddle::explore::test {
namespace {

constexpr unsigned kWords = 8;

/// Two or three threads that store, swap, wait and take locks on a few words, and trap on some of what they read.
class Program {
 public:
  explicit Program(unsigned seed) : random_(seed) {
    const unsigned count = 2 + below(2);
    blocks = below(2) == 0 ? count : 1;
    const unsigned spacing = blocks > 1 || below(2) == 0 ? 1 : 32;
    threads = blocks > 1 ? 1 : ((count - 1) * spacing) + 1;
    ptx = R"(.version 8.0
.target sm_90
.address_size 64
.visible .entry k(.param .u64 k_out) {
.reg .b32 %r, %who, %b; .reg .b64 %out; .reg .pred %p;
ld.param.u64 %out, [k_out]; mov.u32 %who, %tid.x; mov.u32 %b, %ctaid.x; add.u32 %who, %who, %b;
)";
    for (unsigned thread = 0; thread < count; ++thread)
      ptx += fmt::format("setp.eq.u32 %p, %who, {}; @%p bra T{};\n", thread * spacing, thread);
    for (unsigned thread = 0; thread < count; ++thread) {
      ptx += fmt::format("ret;\nT{}:\n", thread);
      for (unsigned steps = 1 + below(3); steps != 0; --steps) ptx += step() + "\n";
    }
    ptx += "ret;\n}\n";
  }

  std::string ptx;
  unsigned blocks, threads;

 private:
  unsigned below(unsigned limit) { return random_() % limit; }
  std::string word() { return fmt::format("[%out+{}]", 4 * below(2)); }
  std::string load() {
    return fmt::format("ld.{}.gpu.global.u32 %r, {};", below(2) == 0 ? "relaxed" : "acquire", word());
  }
  std::string store() {
    return fmt::format("st.{}.gpu.global.u32 {}, {};", below(2) == 0 ? "relaxed" : "release", word(), below(3));
  }
  std::string read() {
    switch (below(4)) {
      case 0: return fmt::format("atom.global.add.u32 %r, {}, 1;", word());
      case 1: return fmt::format("atom.global.exch.b32 %r, {}, {};", word(), below(3));
      default: return load();
    }
  }
  std::string repeat(const std::string& body, const char* comparison, unsigned value) {
    ++labels_;
    return fmt::format("L{0}: {1} setp.{2}.u32 %p, %r, {3}; @%p bra L{0};", labels_, body, comparison, value);
  }
  std::string if_read(const std::string& body) {
    const unsigned label = ++labels_;
    return fmt::format("{} setp.ne.u32 %p, %r, {}; @%p bra L{}; {} L{}:", read(), below(3), label, body, label);
  }
  std::string locked(unsigned lock, const std::string& body) {
    const std::string address = fmt::format("[%out+{}]", 16 + (4 * lock));
    return repeat("atom.acquire.gpu.global.cas.b32 %r, " + address + ", 0, 1;", "ne", 0) + body +
           "st.release.gpu.global.u32 " + address + ", 0;";
  }

  std::string step() {
    switch (below(12)) {
      case 0: return repeat(load(), "eq", 1 + below(2));
      case 1: return repeat(load(), "eq", below(3));
      case 2: return if_read("trap;");
      case 3: return if_read(if_read("trap;"));
      case 4: return if_read(store());
      case 5: {
        const unsigned first = below(2);
        return locked(first, locked(1 - first, ""));
      }
      case 6: return locked(0, store());
      case 7: return "fence.sc.gpu;";
      default: return store();
    }
  }

  std::mt19937 random_;
  unsigned labels_ = 0;
};

TEST(Check, FindsTheHangsAndTrapsThatExploreFinds) {
  const char* setting = std::getenv("HEDDLE_TEST_KERNELS");
  const unsigned programs = setting == nullptr ? 800 : std::atoi(setting);
  unsigned possible = 0, found = 0;
  std::string missed;
  for (unsigned seed = 0; seed < programs; ++seed) {
    const Program program(seed);
    const Searched searched = explore_ptx(program.ptx, program.blocks, program.threads, kWords);
    ASSERT_EQ(searched.omissions, 0U) << "seed " << seed;
    testing::TestDevice device;
    device.launch(program.ptx, {{program.blocks}, {program.threads}}, {device.allocate(uint64_t{4} * kWords)});
    for (const auto& [kind, can_happen] :
         {std::pair(Kind::hang, searched.outcomes.contains({})), std::pair(Kind::assertion, searched.can_fail)}) {
      const bool is_found = std::ranges::count(device.findings, kind, &Finding::kind) != 0;
      ASSERT_TRUE(can_happen || !is_found)
          << fmt::format("seed {}, {} blocks: {}\n{}", seed, program.blocks,
                         std::ranges::find(device.findings, kind, &Finding::kind)->cause.name(), program.ptx);
      possible += can_happen ? 1 : 0;
      found += is_found ? 1 : 0;
      if (can_happen && !is_found)
        missed += fmt::format("seed {}, {}:\n{}", seed, kind == Kind::hang ? "hang" : "trap", program.ptx);
    }
  }
  RecordProperty("found", fmt::format("{} of {}", found, possible));
  EXPECT_GT(possible, programs / 3);
  EXPECT_GE(100 * found, 99 * possible) << missed;
}

}  // namespace
}  // namespace heddle::explore::test

// With one worker even a racy kernel has one right outcome: the interpreter's.
#include <gtest/gtest.h>

#include <cstdlib>

#include "outcome.h"

namespace heddle {
namespace {

uint64_t setting(const char* name, uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : otherwise;
}

void expect_same(const RandomKernel& kernel, Conditions conditions) {
  const Outcome compiled = run_kernel(kernel, conditions);
  conditions.jit = JitUse::never;
  const Outcome interpreted = run_kernel(kernel, conditions);
  EXPECT_EQ(compiled.facts, interpreted.facts);
  EXPECT_TRUE(compiled.out == interpreted.out);
  EXPECT_TRUE(compiled.scratch == interpreted.scratch);
}

/// FIRST_SEED and SEEDS in the environment choose a longer search.
TEST(Differential, RandomKernels) {
  const uint64_t first = setting("FIRST_SEED", 0);
  for (uint64_t seed = first; seed < first + setting("SEEDS", 120) && !HasFailure(); ++seed) {
    const RandomKernel kernel = random_kernel(seed);
    SCOPED_TRACE(testing::Message() << "seed " << seed << ", block " << kernel.block.x << 'x' << kernel.block.y << '\n' << kernel.body);
    Conditions conditions{.screened = seed % 2 == 1};
#ifdef __x86_64__
    if (seed % 3 == 0) conditions.cpu = "x86-64-v3";
#endif
    expect_same(kernel, conditions);
  }
}

}  // namespace
}  // namespace heddle

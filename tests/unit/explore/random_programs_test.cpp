// HEDDLE_TEST_PROGRAMS raises the number of programs, and HEDDLE_TEST_SEED is the first one's seed.
#include <gtest/gtest.h>

#include <cstdlib>
#include <ranges>

#include "explore/litmus.h"

namespace heddle::explore::test {
namespace {

uint32_t setting(const char* name, uint32_t usually) {
  const char* given = std::getenv(name);
  return given != nullptr ? std::stoul(given) : usually;
}

auto seeds(uint32_t usual_count) {
  const uint32_t first = setting("HEDDLE_TEST_SEED", 0);
  return std::views::iota(first, first + setting("HEDDLE_TEST_PROGRAMS", usual_count));
}

void compare_with_axioms(const Litmus& litmus, uint32_t seed) {
  const Searched searched = explore_litmus(litmus);
  EXPECT_EQ(searched.omissions, 0U) << "seed " << seed;
  EXPECT_EQ(differences(allowed_by_axioms(litmus), searched.outcomes), "") << "seed " << seed << "\n" << litmus.ptx();
}

TEST(RandomPrograms, HaveExactlyTheOutcomesThatTheAxiomsAllow) {
  for (const uint32_t seed : seeds(600)) compare_with_axioms(random_litmus(seed, false), seed);
}

TEST(RandomRings, HaveExactlyTheOutcomesThatTheAxiomsAllow) {
  for (const uint32_t seed : seeds(600)) compare_with_axioms(random_ring(seed), seed);
}

TEST(RandomPrograms, LoseNoOutcomeToTheReductions) {
  uint32_t compared = 0;
  for (const uint32_t seed : seeds(200)) {
    const Litmus litmus = random_litmus(seed, true);
    const Searched whole = explore_litmus(litmus, {.reductions = kNoReductions, .states = 2500});
    if (whole.omissions != 0) continue;
    ++compared;
    const Searched reduced = explore_litmus(litmus);
    EXPECT_EQ(reduced.omissions, 0U) << "seed " << seed;
    EXPECT_EQ(differences(whole.outcomes, reduced.outcomes), "") << "seed " << seed << "\n" << litmus.ptx();
  }
  EXPECT_GT(compared, seeds(200).size() * 4 / 5);
}

}  // namespace
}  // namespace heddle::explore::test

// HEDDLE_TEST_PROGRAMS raises the number of programs.
#include <gtest/gtest.h>

#include <cstdlib>

#include "explore/litmus.h"

namespace heddle::explore::test {
namespace {

uint32_t programs(uint32_t usually) {
  const char* given = std::getenv("HEDDLE_TEST_PROGRAMS");
  return given != nullptr ? std::stoul(given) : usually;
}

std::string differences(const std::set<Outcome>& expected, const std::set<Outcome>& found) {
  std::string text;
  for (const Outcome& outcome : expected)
    text += found.contains(outcome) ? "" : "missing " + testing::PrintToString(outcome) + "\n";
  for (const Outcome& outcome : found)
    text += expected.contains(outcome) ? "" : "extra " + testing::PrintToString(outcome) + "\n";
  return text;
}

TEST(RandomPrograms, HaveExactlyTheOutcomesThatTheAxiomsAllow) {
  for (uint32_t seed = 0; seed < programs(1000); ++seed) {
    const Litmus litmus = random_litmus(seed, false);
    const Searched searched = explore_litmus(litmus);
    EXPECT_EQ(searched.omissions, 0U) << "seed " << seed;
    EXPECT_EQ(differences(allowed_by_axioms(litmus), searched.outcomes), "") << "seed " << seed << "\n" << litmus.ptx();
  }
}

TEST(RandomPrograms, LoseNoOutcomeToTheReductions) {
  uint32_t compared = 0;
  for (uint32_t seed = 0; seed < programs(200); ++seed) {
    const Litmus litmus = random_litmus(seed, true);
    const Searched whole = explore_litmus(litmus, {.reductions = kNoReductions, .states = 2500});
    if (whole.omissions != 0) continue;
    ++compared;
    const Searched reduced = explore_litmus(litmus);
    EXPECT_EQ(reduced.omissions, 0U) << "seed " << seed;
    EXPECT_EQ(differences(whole.outcomes, reduced.outcomes), "") << "seed " << seed << "\n" << litmus.ptx();
  }
  EXPECT_GT(compared, programs(200) * 4 / 5);
}

}  // namespace
}  // namespace heddle::explore::test

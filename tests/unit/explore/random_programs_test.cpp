// HEDDLE_TEST_PROGRAMS raises the number of programs, and HEDDLE_TEST_SEED is the first one's seed. About one ring in
// 20,000 has a cycle that rests on a write's absence, which docs/explore.md counts as thin air and axioms.cpp does not.
#include <gtest/gtest.h>

#include <cstdlib>
#include <ranges>

#include "explore/litmus.h"
#include "explore/search/transition.h"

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

/// Returns false if the program is too large to wait for.
bool compare_with_axioms(const Litmus& litmus, uint32_t seed) {
  Searched searched = explore_litmus(litmus, {.states = 4000});
  if (litmus.spins()) searched.outcomes.erase(Outcome());
  if (searched.omissions == bit_of(Omission::states)) return false;
  EXPECT_EQ(searched.omissions, 0U) << "seed " << seed;
  EXPECT_EQ(differences(allowed_by_axioms(litmus), searched.outcomes), "") << "seed " << seed << "\n" << litmus.ptx();
  return true;
}

template <class Compare>
void compare_most(uint32_t usual_count, double least_share, Compare compare) {
  const auto compared = std::ranges::count_if(seeds(usual_count), compare);
  ::testing::Test::RecordProperty("compared", compared);
  EXPECT_GT(compared, least_share * seeds(usual_count).size());
}

TEST(RandomPrograms, HaveExactlyTheOutcomesThatTheAxiomsAllow) {
  compare_most(600, 0.9, [](uint32_t seed) { return compare_with_axioms(random_litmus(seed, false), seed); });
}

TEST(RandomRings, HaveExactlyTheOutcomesThatTheAxiomsAllow) {
  compare_most(600, 0.9, [](uint32_t seed) { return compare_with_axioms(random_ring(seed, false), seed); });
}

TEST(RandomRings, WithSpinsHaveExactlyTheOutcomesThatTheAxiomsAllow) {
  compare_most(600, 0.9, [](uint32_t seed) { return compare_with_axioms(random_ring(seed, true), seed); });
}

TEST(RandomPrograms, LoseNoOutcomeToTheReductions) {
  compare_most(400, 0.8, [](uint32_t seed) {
    const Litmus litmus = random_litmus(seed, true);
    const Searched whole = explore_litmus(litmus, {.reductions = kNoReductions, .states = 2500});
    if (whole.omissions != 0) return false;
    const Searched reduced = explore_litmus(litmus);
    EXPECT_EQ(reduced.omissions, 0U) << "seed " << seed;
    EXPECT_EQ(differences(whole.outcomes, reduced.outcomes), "") << "seed " << seed << "\n" << litmus.ptx();
    return true;
  });
}

}  // namespace
}  // namespace heddle::explore::test

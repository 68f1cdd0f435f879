#include <gtest/gtest.h>

#include "explore/litmus.h"

namespace heddle::explore::test {
namespace {

using Kind = Operation::Kind;

/// Each thread increments one word, with a load and a store.
Litmus increments(unsigned threads, bool all_alike) {
  const Operation load{.kind = Kind::load};
  const Operation store{.kind = Kind::store, .adds_last = true};
  return {.threads = std::vector(threads, std::vector{load, store}), .all_alike = all_alike};
}

TEST(Search, DoesNotDependOnTheCores) {
  const Searched alone = explore_litmus(increments(4, false));
  const Searched together = explore_litmus(increments(4, false), {.jobs = 3});
  EXPECT_EQ(alone.outcomes, together.outcomes);
  EXPECT_EQ(alone.states, together.states);
}

TEST(Search, ShardsCoverTheWholeBetweenThem) {
  const Searched whole = explore_litmus(increments(4, false));
  std::set<Outcome> joined;
  for (unsigned shard = 0; shard < 3; ++shard) {
    Searched share = explore_litmus(increments(4, false), {.shard = shard, .shards = 3});
    EXPECT_LT(share.states, whole.states);
    joined.merge(share.outcomes);
  }
  EXPECT_EQ(joined, whole.outcomes);
}

TEST(Search, ThreadsThatActAlikeAreInterchangeable) {
  const Searched named = explore_litmus(increments(5, true), {.reductions = {.symmetry = false}});
  const Searched alike = explore_litmus(increments(5, true));
  EXPECT_EQ(alike.outcomes, named.outcomes);
  EXPECT_LT(alike.states * 4, named.states);
}

TEST(Search, AdmitsASpentBudget) { EXPECT_NE(explore_litmus(increments(5, false), {.states = 10}).omissions, 0U); }

}  // namespace
}  // namespace heddle::explore::test

// Cycles of program order and reads that the axioms allow, each with the outcome that needs the cycle.
#include <gtest/gtest.h>

#include "explore/litmus.h"

namespace heddle::explore::test {
namespace {

using Kind = Operation::Kind;
constexpr unsigned kX = 0, kY = 1, kZ = 2;

Operation load(unsigned location, Order order = Order::relaxed) { return {Kind::load, location, order}; }
Operation write(Kind kind, unsigned location, uint32_t value, Order order = Order::relaxed) {
  return {.kind = kind, .location = location, .order = order, .value = value};
}
Operation store(unsigned location, uint32_t value, Order order = Order::relaxed) {
  return write(Kind::store, location, value, order);
}
Operation fence(Order order) { return {.kind = Kind::fence, .order = order}; }
Operation plus_last(Operation operation) {
  operation.adds_last = true;
  return operation;
}
Operation guarded(Operation operation) {
  operation.is_guarded = true;
  return operation;
}

/// Whether the threads can have these results. The search must agree with the axioms on all else too.
bool allows(const Litmus& litmus, const Outcome& results) {
  const Searched searched = explore_litmus(litmus);
  EXPECT_EQ(searched.omissions, 0U);
  EXPECT_EQ(differences(allowed_by_axioms(litmus), searched.outcomes), "");
  return std::ranges::any_of(searched.outcomes, [&](const Outcome& outcome) {
    return std::ranges::equal(std::span(outcome).subspan(kLocations), results);
  });
}

TEST(LoadBuffering, NeedsAStepThatIsNoDependency) {
  EXPECT_TRUE(allows({{{load(kX), store(kY, 1)}, {load(kY), guarded(store(kX, 1))}}}, {1, 1}));
  EXPECT_FALSE(allows({{{load(kX), guarded(store(kY, 1))}, {load(kY), guarded(store(kX, 1))}}}, {1, 1}));
}

TEST(LoadBuffering, NeedsAStepWithoutAFence) {
  const Operation both = fence(Order::acq_rel);
  EXPECT_TRUE(allows({{{load(kX), both, store(kY, 1)}, {load(kY), store(kX, 1)}}}, {1, 1}));
  EXPECT_FALSE(allows({{{load(kX), both, store(kY, 1)}, {load(kY), both, store(kX, 1)}}}, {1, 1}));
}

TEST(LoadBuffering, EveryReadMaySynchronizeWithAnEarlierFence) {
  const Operation first = fence(Order::release);
  EXPECT_TRUE(allows(
      {{{first, load(kX, Order::acquire), store(kY, 1)}, {first, load(kY, Order::acquire), store(kX, 1)}}}, {1, 1}));
}

TEST(LoadBuffering, EveryReadMaySynchronizeThroughALaterFence) {
  const Operation last = fence(Order::acquire);
  EXPECT_TRUE(allows({{{load(kX), store(kY, 1, Order::release), last}, {load(kY), store(kX, 1, Order::release), last}}},
                     {1, 1}));
}

TEST(LoadBuffering, AnAtomicPassesOnAReleaseThatWasMadeBeforeItWasPromised) {
  const Operation both = fence(Order::acq_rel);
  EXPECT_FALSE(allows({{{load(kX, Order::acquire), plus_last(store(kZ, 1, Order::weak))},
                        {load(kZ), store(kX, 2, Order::release)},
                        {both, write(Kind::add, kX, 2)}}},
                      {4, 5, 2}));
}

TEST(LoadBuffering, ALaterFenceDoesNotPassForAnEarlierOne) {
  const Operation both = fence(Order::acq_rel);
  EXPECT_FALSE(allows(
      {{{both, load(kX, Order::acquire), store(kY, 1)}, {both, load(kY, Order::weak), both, store(kX, 1)}}}, {1, 1}));
}

TEST(LoadBuffering, EveryReadMaySynchronizeWithAThirdThread) {
  EXPECT_TRUE(allows({{{load(kX, Order::acquire), write(Kind::reduce, kY, 1)},
                       {load(kY, Order::acquire), write(Kind::reduce, kX, 1)},
                       {store(kX, 2, Order::release), store(kY, 2, Order::release)}}},
                     {3, 3, 0}));
}

TEST(LoadBuffering, AnExchangeBreaksAChainOfDependencies) {
  EXPECT_TRUE(allows(
      {{{write(Kind::exchange, kY, 1)}, {load(kY), plus_last(store(kX, 1))}, {load(kX), plus_last(store(kY, 1))}}},
      {3, 1, 2}));
}

TEST(LoadBuffering, AnExchangeOfEqualValuesMayKeepAPromise) {
  EXPECT_TRUE(allows({{{load(kX), store(kY, 1, Order::release)},
                       {write(Kind::exchange, kY, 1, Order::acquire)},
                       {write(Kind::add, kY, 2), plus_last(store(kX, 1))}}},
                     {2, 1, 1}));
}

TEST(LoadBuffering, AnOverwriteBreaksAChainOfDependencies) {
  EXPECT_TRUE(
      allows({{{load(kY), store(kY, 1)}, {load(kY), plus_last(store(kX, 1))}, {load(kX), plus_last(store(kY, 1))}}},
             {3, 1, 2}));
}

TEST(LoadBuffering, AnAtomicMayReadAWeakStoreThatItsWritePrecedes) {
  const Operation both = fence(Order::acq_rel);
  EXPECT_TRUE(allows({{{write(Kind::add, kY, 1, Order::acq_rel), both, store(kX, 2, Order::weak)},
                       {store(kY, 1, Order::release), both, write(Kind::add, kX, 2)},
                       {load(kX, Order::acquire), plus_last(write(Kind::add, kY, 2, Order::release))}}},
                     {7, 2, 0x41}));
}

TEST(LoadBuffering, WhatAnAtomicReturnsDoesNotDependOnItsOperand) {
  EXPECT_TRUE(allows(
      {{{load(kX), plus_last(write(Kind::add, kZ, 0)), plus_last(store(kY, 1))}, {load(kY), plus_last(store(kX, 1))}}},
      {0x20, 1}));
}

TEST(LoadBuffering, LocalMemoryPassesOnOnlyWhatIsStoredThere) {
  const Operation spill{.kind = Kind::spill};
  EXPECT_TRUE(allows({{{load(kX), spill, store(kY, 1)}, {load(kY), spill, store(kX, 1)}}}, {1, 1}));
}

TEST(LoadBuffering, AWeakLoadMaySeeAStoreThatOnlyItsOwnThreadCauses) {
  EXPECT_TRUE(allows({{{load(kX, Order::weak), store(kX, 1)}, {load(kX), guarded(store(kX, 2))}}}, {2, 1}));
}

TEST(LoadBuffering, ACycleMayPassThroughTheOrderOfScFences) {
  const Operation sc = fence(Order::sc);
  EXPECT_TRUE(allows({{{load(kX), sc, load(kZ)}, {store(kZ, 1), sc, store(kY, 1)}, {load(kY), guarded(store(kX, 1))}}},
                     {0x10, 0, 1}));
}

TEST(LoadBuffering, AWaitThatOrdersNoMemoryLetsALoadSeeALaterStore) {
  const Operation vote{.kind = Kind::vote};
  const Operation barrier{.kind = Kind::barrier};
  EXPECT_TRUE(allows({.threads = {{load(kX), vote}, {vote, store(kX, 1)}}, .threads_per_block = 2}, {1, 0}));
  EXPECT_FALSE(allows({.threads = {{load(kX), barrier}, {barrier, store(kX, 1)}}, .threads_per_block = 2}, {1, 0}));
  const Litmus reader_exits{.threads = {{load(kX)}, {barrier, store(kX, 1)}}, .threads_per_block = 2};
  EXPECT_TRUE(explore_litmus(reader_exits).outcomes.contains({1, 0, 0, 1, 0}));
}

TEST(LoadBuffering, APromisedValueMayRestOnAnotherPromise) {
  const Operation vote{.kind = Kind::vote};
  EXPECT_TRUE(
      allows({.threads = {{load(kY), vote}, {vote, load(kY), store(kX, 1)}, {load(kX), vote, plus_last(store(kY, 2))}},
              .threads_per_block = 3},
             {3, 0, 1}));
}

TEST(LoadBuffering, APromiseMayNeedARaceThatOnlyItBringsAbout) {
  const Operation vote{.kind = Kind::vote};
  EXPECT_TRUE(allows({.threads = {{vote, load(kZ), plus_last(store(kY, 2))}, {load(kY), guarded(store(kZ, 1)), vote}},
                      .threads_per_block = 2},
                     {0, 2}));
}

TEST(LoadBuffering, ACycleMayPassThroughABarrierAfterABranch) {
  const Operation barrier{.kind = Kind::barrier};
  EXPECT_TRUE(allows({.threads = {{load(kX), guarded(load(kZ)), barrier},
                                  {barrier, store(kY, 1)},
                                  {load(kY), guarded(store(kX, 1))},
                                  {}},
                      .threads_per_block = 2},
                     {0x10, 0, 1, 0}));
}

}  // namespace
}  // namespace heddle::explore::test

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
Operation spin(unsigned location) { return {Kind::spin, location}; }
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
  Searched searched = explore_litmus(litmus);
  if (litmus.spins()) searched.outcomes.erase(Outcome());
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

TEST(LoadBuffering, AValueMayShowOnlyWhereAnotherHasBeenPromisedInVain) {
  const Operation vote{.kind = Kind::vote};
  EXPECT_TRUE(allows({.threads = {{load(kX), vote, plus_last(store(kY, 2))},
                                  {load(kY), vote, plus_last(write(Kind::add, kZ, 1)), write(Kind::exchange, kX, 1)},
                                  {write(Kind::add, kZ, 2), vote}},
                      .threads_per_block = 3},
                     {1, 0x300, 4}));
}

TEST(LoadBuffering, TwoPromisesMayEachBeGivenAnEarlierRelease) {
  const Operation vote{.kind = Kind::vote};
  EXPECT_TRUE(allows({.threads = {{load(kX, Order::acquire), load(kY, Order::acquire), vote},
                                  {vote, write(Kind::exchange, kY, 1)},
                                  {write(Kind::reduce, kY, 2, Order::release),
                                   {.kind = Kind::fence, .order = Order::release, .scope = Scope::cta},
                                   vote,
                                   store(kX, 2)}},
                      .threads_per_block = 3},
                     {0x21, 2, 0}));
}

TEST(LoadBuffering, AnAcquireMayReadWhatAWeakLoadWasPromised) {
  const Operation vote{.kind = Kind::vote};
  EXPECT_TRUE(allows({.threads = {{load(kX, Order::weak), load(kX, Order::acquire), vote},
                                  {fence(Order::release), vote, store(kX, 1)}},
                      .threads_per_block = 2},
                     {0x11, 0}));
}

TEST(LoadBuffering, AnAcquireOffTheCycleMayNeedTheSameWrite) {
  const Operation vote{.kind = Kind::vote};
  EXPECT_TRUE(allows({.threads = {{load(kX), fence(Order::acq_rel), vote, store(kZ, 2)},
                                  {load(kZ, Order::acquire), vote},
                                  {load(kZ), plus_last(store(kX, 1)), vote}},
                      .threads_per_block = 3},
                     {3, 2, 2}));
}

TEST(LoadBuffering, APromiseMayNeedARaceThatOnlyItBringsAbout) {
  const Operation vote{.kind = Kind::vote};
  EXPECT_TRUE(allows({.threads = {{vote, load(kZ), plus_last(store(kY, 2))}, {load(kY), guarded(store(kZ, 1)), vote}},
                      .threads_per_block = 2},
                     {0, 2}));
}

TEST(LoadBuffering, APromiseMayNeedARaceThatItBringsAboutBehindABarrier) {
  const Operation barrier{.kind = Kind::barrier};
  EXPECT_TRUE(allows({.threads = {{load(kX), barrier, guarded(store(kY, 2))},
                                  {barrier, load(kY), plus_last(store(kZ, 2))},
                                  {load(kZ), guarded(store(kX, 1))},
                                  {}},
                      .threads_per_block = 2},
                     {1, 0, 2, 0}));
}

TEST(LoadBuffering, AStoreMayFollowAReleaseOnlyWhereThereIsNoCycle) {
  Operation release = store(kZ, 0, Order::release);
  release.is_indexed = true;
  EXPECT_TRUE(
      allows({{{load(kY, Order::acquire), release, store(kZ, 1)}, {load(kZ, Order::acquire), guarded(store(kY, 1))}}},
             {1, 1}));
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

TEST(LoadBuffering, ACycleMayLeadFromASpinThroughAWaitThatOrdersNoMemory) {
  const Operation vote{.kind = Kind::vote};
  EXPECT_TRUE(allows(
      {.threads = {{spin(kX), vote}, {vote, store(kY, 1)}, {load(kY), store(kX, 1)}, {}}, .threads_per_block = 2},
      {0, 0, 1, 0}));
  const Litmus spinner_exits{
      .threads = {{spin(kX)}, {{.kind = Kind::barrier}, store(kY, 1)}, {load(kY), store(kX, 1)}, {}},
      .threads_per_block = 2};
  EXPECT_TRUE(explore_litmus(spinner_exits).outcomes.contains({1, 1, 0, 0, 0, 1, 0}));
}

TEST(LoadBuffering, ACycleMayLeadFromASpinThroughTheOrderOfScFences) {
  const Operation sc = fence(Order::sc);
  EXPECT_TRUE(allows({{{spin(kX), sc, load(kZ)}, {store(kZ, 1), sc, store(kY, 1)}, {load(kY), guarded(store(kX, 1))}}},
                     {0, 0, 1}));
}

TEST(LoadBuffering, AReadInAWaitingLoopMaySeeAStoreThatFollowsTheLoopsVote) {
  const auto outcomes_after = [](const std::string& meeting) {
    const std::string ptx =
        ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry k(.param .u64 memory) {\n"
        ".reg .b64 base; .reg .b32 id, flag, seen; .reg .pred first, set;\n"
        "ld.param.u64 base, [memory]; mov.u32 id, %tid.x; setp.eq.u32 first, id, 0;\n"
        "@!first st.relaxed.gpu.u32 [base], 1; mov.u32 flag, 1; mov.u32 seen, 0;\n"
        "poll: @first ld.relaxed.gpu.u32 seen, [base + 4]; @first ld.relaxed.gpu.u32 flag, [base];\n"
        "setp.ne.u32 set, flag, 0; vote.sync.all.pred set, set, 3; @!set bra poll;\n" +
        meeting + "@!first st.relaxed.gpu.u32 [base + 4], 1; @first st.u32 [base + 8], seen; ret; }\n";
    return explore_ptx(ptx, 1, 2, 3).outcomes;
  };
  EXPECT_EQ(differences({{1, 1, 0}, {1, 1, 1}}, outcomes_after("")), "");
  EXPECT_EQ(differences({{1, 1, 0}}, outcomes_after("bar.warp.sync 3;")), "");
}

TEST(LoadBuffering, AFenceAfterAVoteMayPrecedeTheOneThatASpinHasWaitedFor) {
  const Operation vote{.kind = Kind::vote}, barrier{.kind = Kind::barrier}, sc = fence(Order::sc);
  const auto sees_stale_data = [&](const std::vector<Operation>& spinner, const std::vector<Operation>& reader) {
    return allows({.threads = {spinner, reader, {store(kZ, 1), sc, store(kX, 1)}, {}}, .threads_per_block = 2},
                  {0, 0, 0, 0});
  };
  EXPECT_TRUE(sees_stale_data({spin(kX), vote, sc}, {vote, sc, load(kZ)}));
  EXPECT_TRUE(sees_stale_data({spin(kX), vote, barrier}, {vote, sc, barrier, load(kZ)}));
  EXPECT_FALSE(sees_stale_data({spin(kX), vote, sc, barrier}, {vote, sc, barrier, load(kZ)}));
}

TEST(LoadBuffering, AWaitForASpinningThreadDependsOnWhatEndsTheSpin) {
  for (const Kind meeting : {Kind::barrier, Kind::vote}) {
    // The last thread only makes 1 a value that may be promised.
    EXPECT_FALSE(allows({.threads = {{spin(kX), {.kind = meeting}},
                                     {{.kind = meeting}, store(kY, 1)},
                                     {load(kY), guarded(store(kX, 1))},
                                     {load(kZ), guarded(store(kX, 1)), store(kZ, 1)}},
                         .threads_per_block = 2},
                        {0, 0, 1, 0}));
  }
}

}  // namespace
}  // namespace heddle::explore::test

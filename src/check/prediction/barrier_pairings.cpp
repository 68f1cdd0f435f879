// Predicts arrivals that could pair differently at a barrier with a thread count.
//
// Such a barrier completes with whichever warps come first. A warp that arrives in one phase without having waited in
// the phase before might have come early enough to join that one. The prediction holds back another warp of the earlier
// phase, to give it the chance. If something else keeps the phases apart, that schedule changes nothing.
#include <map>

#include "check/analysis.h"
#include "check/order/by_block.h"
#include "engine/fault.h"

namespace heddle {
namespace {

struct Candidate {
  uint64_t block = 0, cluster = 0;
  uint32_t warp = 0;  // to be held back
  auto operator<=>(const Candidate&) const = default;
};
using Candidates = std::map<std::pair<uint32_t, uint32_t>, Candidate>;  // by its pc and the newcomer's

void keep_lowest(Candidates& candidates, std::pair<uint32_t, uint32_t> pcs, const Candidate& candidate) {
  Candidate& kept = candidates.try_emplace(pcs, candidate).first->second;
  if (candidate.block < kept.block) kept = candidate;
}

class BarrierListener final : public Observer {
 public:
  explicit BarrierListener(const Worker& /*worker*/) {}
  bool hears_only_synchronization() const override { return true; }

  void on_block_start(Block& block) override { blocks_[block].numbers_in_use = 0; }
  void on_barrier_arrive(Warp& warp, unsigned number) override {
    blocks_[*warp.block].arriving[number][warp.index] = warp.groups.front().pc;
  }

  void on_barrier(const BarrierPhase& phase) override {
    const Block& block = phase.block;
    Barriers& barriers = blocks_[block];
    if (block.barriers[phase.number].expected == 0) {
      if (phase.waiting == block.live_warps) barriers.numbers_in_use = 0;
      return;
    }
    Phase now{phase.arrived, phase.waiting, barriers.arriving[phase.number]};
    for (const unsigned warp : EachLane{phase.waiting}) now.pcs[warp] = block.warps[warp].groups.front().pc;
    Phase& last = barriers.last[phase.number];
    const uint32_t newcomers = has_lane(barriers.numbers_in_use, phase.number) ? now.arrived & ~last.waiting : 0;
    if (const uint32_t others = newcomers == 0 ? 0 : last.arrived & ~lane_bit(first_lane(newcomers)); others != 0) {
      // Each of them in turn could be the one that is late.
      for (const unsigned late : {first_lane(others), last_lane(others)}) {
        keep_lowest(candidates[late == first_lane(others) ? 0 : 1], {last.pcs[late], now.pcs[first_lane(newcomers)]},
                    {block.index, block.cluster->index, late});
      }
    }
    last = now;
    barriers.numbers_in_use |= lane_bit(phase.number);
  }

  std::array<Candidates, 2> candidates;  // that hold back the lowest warp, and the highest

 private:
  using Pcs = std::array<uint32_t, kMaxWarpsPerBlock>;
  struct Phase {
    uint32_t arrived = 0, waiting = 0;
    Pcs pcs{};
  };
  struct Barriers {
    uint32_t numbers_in_use = 0;  // since the whole block last met
    std::array<Phase, kNamedBarriers> last;
    std::array<Pcs, kNamedBarriers> arriving{};
  };

  ByBlock<Barriers> blocks_;
};

class BarrierPairings final : public ParallelAnalysis<BarrierListener> {
 public:
  explicit BarrierPairings(const Kernel& kernel) : kernel_(kernel) {}

  void predict(std::vector<Prediction>& predictions) const override {
    for (const size_t side : {0, 1}) {
      Candidates all;
      for (const BarrierListener& listener : listeners_) {
        for (const auto& [pcs, candidate] : listener.candidates[side]) keep_lowest(all, pcs, candidate);
      }
      for (const auto& [pcs, late] : all)
        predictions.push_back(
            {pcs, {late.cluster}, {{late.block, late.warp, kAllLanes, ptx_line_of(kernel_, pcs.first)}}});
    }
  }

 private:
  const Kernel& kernel_;
};

}  // namespace

std::unique_ptr<Analysis> record_barrier_pairings(const Pass& pass) {
  const Kernel& kernel = *pass.launch.kernel;
  const auto has_count = [&](const Instruction& it) {
    return it.op == Op::barrier &&
           (it.input(1).is_register() || kernel.constants[it.input(1).offset / kSlotBytes].words[0] != 0);
  };
  return pass.is_committed && std::ranges::any_of(kernel.code, has_count) ? std::make_unique<BarrierPairings>(kernel)
                                                                          : nullptr;
}

}  // namespace heddle

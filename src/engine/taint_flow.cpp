// How taint passes through an instruction. There is no rule for each opcode: where bits are only moved, the
// instruction is run again with its undefined bits all 0 and all 1, and the result bits that change are undefined.
#include <algorithm>
#include <boost/container/small_vector.hpp>

#include "engine/scratch.h"
#include "engine/taint.h"

namespace heddle {
namespace {

using Taints = PerLane<LaneTaint>;
using ResultTaints = boost::container::small_vector<Taints, 2>;

// With more tainted inputs than this, they are varied together rather than in every combination.
constexpr size_t kMostVariedApart = 3;

LaneTaint visible_taint(const Warp& warp, const Operand& operand, unsigned lane) {
  LaneTaint taint = taint_of(warp, operand, lane);
  taint.bits &= operand.mask();
  return taint;
}

/// A race outranks undefinedness, and a computed value a copied one.
void merge(LaneTaint& into, LaneTaint more) {
  if (more.bits == 0) return;
  const auto rank = [](OriginId origin) { return (origin.raced ? 2 : 0) + (origin.computed ? 1 : 0); };
  if (into.bits == 0 || rank(more.origin) > rank(into.origin)) into.origin = more.origin;
  into.bits |= more.bits;
}

LaneTaint computed_from(OriginId origin) {
  origin.computed = true;
  return {~uint64_t{0}, origin};
}

class Propagation {
 public:
  Propagation(const Warp& warp, const Instruction& instruction, LaneMask lanes)
      : warp_(warp), instruction_(instruction), lanes_(lanes), results_(instruction.result_count) {
    for (unsigned index = 0; index < instruction.input_count; ++index) {
      if ((tainted_lanes(warp, instruction.input(index)) & lanes) == 0) continue;
      const bool steers = index < 32 && has_lane(instruction.steering, index);
      if (instruction.dependence == Dependence::computes || steers) {
        spoil_by(instruction.input(index), instruction.op == Op::collective && !steers);
      } else {
        varied_.push_back(index);
      }
    }
    if (!varied_.empty()) vary();
  }

  const ResultTaints& results() const { return results_; }

 private:
  void spoil_by(const Operand& input, bool crosses_lanes) {
    for (const unsigned lane : EachLane{tainted_lanes(warp_, input) & lanes_}) {
      const LaneTaint taint = visible_taint(warp_, input, lane);
      if (taint.bits == 0) continue;
      for (Taints& result : results_) {
        for (const unsigned to : EachLane{crosses_lanes ? lanes_ : lane_bit(lane)})
          merge(result[to], computed_from(taint.origin));
      }
    }
  }

  void fill(Scratch& scratch, uint64_t ones) const {
    for (size_t i = 0; i < varied_.size(); ++i) {
      const Operand& input = instruction_.input(varied_[i]);
      for (const unsigned lane : EachLane{tainted_lanes(warp_, input) & lanes_}) {
        const uint64_t bits = visible_taint(warp_, input, lane).bits;
        const uint64_t value = warp_.value(input, lane);
        scratch.set_input(varied_[i], lane, ((ones >> (i % 64)) & 1) != 0 ? value | bits : value & ~bits);
      }
    }
  }

  /// Where lanes mix, the origin is that of any tainted lane.
  Taints origins() const {
    Taints own{};
    LaneTaint any;
    for (const unsigned index : varied_) {
      for (const unsigned lane : EachLane{tainted_lanes(warp_, instruction_.input(index)) & lanes_}) {
        merge(own[lane], visible_taint(warp_, instruction_.input(index), lane));
        merge(any, own[lane]);
      }
    }
    if (instruction_.op == Op::collective) own.fill(any);
    return own;
  }

  void vary() {
    Scratch scratch(instruction_);
    for (unsigned index = 0; index < instruction_.input_count; ++index) {
      for (const unsigned lane : EachLane{lanes_})
        scratch.set_input(index, lane, warp_.value(instruction_.input(index), lane));
    }
    fill(scratch, 0);
    scratch.run(warp_, lanes_);
    boost::container::small_vector<PerLane<uint64_t>, 2> with_zeros(results_.size());
    for (unsigned index = 0; index < results_.size(); ++index) {
      for (const unsigned lane : EachLane{lanes_}) with_zeros[index][lane] = scratch.result(index, lane);
    }
    const Taints sources = origins();
    const bool apart = varied_.size() <= kMostVariedApart;
    for (uint64_t ones = 1; ones < (apart ? uint64_t{1} << varied_.size() : 2); ++ones) {
      fill(scratch, apart ? ones : ~uint64_t{0});
      scratch.run(warp_, lanes_);
      for (unsigned index = 0; index < results_.size(); ++index) {
        for (const unsigned lane : EachLane{lanes_}) {
          const uint64_t changed = scratch.result(index, lane) ^ with_zeros[index][lane];
          if (changed == 0) continue;
          const bool moved = instruction_.dependence == Dependence::moves;
          merge(results_[index][lane],
                moved ? LaneTaint{changed, sources[lane].origin} : computed_from(sources[lane].origin));
        }
      }
    }
  }

  const Warp& warp_;
  const Instruction& instruction_;
  LaneMask lanes_;
  ResultTaints results_;
  boost::container::small_vector<unsigned, 4> varied_;
};

void clear_results(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  for (const Operand& result : instruction.results()) clear_taint(warp, result, lanes);
}

template <class Run>
void run_pure(Warp& warp, const Instruction& instruction, LaneMask lanes, Run run) {
  const auto tainted = [&](const Operand& input) { return (tainted_lanes(warp, input) & lanes) != 0; };
  if (std::ranges::none_of(instruction.inputs(), tainted)) {
    clear_results(warp, instruction, lanes);
    run();
    return;
  }
  const Propagation propagation(warp, instruction, lanes);
  clear_results(warp, instruction, lanes);
  run();
  for (unsigned index = 0; index < instruction.result_count; ++index) {
    for (const unsigned lane : EachLane{lanes}) {
      LaneTaint taint = propagation.results()[index][lane];
      if (taint.bits == 0) continue;
      merge(taint, taint_of(warp, instruction.result(index), lane));
      set_taint(warp, instruction.result(index), lane, taint);
    }
  }
}

}  // namespace

Flow run_tainted(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  switch (instruction.op) {
    case Op::lanewise:
      run_pure(warp, instruction, lanes, [&] { instruction.run(warp, instruction, lanes); });
      return Flow::next;
    case Op::collective: use_operand(warp, instruction, instruction.inputs().back(), lanes, "undefined-operand"); break;
    case Op::load:
      use_operand(warp, instruction, instruction.input(0), lanes, "undefined-address");
      clear_results(warp, instruction, lanes);
      break;
    // These two pass the taint of their data on to memory themselves.
    case Op::store:
    case Op::atomic: use_operand(warp, instruction, instruction.input(0), lanes, "undefined-address"); break;
    default:
      for (const Operand& input : instruction.inputs())
        use_operand(warp, instruction, input, lanes, "undefined-operand");
      clear_results(warp, instruction, lanes);
  }
  return instruction.run(warp, instruction, lanes);
}

void act_tainted(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  run_pure(warp, instruction, lanes, [&] { instruction.detail_as<Collective>().act(warp, instruction, lanes); });
}

}  // namespace heddle

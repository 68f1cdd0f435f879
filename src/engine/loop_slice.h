// The part of a loop that matters: what its exits depend on, through data and control. Back-off counters and timers
// that only choose how long to sleep fall outside it.
#pragma once

#include <boost/container/flat_set.hpp>
#include <vector>

#include "engine/kernel.h"

namespace heddle {

class LoopSlice {
 public:
  enum class Roots : uint8_t {
    exits,
    exits_and_effects,
    all_that_shows,  // also its loads, its meetings, and what is used after it
  };
  using Registers = boost::container::flat_set<uint32_t>;  // by Operand::offset

  LoopSlice(const Kernel& kernel, uint32_t loop, Roots roots);

  bool includes(uint32_t pc) const { return included_[pc - first_pc_]; }
  bool reads_clock() const;
  /// The registers that matter when `pc`, which is in the loop, is about to run.
  std::vector<Operand> relevant_before(uint32_t pc) const;

 private:
  bool contains(uint32_t block) const { return block >= loop_.first && block < loop_.end; }
  Registers relevant_after(uint32_t block) const;
  void step_back(Registers& relevant, uint32_t pc) const;
  bool controls_something(uint32_t block) const;
  bool grow(uint32_t block);

  const Kernel& kernel_;
  Loop loop_;
  Roots roots_;
  uint32_t first_pc_;
  std::vector<bool> included_;
  std::vector<bool> block_matters_;
  std::vector<Registers> relevant_in_;
};

}  // namespace heddle

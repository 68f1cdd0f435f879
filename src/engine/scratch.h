#pragma once

#include <vector>

#include "engine/worker.h"

namespace heddle {

/// A copy of a pure instruction with registers of its own, to run it on other inputs than the warp holds.
class Scratch {
 public:
  explicit Scratch(const Instruction& original);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  void set_input(unsigned index, unsigned lane, uint64_t value) { view_.set_value(copy_.input(index), lane, value); }
  uint64_t result(unsigned index, unsigned lane) const { return view_.value(copy_.result(index), lane); }
  void run(const Warp& warp, LaneMask lanes);

 private:
  Instruction copy_;
  std::vector<Operand> operands_;
  std::vector<Slot> slots_;
  Warp view_;
};

}  // namespace heddle

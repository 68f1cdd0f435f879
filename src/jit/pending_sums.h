// Workers that all add to a few counters, as in a histogram, would spend their time passing cache lines around. Where
// nothing in the kernel can tell, each sums on its own, and adds the totals before it does anything else to that
// memory.
#pragma once

#include <vector>

#include "engine/kernel.h"
#include "engine/memory.h"

namespace heddle::jit {

class PendingSums {
 public:
  /// Whether it is an integer addition to global memory that no thread of the launch could be waiting for.
  static bool may_delay(const Kernel& kernel, const Instruction& instruction);
  static bool suits(const Region& region);

  const Region* region() const { return region_; }
  /// After `flush`.
  void serve(Region* region);
  void add(uint64_t offset, uint32_t addend) {
    uint32_t& sum = sums_[offset / sizeof sum];
    if (sum == 0) [[unlikely]]
      note(offset);
    sum += addend;
  }
  void flush();

 private:
  void note(uint64_t offset);

  Region* region_ = nullptr;
  std::vector<uint32_t> sums_;   // by word
  std::vector<uint32_t> words_;  // at least those whose sum is not 0
};

}  // namespace heddle::jit

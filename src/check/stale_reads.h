// Lets a strong load see the value before the latest, where the memory model surely allows it: nothing orders the
// latest write before the load, nobody has read it yet, and no SC fence has run since. Each write is missed once.
#pragma once

#include <map>

#include "check/orderings.h"

namespace heddle {

class StaleReads {
 public:
  StaleReads(const Kernel& kernel, Orderings& orderings);

  void before_write(const Access& access);
  /// Returns the lanes of a load that were given the older value.
  LaneMask after_access(const Access& access);
  void forget(const Region& region) {
    unseen_.erase(unseen_.lower_bound(region.bytes), unseen_.lower_bound(region.bytes + region.size));
  }
  void forget_all() { unseen_.clear(); }

 private:
  struct Write {
    uint64_t before = 0;
    unsigned size = 0;
    Agent agent;
    unsigned lane = 0;
    uint32_t time = 0;
  };

  bool follows(const Access& access) const { return in_shared_memory_ || access.region.space == Space::global; }
  void forget_overlapping(const std::byte* address, unsigned size);

  Orderings& orderings_;
  bool in_shared_memory_;  // some strong load may read it
  std::map<const std::byte*, Write> unseen_;
};

}  // namespace heddle

// Lets a strong load see the value before the latest, where the memory model surely allows it: nothing orders the
// latest write before the load, nobody has read it yet, and no SC fence has run since. Each write is missed once.
#pragma once

#include <map>

#include "check/orderings.h"

namespace heddle {

class StaleReads {
 public:
  explicit StaleReads(Orderings& orderings) : orderings_(orderings) {}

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

  void forget_overlapping(const std::byte* address, unsigned size);

  Orderings& orderings_;
  std::map<const std::byte*, Write> unseen_;
};

}  // namespace heddle

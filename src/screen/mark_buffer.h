// Gathers one worker's marks for the planes of AllocationShadow, so that a word of a plane takes one atomic update
// rather than one for each access.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <vector>

#include "screen/allocation_shadow.h"

namespace heddle::screen {

class MarkBuffer {
 public:
  /// The key of a plane's first word. The next word has the next key.
  uint64_t key_of(AllocationShadow& shadow, unsigned plane);

  void add(uint64_t key, uint64_t bits) {
    Entry& entry = entries_[(key * kScatter) >> (64 - kIndexBits)];
    if (entry.key != key) {
      if (entry.key != 0) evict(entry);
      entry = {key, 0};
    }
    entry.bits |= bits;
  }
  /// For AllocationShadow::Guess.
  void count_written(uint64_t key, uint64_t bytes) { plane_of(key).bytes_written += bytes; }
  void flush();

 private:
  static constexpr unsigned kIndexBits = 9, kPlaneShift = 36;

  struct Entry {
    uint64_t key = 0, bits = 0;
  };
  struct alignas(64) Plane {
    AllocationShadow* shadow = nullptr;
    unsigned number = 0;
    uint64_t bytes_written = 0;
  };

  Plane& plane_of(uint64_t key) { return planes_[(key >> kPlaneShift) - 1]; }
  static uint64_t index_of(uint64_t key) { return key & ((uint64_t{1} << kPlaneShift) - 1); }
  void evict(const Entry& entry);

  std::vector<Entry> entries_;
  std::vector<Plane> planes_;
  boost::unordered_flat_map<std::pair<AllocationShadow*, unsigned>, uint64_t> keys_;
};

}  // namespace heddle::screen

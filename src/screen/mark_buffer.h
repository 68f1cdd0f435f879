// Gathers one worker's marks for the planes of AllocationShadow, so that a word of a plane takes one atomic update
// rather than one for each access.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <vector>

#include "screen/allocation_shadow.h"

namespace heddle::screen {

class MarkBuffer {
 public:
  explicit MarkBuffer(Suspects& suspects) : suspects_(suspects) {}

  /// The key of a plane's first word. The next word has the next key.
  uint64_t key_of(AllocationShadow& shadow, unsigned plane);

  /// Returns those of the bits that were still in the buffer.
  uint64_t add(uint64_t key, uint64_t bits) {
    Entry& entry = entries_[(key * kScatter) >> (64 - kIndexBits)];
    if (entry.key != key) {
      if (entry.key != 0) evict(entry);
      entry = {key, 0};
    }
    const uint64_t repeated = entry.bits & bits;
    entry.bits |= bits;
    return repeated;
  }
  /// Some granules of this word have been written twice.
  void suspect(uint64_t key, uint64_t bits);
  void flush();

 private:
  static constexpr unsigned kIndexBits = 9, kPlaneShift = 36;
  static constexpr uint64_t kScatter = 0x9e37'79b9'7f4a'7c15;

  struct Entry {
    uint64_t key = 0, bits = 0;
  };
  struct Plane {
    AllocationShadow* shadow = nullptr;
    unsigned number = 0;
  };

  const Plane& plane_of(uint64_t key) const { return planes_[(key >> kPlaneShift) - 1]; }
  static uint64_t index_of(uint64_t key) { return key & ((uint64_t{1} << kPlaneShift) - 1); }
  void evict(const Entry& entry);

  Suspects& suspects_;
  std::vector<Entry> entries_;
  std::vector<Plane> planes_;
  boost::unordered_flat_map<std::pair<AllocationShadow*, unsigned>, uint64_t> keys_;
};

}  // namespace heddle::screen

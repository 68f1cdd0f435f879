#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <map>
#include <vector>

#include "engine/memory.h"

namespace heddle {

/// Lines of global memory, and lines of the memory that blocks own (in any block).
class Suspects {
 public:
  static constexpr uint64_t kLineBytes = 128;

  bool empty() const { return !everything_ && owned_.empty() && global_.empty(); }
  uint64_t lines() const;
  bool contains(const Region& region, uint64_t offset) const;
  /// False if no line of the region is suspect.
  bool touches(const Region& region) const;
  bool touches_shared() const { return everything_ || !owned_.empty(); }
  void add(const Region& region, uint64_t offset, uint64_t size = 1);
  /// Returns whether anything was new.
  bool merge(const Suspects& other);
  void add_everything() { everything_ = true; }

 private:
  using Lines = boost::unordered_flat_map<uint64_t, uint64_t>;  // 64 lines to an entry

  const Lines* lines_of(const Region& region) const;

  bool everything_ = false;
  std::map<ptx::Space, Lines> owned_;
  std::map<uint64_t, Lines> global_;  // by Allocation::id
};

}  // namespace heddle

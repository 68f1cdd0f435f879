// A vector clock that scales to any number of threads. It is an immutable Patricia tree (Okasaki and Gill, 1998) with a
// leaf for each warp that it knows of, so copies are free and a join visits only the parts in which two clocks differ.
// Each block counts its own time, and a barrier of the whole block is one leaf.
#pragma once

#include <boost/intrusive_ptr.hpp>
#include <cstdint>

#include "engine/lanes.h"

namespace heddle {

/// Who acts: a warp of a block, or something that acts on the block's behalf.
struct Agent {
  static constexpr uint16_t kWholeBlock = 0xffff;

  uint32_t block = 0;  // counts blocks in the order in which they start
  uint16_t warp = 0;
  bool operator==(const Agent&) const = default;
};

struct ClockNode;
void intrusive_ptr_add_ref(const ClockNode* node);
void intrusive_ptr_release(const ClockNode* node);

/// Not for use from several threads.
class Clock {
 public:
  Clock() = default;
  /// Knows what these lanes did up to and including `time`, which is at least 1.
  Clock(Agent agent, LaneMask lanes, uint32_t time);

  bool empty() const { return !root_; }
  /// The agent's lanes whose accesses at `time` are known.
  LaneMask covers(Agent agent, uint32_t time) const;
  void join(const Clock& other);
  /// True only if they are the same tree.
  bool operator==(const Clock&) const = default;

 private:
  boost::intrusive_ptr<const ClockNode> root_;
};

}  // namespace heddle

// Each block's logical time. An access is stamped with it, and it advances whenever a clock has captured it.
#pragma once

#include <vector>

#include "check/order/clock.h"
#include "engine/block.h"

namespace heddle {

class BlockTimes {
 public:
  struct Life {
    uint64_t index = 0;    // in the grid
    uint32_t cluster = 0;  // the Agent::block of its rank 0
    uint32_t now = 1;
    uint32_t known_to_all = 0;  // every thread of the block knows what all did up to here
    uint32_t last_barrier = 0;
    uint32_t published = 0;  // other blocks can never learn of anything later, once it has finished
    bool has_exits = false;
    bool finished = false;
    bool is_traced = true;  // see Orderings
  };

  explicit BlockTimes(uint32_t first_id = 0) : first_id_(first_id) {}

  void start(const Block& block) {
    const auto id = static_cast<uint32_t>(first_id_ + lives_.size());
    if (ids_.size() <= block.serial) ids_.resize(block.serial + 1);
    ids_[block.serial] = id;
    lives_.push_back({.index = block.index, .cluster = id - block.rank});
  }

  /// Whether the block is one of this launch.
  bool holds(uint32_t id) const { return id - first_id_ < lives_.size(); }
  uint32_t id_of(const Block& block) const { return ids_[block.serial]; }
  Agent agent_of(const Warp& warp) const { return {id_of(*warp.block), static_cast<uint16_t>(warp.index)}; }
  Life& operator[](uint32_t id) { return lives_[id - first_id_]; }
  const Life& operator[](uint32_t id) const { return lives_[id - first_id_]; }
  Life& of(const Block& block) { return (*this)[id_of(block)]; }

  /// The narrowest scope that holds both blocks.
  Scope scope_between(uint32_t a, uint32_t b) const {
    if (a == b) return Scope::cta;
    return (*this)[a].cluster == (*this)[b].cluster ? Scope::cluster : Scope::gpu;
  }

 private:
  uint32_t first_id_;
  std::vector<Life> lives_;
  std::vector<uint32_t> ids_;  // by Block::serial
};

}  // namespace heddle

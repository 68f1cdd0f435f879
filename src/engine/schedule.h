#pragma once

#include <cstdint>

#include "session/settings.h"

namespace heddle {

/// Decides every choice that CUDA leaves open in one execution of a launch. With one worker, it decides them all.
struct Schedule {
  enum class Interleaving : uint8_t {
    none,      // a warp runs until it waits
    in_turn,   // every lane group makes one strong access in each round
    random,    // and warps have changing priorities, and groups come apart
    stepwise,  // one random lane moves at a time
  };

  BlockOrder order = BlockOrder::ascending;
  uint32_t room = 1;        // clusters that may be resident at once
  bool fills_room = false;  // otherwise another starts only while the resident ones wait
  bool isolated = false;    // clusters cannot affect each other, so each worker runs one at a time, with its own seed
  bool descending = false;  // warps and lanes
  Interleaving interleaving = Interleaving::none;
  bool reads_stale = false;  // a strong load may miss the latest write
  bool has_budget = false;   // gives up on a wait that it cannot prove endless
  uint64_t seed = 0;
};

}  // namespace heddle

// Finds the code that is better run one lane at a time: loops in which each lane walks its own stretch of memory, for
// its own number of rounds. Side by side, every load of theirs is a gather and most lanes are idle.
#pragma once

#include "jit/compiler/shapes.h"

namespace heddle::jit {

constexpr size_t kMostRegionSteps = 1024;

/// If all that can run between this block and some later one is such loops and other code without effects, returns
/// that later block, where every lane arrives. Otherwise kNone.
uint32_t find_lane_region(const Graph& graph, const Shapes& shapes, uint32_t before);

/// Whether a load in each round of the loop moves on through memory, so that its bounds test ends the loop at last.
bool must_leave_window(const Graph& graph, const Shapes& shapes, uint32_t header);

}  // namespace heddle::jit

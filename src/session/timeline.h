// What the blocks and warps of one execution did, cut down to what a page can show.
#pragma once

#include <string>
#include <vector>

#include "session/finding.h"

namespace heddle {

/// The topic under which an encoded Timeline is attached to the journal.
constexpr const char* kTimelineTopic = "timeline";

// clang-format off
enum class Act : uint8_t { block_start, block_end, read, write, atomic, fence, collective, arrive, barrier, exit, split };
// clang-format on

struct Step {
  Act act = Act::read;
  uint64_t block = 0;  // linear
  uint32_t warp = 0;
  uint32_t lanes = 0;           // for a barrier, the warps that meet
  uint32_t live = 0;            // the warp's lanes that have not exited; for a split, those that reach it
  uint32_t site = 0;            // in Timeline::sites
  uint32_t memory = 0;          // in Timeline::memories
  uint64_t first = 0, end = 0;  // the bytes of it that the lanes span
};

struct Timeline {
  Execution execution;
  std::string kernel;
  Dim3 grid, block;
  std::vector<Site> sites;
  std::vector<std::string> memories;
  std::vector<Step> steps;
  uint64_t omitted = 0;  // steps
};

}  // namespace heddle

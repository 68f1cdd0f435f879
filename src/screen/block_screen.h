// Finds the possible races among the threads of one running block. It is reused for block after block.
#pragma once

#include <array>

#include "screen/fast_path.h"
#include "screen/line_table.h"

namespace heddle::screen {

class BlockScreen {
 public:
  explicit BlockScreen(const Launch& launch) : shared_bytes_(launch.shared_bytes()) {}

  void start();
  void end(Suspects& suspects) { lines_.publish(suspects); }

  // As in fast_path.h.
  void touch_range(const Probe& probe, const Warp& warp, LaneMask lanes, uint64_t offset, uint64_t size);
  void touch_run(const Probe& probe, const Warp& warp, LaneMask lanes, int64_t origin);
  void touch_each(const Probe& probe, const Warp& warp, LaneMask lanes, const uint64_t* offsets);

  void exit(uint32_t warp, LaneMask lanes) { exited_[warp] |= lanes; }
  /// All the live lanes of the warp have met.
  void sync_warp(uint32_t warp);
  /// All the live threads of the block have met. Returns whether any had touched memory and exited instead.
  bool sync_block();
  void suspect_orphaned_writes(const Region& shared, Suspects& suspects) const;

 private:
  Visit begin_visit(const Probe& probe, const Warp& warp, LaneMask lanes);
  void touch_lines(const Probe& probe, Visit visit, unsigned lane, uint64_t offset);
  void orphan(Stamp since, const std::array<LaneMask, kMaxWarpsPerBlock>& lanes);
  void advance_all();
  void restart_time();

  uint32_t shared_bytes_;
  Stamp floor_ = 0;
  std::array<Stamp, kMaxWarpsPerBlock> now_{};  // by warp
  // By warp, since the last block barrier:
  std::array<LaneMask, kMaxWarpsPerBlock> touched_{}, exited_{};
  std::array<LaneMask, kMaxWarpsPerBlock> orphaned_in_warp_{};

  Cells shared_;
  bool shared_is_reusable_ = false;  // all its stamps will fall below the next floor
  LineTable lines_;
};

}  // namespace heddle::screen

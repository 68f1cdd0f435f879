// Finds the possible races among the threads of one running block. It is reused for block after block.
#pragma once

#include <array>

#include "engine/observer.h"
#include "screen/line_table.h"

namespace heddle::screen {

class BlockScreen {
 public:
  explicit BlockScreen(uint32_t warps) : warps_(warps) {}

  void start(const Block& block);
  void end(Suspects& suspects) { lines_.publish(suspects); }

  void touch_shared(const Access& access, Suspects& suspects);
  void touch_global(const Access& access, AllocationShadow& shadow, Suspects& suspects);

  void exit(uint32_t warp, LaneMask lanes) { exited_[warp] |= lanes; }
  /// All the live lanes of the warp have met.
  void sync_warp(uint32_t warp);
  /// All the live threads of the block have met.
  void sync_block();

 private:
  Visit begin_visit(const Access& access);
  void orphan(Stamp since, const std::array<LaneMask, kMaxWarpsPerBlock>& lanes);
  void advance_all();
  void restart_time();

  uint32_t warps_;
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

// One worker's loop: gives the warps of its resident clusters their turns, round after round, and starts more clusters.
#pragma once

#include <optional>

#include "engine/grid.h"

namespace heddle {

class Runner final : NextBlocks {
 public:
  Runner(Grid& grid, Worker& worker);
  /// Leaves unfinished clusters with the grid.
  ~Runner();
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  Grid::End run();

 private:
  bool claim_place();
  bool start_another();
  bool replace(Block& block) override;
  bool retire_finished();
  uint64_t random();

  /// These return whether any warp did more than wait.
  bool give_turn(Warp& warp, LaneMask held_back = 0);
  bool run_block(Block& block);
  bool run_block_at_random(Block& block);
  bool run_one_lane();
  bool run_round();

  bool proves_stall(uint64_t rounds);
  bool all_workers_stuck(uint64_t rounds);

  Grid& grid_;
  Worker& worker_;
  const Schedule& schedule_;
  std::vector<PooledCluster> resident_, spare_;
  uint64_t next_place_ = 0, end_place_ = 0;  // claimed, and not yet started
  uint32_t seats_ = 0;                       // of the device's room
  bool replaced_ = false;                    // a cluster has finished without leaving its seat
  std::optional<StallProof> proof_;
  uint64_t random_state_, rounds_ = 0, turns_ = 0;
};

}  // namespace heddle

// One worker's part of the screen. It hears the engine's events, and sends each access either to its block's records or
// straight into a plane.
#pragma once

#include <deque>

#include "screen/attempt.h"
#include "screen/block_screen.h"
#include "screen/mark_buffer.h"
#include "screen/suspects.h"

namespace heddle::screen {

inline BlockScreen& screen_of(const Block& block) { return *block.screen; }

class alignas(64) Watcher final : public Observer {
 public:
  explicit Watcher(Attempt& attempt) : attempt_(attempt), number_(++attempt.workers) {}

  void on_block_start(Block& block) override;
  void on_block_end(Block& block) override;
  void on_exit(Warp& warp, const Instruction& instruction, LaneMask lanes) override;
  void on_collective(Warp& warp, const Instruction& instruction, LaneMask lanes) override;
  void on_barrier(const BarrierPhase& phase) override;
  void before_access(const Access& access) override;

  /// An asynchronous access is taken to be unordered with all others, since the screen does not follow the waits for
  /// it.
  Probe make_probe(uint32_t pc, const MemoryForm& form, Region& region, bool is_async = false);
  /// Hands everything over to the allocations' shadows, even of blocks that have not ended.
  void finish();

  Suspects suspects;
  MarkBuffer marks;
  UndoLog undo_log;

 private:
  struct CachedProbe {
    const Region* region = nullptr;
    Probe probe;
  };

  void choose_plane(Probe& probe);
  bool is_as_planned(const BarrierPhase& phase, bool whole_block) const;
  void suspect_all(const Access& access);
  void touch(const Probe& probe, const Access& access);

  Attempt& attempt_;
  unsigned number_;                                        // from 1
  boost::unordered_flat_map<uint64_t, uint64_t*> copies_;  // of planes, by their keys
  boost::unordered_flat_map<const Region*, AllocationShadow*> shadows_;
  std::vector<CachedProbe> probes_;  // by site
  std::deque<BlockScreen> blocks_;
  std::vector<BlockScreen*> idle_;
};

}  // namespace heddle::screen

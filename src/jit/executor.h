// Runs one worker's warps in one program, and hands them back to the interpreter in a state that it could have reached.
#pragma once

#include "jit/sites.h"

namespace heddle::jit {

class Executor : Session {
 public:
  Executor(std::shared_ptr<const Program> program, Worker& worker, bool screened);

  const Program& program() const { return *program_; }
  /// As in FastTier. They return false if the warps were not in a state that the code can take.
  bool run_block(Block& block);
  bool run_loop(Warp& warp);
  /// The instruction whose test failed in the last run, or kEnded.
  uint32_t take_blame() { return std::exchange(blame, kEnded); }

 private:
  static bool call(Context* context, uint32_t pc, LaneMask lanes, LaneMask group);

  Frame& frame_of(uint32_t warp) { return *reinterpret_cast<Frame*>(frames_.data() + (warp * frame_slots_)); }
  void move_to(Block& next);
  bool take(const Warp& warp);
  Frame* run(uint32_t first, uint32_t end);
  bool pass_barrier();
  void retire_lanes(Warp& warp, LaneMask live);
  void hand_back(Frame& frame, bool has_run);

  struct alignas(Frame) FrameSlot {
    std::array<std::byte, alignof(Frame)> bytes;
  };

  std::shared_ptr<const Program> program_;
  const Kernel& kernel_;
  const Instruction* exit_ = nullptr;
  size_t frame_slots_;
  std::vector<FrameSlot> frames_;
  std::vector<Site> sites_;
  bool regrouped_ = false;  // a handler has filed some of the running lanes itself
};

}  // namespace heddle::jit

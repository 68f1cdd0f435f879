// Runs blocks that share atomics on all cores, in an order that does not depend on the number of cores.
//
// The idea is that of deterministic multithreading with a parallel commit (Bergan et al., CoreDet, 2010). A fixed
// number of processors each run their own blocks, and time is cut into epochs of two halves:
//
// 1. All processors run at once, each until it is about to do what another block could notice, such as an atomic.
//    Strong reads need not stop, since nothing writes their locations in this half.
// 2. Each processor takes its turn, in the order of their numbers. Atomics at different addresses do not affect each
//    other, so the cores share them out by address, and the result is still that of this order.
//
// Plain accesses take no turn: if their order matters they race, which the screen notices. A processor is a fiber, so
// it can stop in the middle of compiled code.
#pragma once

#include <algorithm>
#include <functional>

#include "engine/atomic_update.h"
#include "support/function_ref.h"

namespace heddle {

/// What a turn is for.
enum class Turn : uint8_t {
  memory,       // it may read and write anything
  bookkeeping,  // it touches none of the kernel's memory
  next_block,   // the same. It is held back until most processors want one, so that their long stretches coincide
};

/// A warp's atomic, or strong store, on words of 4 or 8 bytes.
struct WarpUpdate {
  const AtomicForm* form = nullptr;
  AtomicLanes to;
  unsigned word_bytes = 0;
  PerLane<uint64_t> values;  // the operands, and afterwards what the words held
  PerLane<uint64_t> replacements;
};

/// After any call but `defer`, the caller may be on another thread. So never make one in a `catch` block.
class Processor {
 public:
  /// Returns once `step` has run in this processor's turn, perhaps on another stack. Passes its exceptions on.
  virtual void take_turn(Turn turn, FunctionRef step) = 0;
  /// The same as a turn that calls `update_lanes`, but it leaves the cores free to work side by side.
  virtual Updated update(WarpUpdate& update) = 0;
  /// Has `step` run at the end of this epoch's first half, when no processor runs, in the order of their numbers.
  virtual void defer(std::function<void()> step) = 0;

  /// A loop that waits by reading must let the epoch end.
  void before_strong_read() {
    if (++reads_ % kReadsInEpoch == 0) sit_out_epoch();
  }

 protected:
  ~Processor() = default;

 private:
  static constexpr uint32_t kReadsInEpoch = 256;

  virtual void sit_out_epoch() = 0;

  uint32_t reads_ = 0;
};

/// Does what `update_lanes` would in the processor's turn.
template <class Word, class Lane>
Updated post_update(Processor& processor, const AtomicForm& atomic, AtomicLanes to, const Lane* operands,
                    const Lane* replacements, Lane* olds) {
  WarpUpdate update;
  update.form = &atomic;
  update.to = to;
  update.word_bytes = sizeof(Word);
  std::copy_n(operands, kWarpSize, update.values.begin());
  std::copy_n(replacements, kWarpSize, update.replacements.begin());
  const Updated updated = processor.update(update);
  for (const unsigned lane : EachLane{to.lanes}) olds[lane] = static_cast<Lane>(update.values[lane]);
  return updated;
}

/// Runs `step` in the processor's turn, or at once if there is no processor.
template <class Step>
[[gnu::always_inline]] inline auto in_turn(Processor* processor, Turn turn, Step step) {
  if (processor == nullptr) return step();
  decltype(step()) result{};
  processor->take_turn(turn, [&] { result = step(); });
  return result;
}

/// Runs `step`, which carries out the instruction, when the order of the processors allows.
template <class Step>
[[gnu::always_inline]] inline auto in_order(Processor* processor, const Instruction& instruction, Step step) {
  if (processor == nullptr || !instruction.is_ordered) return step();
  if (instruction.op != Op::load) return in_turn(processor, Turn::memory, step);
  processor->before_strong_read();
  return step();
}

/// Processors with one core never run at the same time.
constexpr unsigned core_of(unsigned processor, unsigned processors, unsigned cores) {
  return processor * cores / processors;
}

/// Calls `task(number, processor)` for each processor, and returns when all have. The task must not throw.
void run_on_processors(unsigned processors, unsigned cores, const std::function<void(unsigned, Processor&)>& task);

}  // namespace heddle

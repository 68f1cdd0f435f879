// The compiled code of one kernel for one block shape, and the decision to make it or make it anew.
#pragma once

#include <atomic>
#include <chrono>
#include <mutex>

#include "engine/launch.h"
#include "jit/program.h"
#include "session/settings.h"

namespace heddle::jit {

using Clock = std::chrono::steady_clock;

/// Safe to use from any thread. One worker compiles while the others go on interpreting.
class Version {
 public:
  /// Kept with the kernel.
  static Version& of(const Launch& launch, bool screened, std::string_view cpu);
  Version(const Launch& launch, bool screened, std::string_view cpu);

  /// Counts the programs that there have been.
  uint32_t generation() const { return generation_.load(std::memory_order_acquire); }
  std::shared_ptr<const Program> program() const;
  bool has_failed() const { return failed_; }

  /// The interpreter has taken this much more time, and is expected to need `ahead` for the rest of the launch.
  void note_interpreted(Clock::duration spent, Clock::duration ahead, const Settings& settings);
  void note_spent(Clock::duration spent) { unweighed_ += spent.count(); }
  /// A test in compiled code has failed.
  void note_failure(uint32_t pc, Clock::duration cost, const Settings& settings);

 private:
  Clock::duration cost_of_compiling() const;
  /// Tries the disk once the prospect of a saving is slight, and the compiler once it outweighs the cost.
  void consider(const Recipe& recipe, Clock::duration saving, const Settings& settings);
  void build(const Recipe& recipe, bool may_compile, const Settings& settings);

  Recipe recipe_;
  std::mutex deciding_;
  mutable std::mutex publishing_;
  std::shared_ptr<const Program> program_;
  std::atomic<uint32_t> generation_ = 0;
  std::atomic<bool> failed_ = false;
  std::atomic<Clock::rep> unweighed_ = 0;
  Clock::duration lost_{};          // in the interpreter, since the last program
  Clock::duration next_look_{};     // at the disk
  std::vector<uint32_t> failures_;  // by pc, since the last program
};

}  // namespace heddle::jit

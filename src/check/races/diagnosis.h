// What one pass over a schedule asks of the next. Passes are deterministic, so they see the same accesses.
//
// To explain a race costs far more than to find it, so a pass explains as little as it can:
//
// - The compiler loads speculatively, so a plain load that races counts only if its value is used. The load may have
//   run before the write that it races with. So it is noted, and its value is tainted and followed in the next pass.
// - If blocks do not signal to each other, an error is explained in a *sample*: a run of just its two blocks. The whole
//   launch then only counts the races of those instructions.
// - If they do, cures are followed for a few *traced* blocks (see Orderings). Races from other blocks are counted with
//   an error of the same instructions, and if there is none, another pass traces more.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "engine/kernel.h"
#include "session/finding.h"

namespace heddle {

struct Diagnosis {
  struct Load {
    uint32_t pc, block, thread, time;
    uint64_t offset;
    auto operator<=>(const Load&) const = default;
  };
  /// An allocation's bytes, or null for shared memory, and an offset.
  using Word = std::pair<const std::byte*, uint64_t>;
  /// The races that one finding can speak for.
  struct Span {
    uint32_t low_pc, high_pc;
    bool is_between_blocks;
    auto operator<=>(const Span&) const = default;
  };

  /// How closely a pass looks. At the first error, a pass that could look closer stops.
  enum class Depth : uint8_t {
    races,
    fences,      // also which fence would cure each race, which can make it a warning
    everything,  // also shuffles, and the use of loaded values; only the interpreter tells of those
  };

  Depth depth = Depth::races;
  bool may_restart = false;  // a pass can be given up for another
  std::set<Word> polled;     // kept only if the kernel has volatile stores

  std::map<Load, uint32_t> doubted;  // with the bytes that raced
  std::set<uint32_t> used;           // loads, by pc, that were seen to use a raced value
  size_t most_doubted = 1 << 10;     // for each pc
  unsigned passes = 0;

  std::map<Span, Finding> errors;   // that the last pass has proved
  std::map<Span, Finding> sampled;  // and that samples have

  std::optional<std::set<uint32_t>> traced;  // blocks, numbered as they start; without a set, all
  unsigned tracings = 0;                     // how often that set has grown
  bool traces_all = false;  // from the next pass on: cures make warnings of races here, so each needs its own

  bool explains() const { return depth != Depth::races; }
  void start_schedule(const Kernel& kernel);
  void trace_all();
  /// An error between blocks speaks for those within one too.
  const Finding* sample_for(Span span) const;
};

}  // namespace heddle

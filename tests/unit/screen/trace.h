// Launches written as lists of events, played to the screen without the engine.
#pragma once

#include <set>
#include <vector>

#include "screen/screen.h"

namespace heddle::testing {

constexpr unsigned kTraceWarps = 3;
constexpr unsigned kShared = 0, kRegions = 3;  // the other regions are allocations
constexpr uint64_t kRegionBytes = 4096 + 1024;

struct Event {
  enum class Kind : uint8_t { access, sync_warp, barrier, exit };
  Kind kind = Kind::access;
  unsigned warp = 0;
  LaneMask lanes = 0;  // for a barrier, the warps that take part
  unsigned region = kShared;
  MemoryForm form;
  Access::Pattern pattern = Access::Pattern::scattered;
  PerLane<uint64_t> offsets{};
  uint32_t repeats = 1;
};

using Trace = std::vector<std::vector<Event>>;           // by block
using Places = std::set<std::pair<unsigned, uint64_t>>;  // a region, and a byte or line in it

/// Every write inverts a byte's low seven bits as they were at the start, and defines it.
class Player {
 public:
  Player();

  /// Plays blocks on up to `threads` threads, from the start again whenever the screen wants that.
  Screen& play(const Trace& trace, unsigned threads = 1);
  Places suspect_lines() const;
  Allocation& allocation(unsigned region) { return allocations_[region - 1]; }
  bool is_as_at_start();

  static std::byte byte_at_start(uint64_t offset) { return static_cast<std::byte>(offset % 127); }
  static bool is_defined_at_start(unsigned region, uint64_t offset) { return region == 1 || offset % 1000 < 300; }

 private:
  void play_block(const std::vector<Event>& events, Worker& worker);

  Launch launch_;
  std::array<std::vector<std::byte>, kRegions - 1> bytes_;
  std::array<Allocation, kRegions - 1> allocations_;
  std::optional<Screen> screen_;
};

}  // namespace heddle::testing

// A race detector written to be obviously right rather than fast: it keeps every event of every thread, draws the edges
// that the PTX memory model names, and compares all pairs.
#pragma once

#include <set>

#include "engine/worker.h"

namespace heddle::testing {

class ReferenceDetector : public Observer {
 public:
  /// The PTX lines of each racing pair, lower first.
  std::set<std::pair<uint32_t, uint32_t>> races() const;

  void after_access(const Access& access) override;
  void on_fence(Warp& warp, const Instruction& instruction, LaneMask lanes) override;
  void on_collective(Warp& warp, const Instruction& instruction, LaneMask lanes) override;
  void on_barrier(const BarrierPhase& phase) override;

 private:
  using Thread = std::pair<uint64_t, unsigned>;  // block, and thread in it
  using Byte = std::pair<uint64_t, uint64_t>;    // 0 for global memory or 1 + the block, and the offset

  struct Event {
    Thread thread;
    MemoryForm form;
    bool is_fence = false, reads = false, writes = false, uses_value = false;
    Byte first;
    uint32_t line = 0;
    std::set<size_t> before;    // base causality order
    std::set<size_t> observed;  // the writes that it observes
  };

  size_t add(Event event);
  void meet(const std::vector<Thread>& threads);
  bool morally_strong(const Event& a, const Event& b) const;
  void acquire(size_t acquirer, size_t read);
  bool causes(size_t first, size_t second) const;

  std::vector<Event> events_;
  std::map<Thread, std::set<size_t>> past_;
  std::map<Byte, size_t> last_write_;
};

}  // namespace heddle::testing

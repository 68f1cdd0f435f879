// Where another thread may wait for one: at a barrier, a collective, an SC fence or the end of a launch.
#pragma once

#include "explore/problem.h"

namespace heddle::explore {

/// Waits that may order no memory.
enum class LooseWait : uint8_t { collective, exit, arrival };

/// Those that executions have shown. Assuming the others too would put a cycle into any loop that polls and votes.
struct SeenWaits {
  bool exit_releases = false;        // a barrier or a collective has gone on without a thread that had ended
  std::array<bool, 3> after_poll{};  // by LooseWait; see poll_waits.h
};

struct Waiter {
  enum class At : uint8_t { meeting, sc_fence, start };
  unsigned step;
  At at;
  bool is_ordered;
};

class Waiters {
 public:
  Waiters(const Problem& problem, SeenWaits seen);
  /// Those who may wait for a thread at `step`, which has made `read` before.
  std::vector<Waiter> at(unsigned step, unsigned read) const;

 private:
  const Problem& problem_;
  SeenWaits seen_;
  std::vector<unsigned> sc_fences_, meetings_;
};

}  // namespace heddle::explore

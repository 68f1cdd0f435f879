// The steps that the search makes after a read: later in its thread, or in a thread that has waited for that one at a
// barrier, a collective, an SC fence or the end of a launch.
#pragma once

#include <map>

#include "explore/problem.h"

namespace heddle::explore {

struct Sequel {
  IndexSet all;
  IndexSet in_others;    // threads
  IndexSet unordered;    // in others, after a wait that may order no memory
  IndexSet independent;  // of the value read
  IndexSet unfenced;     // the way there need not acquire what was read and release it again
};

class Sequels {
 public:
  /// `exits_release` if a thread's end can let others through a barrier.
  Sequels(const Problem& problem, bool exits_release);
  /// `in_shared_memory` if only its own cluster needs to be reached by a fence.
  const Sequel& of(unsigned read, bool in_shared_memory);

 private:
  const Part& part_of(unsigned step) const { return problem_.parts[problem_.part_of_step(step)]; }
  bool is_sc_fence(unsigned step) const;
  /// Calls `visit(step, whether memory is ordered)` for each step at which another thread may wait for this one.
  template <class Visit>
  void each_waiter(unsigned step, Visit visit) const;
  Sequel work_out(unsigned read, bool in_shared_memory) const;

  const Problem& problem_;
  bool exits_release_;
  std::vector<unsigned> sc_fences_, meetings_;
  std::map<std::pair<unsigned, bool>, Sequel> known_;
};

}  // namespace heddle::explore

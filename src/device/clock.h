// Happens-before between tasks. Tasks are laid on chains, each of which is totally ordered, and a clock holds how far
// along every chain it reaches. There are about as many chains as tasks that can be under way at once.
#pragma once

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <cstdint>

namespace heddle::device {

/// Names one task. Times count from 1.
struct Epoch {
  uint32_t chain = 0, time = 0;
};

class Clock {
 public:
  uint32_t chains() const { return times_.size(); }
  uint32_t operator[](uint32_t chain) const { return chain < chains() ? times_[chain] : 0; }

  bool covers(Epoch epoch) const { return (*this)[epoch.chain] >= epoch.time; }
  bool covers(const Clock& other) const {
    for (uint32_t chain = 0; chain < other.chains(); ++chain) {
      if (other.times_[chain] > (*this)[chain]) return false;
    }
    return true;
  }

  void join(Epoch epoch) {
    if (chains() <= epoch.chain) times_.resize(epoch.chain + 1);
    times_[epoch.chain] = std::max(times_[epoch.chain], epoch.time);
  }
  void join(const Clock& other) {
    if (chains() < other.chains()) times_.resize(other.chains());
    std::transform(other.times_.begin(), other.times_.end(), times_.begin(), times_.begin(), std::ranges::max);
  }

 private:
  boost::container::small_vector<uint32_t, 4> times_;
};

/// A point in a stream or a graph.
struct Position {
  Clock clock;
  uint32_t chain = 0;  // where the next task is laid, if it can be
};

/// Lays a task at the end of a chain that `position` covers, and moves `position` past it. `placed` covers every task.
inline Epoch place(Position& position, Clock& placed) {
  const auto can_extend = [&](uint32_t chain) { return position.clock[chain] == placed[chain]; };
  if (!can_extend(position.chain)) {
    for (position.chain = 0; !can_extend(position.chain);) ++position.chain;
  }
  const Epoch epoch{position.chain, placed[position.chain] + 1};
  placed.join(epoch);
  position.clock.join(epoch);
  return epoch;
}

}  // namespace heddle::device

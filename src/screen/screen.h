// The first of two race checks. The screen runs at full speed on all cores and only answers "which memory might have
// a race?". It may suspect too much but never too little. Where it suspects anything, the launch is rolled back and
// repeated under the exact detector in check/, which then watches that memory alone.
#pragma once

#include <memory>

#include "engine/worker.h"
#include "screen/footprint.h"

namespace heddle {

/// Lines of global memory, and lines of shared memory (in any block).
class Suspects {
 public:
  static constexpr uint64_t kLineBytes = 128;

  bool empty() const { return !everything_ && shared_.empty() && global_.empty(); }
  bool contains(const Region& region, uint64_t offset) const;
  /// False if no line of the region is suspect.
  bool touches(const Region& region) const;
  void add(const Region& region, uint64_t offset);
  /// Returns whether anything was new.
  bool merge(const Suspects& other);
  void add_everything() { everything_ = true; }

 private:
  bool everything_ = false;
  std::vector<bool> shared_;
  std::map<uint64_t, std::vector<bool>> global_;  // by Allocation::id
};

/// One attempt at one launch. Only one exists at a time.
class Screen {
 public:
  explicit Screen(const Launch& launch);
  ~Screen();

  /// Adds an observer to the worker. Workers run at once, and a block may move from one to another between turns.
  void watch(Worker& worker);

  // These are called after the workers have stopped, whether or not the launch finished.
  Suspects suspects() const;
  /// Leaves AllocationUse::pcs empty.
  Footprint footprint() const;
  /// Puts global memory and its definedness back as they were. Otherwise the attempt stands.
  void roll_back();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace heddle

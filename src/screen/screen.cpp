#include "screen/screen.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <utility>

#include "screen/page_reserve.h"
#include "screen/watcher.h"

namespace heddle {

struct Screen::State {
  explicit State(const Launch& launch) : attempt(launch) {}

  screen::Attempt attempt;
  std::deque<screen::Watcher> watchers;

  bool finished = false;
  Suspects suspects;
  Footprint footprint;
  std::vector<Signal> signals;

  State& finish() {
    if (std::exchange(finished, true)) return *this;
    for (screen::Watcher& watcher : watchers) {
      watcher.finish();
      suspects.merge(watcher.suspects);
    }
    std::ranges::sort(attempt.shadows, {}, [](const auto* shadow) { return shadow->allocation.id; });
    for (screen::AllocationShadow* shadow : attempt.shadows)
      footprint.push_back(shadow->sweep(suspects, signals, watchers.size()));
    attempt.learn();
    return *this;
  }
};

void expect_to_screen(uint64_t bytes) {
  constexpr uint64_t kLeastBytes = 1 << 20, kBytesPerShadowByte = 4;
  if (bytes < kLeastBytes) return;
  screen::fill_reserve(bytes - std::min(bytes, screen::UndoLog::pooled_bytes()) + (bytes / kBytesPerShadowByte));
}

Screen::Screen(const Launch& launch) : state_(std::make_unique<State>(launch)) { screen::stop_filling_reserve(); }

Screen::~Screen() {
  for (screen::AllocationShadow* shadow : state_->finish().attempt.shadows) shadow->end_attempt();
}

void Screen::watch(Worker& worker) {
  const std::lock_guard lock(state_->attempt.mutex);
  while (state_->watchers.size() <= worker.core) state_->watchers.emplace_back(state_->attempt);
  worker.observers.push_back(&state_->watchers[worker.core]);
}

const std::atomic<bool>& Screen::wants_restart() const { return state_->attempt.guessed_wrong; }

Suspects Screen::suspects() const { return state_->finish().suspects; }
const Footprint& Screen::footprint() const { return state_->finish().footprint; }
std::vector<Signal> Screen::signals() const { return state_->finish().signals; }

void Screen::roll_back() {
  const State& state = state_->finish();
  for (size_t i = 0; i < state.footprint.size(); ++i)
    state.attempt.shadows[i]->roll_back(state.footprint[i], std::max<size_t>(state.watchers.size(), 1));
}

}  // namespace heddle

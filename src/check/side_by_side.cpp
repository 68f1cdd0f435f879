#include "check/side_by_side.h"

#include <algorithm>

#include "check/memory_copy.h"
#include "check/schedules.h"
#include "engine/threads.h"
#include "support/error.h"

namespace heddle {
namespace {

using namespace std::chrono_literals;

constexpr auto kShortestTrial = 300us;  // waking threads costs about a third of this
constexpr auto kCopyingAByte = 1ns;     // with its page faults
constexpr uint64_t kMostBytesCopied = uint64_t{1} << 30;

class Contest {
 public:
  Contest(const Launch& launch, const Settings& settings, std::span<const uint32_t> hostile, const Leads& leads)
      : launch_(launch), settings_(settings), hostile_(hostile), leads_(leads), challenges_(hostile.size()) {
    leads_.on_one_worker = true;
  }

  /// Takes hostile schedules until none is left, the last and slowest first.
  void challenge(MemoryCopy& memory) {
    Launch launch = launch_;
    launch.memory = &memory.space();
    launch.services = nullptr;
    for (size_t taken = taken_++; taken < hostile_.size() && !spoilt_; taken = taken_++) {
      const size_t index = hostile_.size() - 1 - taken;
      Leads leads = leads_;
      try {
        Trial trial = run_trial(launch, settings_, schedule_for(launch, settings_, hostile_[index]), leads);
        challenges_[index] = conclude_challenge(launch, trial, hostile_[index], "hangs-in-some-orders");
        if (challenges_[index].has_error() || leads.inquiry.explains != leads_.inquiry.explains) spoilt_ = true;
      } catch (const Error&) {
        spoilt_ = true;  // it will be raised again on the real memory, unless the copy was its cause
      }
    }
  }

  void commit() {
    Leads leads = leads_;
    committed_ = run_trial(launch_, settings_, schedule_for(launch_, settings_, 0), leads);
  }

  std::optional<SideBySide> conclude(const Footprint& expected) {
    if (!spoilt_ && MemoryCopy::is_undisturbed(expected, committed_.screen->footprint()))
      return SideBySide{std::move(challenges_), std::move(committed_)};
    committed_.screen->roll_back();
    return std::nullopt;
  }

 private:
  const Launch& launch_;
  const Settings& settings_;
  std::span<const uint32_t> hostile_;
  Leads leads_;
  std::vector<Challenge> challenges_;
  Trial committed_;
  std::atomic<size_t> taken_ = 0;
  std::atomic<bool> spoilt_ = false;
};

}  // namespace

bool is_worth_copying(const Trial& first, std::chrono::nanoseconds time, const Settings& settings) {
  if (settings.jobs == 1 || first.grid->workers().size() > 1 || first.end != Grid::End::finished) return false;
  if (time < kShortestTrial || !first.grid->workers().front().launch.memory->aliases.empty()) return false;
  const uint64_t bytes = MemoryCopy::cost(first.screen->footprint());
  return bytes <= kMostBytesCopied && time >= bytes * kCopyingAByte;
}

std::optional<SideBySide> run_side_by_side(const Launch& launch, const Settings& settings,
                                           std::span<const uint32_t> hostile, const Leads& leads,
                                           const Footprint& expected) {
  const uint64_t affordable = kMostBytesCopied / (MemoryCopy::cost(expected) + 1);
  if (affordable == 0) return std::nullopt;
  const auto threads = static_cast<unsigned>(std::min<uint64_t>({settings.jobs, hostile.size() + 1, affordable + 1}));
  // The thread that commits needs a copy only if schedules will be left when it has finished.
  const unsigned first_copier = threads > hostile.size() || threads > affordable ? 1 : 0;
  std::vector<std::optional<MemoryCopy>> copies(threads);
  on_threads(threads, [&](unsigned thread) {
    if (thread >= first_copier) copies[thread].emplace(*launch.memory, expected);
  });
  Contest contest(launch, settings, hostile, leads);
  on_threads(threads, [&](unsigned thread) {
    if (thread == 0) contest.commit();
    if (copies[thread]) contest.challenge(*copies[thread]);
    copies[thread].reset();
  });
  return contest.conclude(expected);
}

}  // namespace heddle

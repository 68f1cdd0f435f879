#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "check/jobs.h"
#include "check/schedules.h"
#include "check/side_by_side.h"

namespace heddle {
namespace {

constexpr size_t kMostDrawings = 8;

/// While it exists, memory is as if other streams' work had not yet sent its signals.
class WithheldSignals {
 public:
  WithheldSignals(const AddressSpace& memory, const std::vector<Signal>& signals) {
    // Backwards, so that the oldest value of a word is the one that stays.
    for (auto signal = signals.rbegin(); signal != signals.rend(); ++signal) {
      const Allocation* allocation = memory.find(signal->address);
      if (allocation == nullptr) continue;
      Swap& swap = swaps_.emplace_back(allocation->bytes + (signal->address - allocation->address), 0, signal->size);
      std::memcpy(&swap.sent, swap.bytes, swap.size);
      std::memcpy(swap.bytes, &signal->before, swap.size);
    }
  }
  ~WithheldSignals() {
    for (auto swap = swaps_.rbegin(); swap != swaps_.rend(); ++swap) std::memcpy(swap->bytes, &swap->sent, swap->size);
  }
  WithheldSignals(const WithheldSignals&) = delete;
  WithheldSignals& operator=(const WithheldSignals&) = delete;

 private:
  struct Swap {
    std::byte* bytes;
    uint64_t sent;
    size_t size;
  };
  std::vector<Swap> swaps_;
};

/// Keeps one of the findings about the same instructions, whichever came first and whatever the schedule made of them.
class DistinctFindings {
 public:
  void add(Finding finding) {
    const auto [position, is_new] = positions_.try_emplace(place_of(finding), all.size());
    if (is_new) return all.push_back(std::move(finding));
    Finding& known = all[position->second];
    if (known.execution.schedule == finding.execution.schedule) {
      known.count += finding.count;
    } else if (!known.facts.contains("stored") && finding.facts.contains("stored") && known.cause == finding.cause) {
      known = std::move(finding);  // this one shows the two values
    }
  }

  std::vector<Finding> all;

 private:
  using Place = std::tuple<Kind, Severity, uint32_t, uint32_t>;

  static Place place_of(const Finding& finding) {
    const uint32_t first = finding.sites.empty() ? 0 : finding.sites[0].ptx_line;
    const uint32_t second = finding.sites.size() < 2 || finding.kind == Kind::hang ? 0 : finding.sites[1].ptx_line;
    return {finding.kind, finding.severity, std::min(first, second), std::max(first, second)};
  }

  std::map<Place, size_t> positions_;
};

Footprint footprint_of(const Trial& trial) {
  Footprint footprint = trial.screen->footprint();
  for (const Worker& worker : trial.grid->workers()) {
    for (const Touch& touch : worker.touches) {
      const auto use = std::ranges::lower_bound(footprint, touch.allocation->id, {},
                                                [](const AllocationUse& it) { return it.allocation->id; });
      if (use != footprint.end() && use->allocation == touch.allocation) use->pcs.push_back(touch.pc);
    }
  }
  for (AllocationUse& use : footprint) {
    std::ranges::sort(use.pcs);
    use.pcs.erase(std::unique(use.pcs.begin(), use.pcs.end()), use.pcs.end());
  }
  return footprint;
}

}  // namespace

/// The number after the last hostile schedule is the friendly one with other streams held back.
std::vector<uint32_t> CheckJob::hostile_schedules() const {
  std::vector<uint32_t> numbers;
  if (!launch_.kernel->schedule_matters) return numbers;
  const bool alone = launch_.grid.count() * launch_.block.count() == 1;
  const bool waits = std::ranges::any_of(launch_.kernel->code, &Instruction::waits);
  const uint32_t last = settings_.schedules + (waits && !concurrent_.empty() ? 1 : 0);
  for (uint32_t number = alone ? settings_.schedules + 1 : 1; number <= last; ++number) {
    const bool wanted = settings_.replay
                            ? settings_.replay->launch == launch_.ordinal && settings_.replay->schedule == number
                            : (number - 1) % settings_.shards == settings_.shard;
    if (wanted) numbers.push_back(number);
  }
  return numbers;
}

void CheckJob::gather_advice(Leads& leads) {
  std::optional<Needs> needs;
  const Trial trial = run_trial(launch_, settings_, schedule_for(launch_, settings_, 0), leads,
                                [&] { return &needs.emplace(launch_); });
  trial.screen->roll_back();
  advisor_.add(launch_, *needs);
  const auto is_error = [](const Finding& finding) { return finding.severity == Severity::error; };
  if (trial.end != Grid::End::finished || std::ranges::any_of(trial.findings, is_error)) advisor_.distrust();
  if (!concurrent_.empty()) advisor_.distrust_scopes();
}

Trial CheckJob::challenge(uint32_t number, Leads& leads, std::vector<Challenge>& challenges) {
  const bool withholds = number > settings_.schedules;
  const WithheldSignals withheld(*launch_.memory, withholds ? concurrent_ : std::vector<Signal>{});
  leads.wants_timeline = TimelineRecorder::always_wanted(launch_, settings_, number);
  Schedule schedule = schedule_for(launch_, settings_, withholds ? 0 : number);
  if (is_first_launch_ && schedule.interleaving == Schedule::Interleaving::random && is_worth_hunting(launch_)) {
    schedule = hunt_for_hang(launch_, settings_, schedule).value_or(schedule);
  }
  Trial trial = run_trial(launch_, settings_, schedule, leads);
  if (trial.timeline && drawings_.size() < kMostDrawings) drawings_[number].recorder = std::move(trial.timeline);
  challenges.push_back(
      conclude_challenge(launch_, trial, number, withholds ? "waits-for-other-stream" : "hangs-in-some-orders"));
  return trial;
}

/// Returns the committed trial too, if that ran beside them.
std::optional<Trial> CheckJob::run_hostile_schedules(Leads& leads, std::vector<Challenge>& challenges) {
  const std::vector<uint32_t> hostile = hostile_schedules();
  bool may_overlap = !hostile.empty() && hostile.back() <= settings_.schedules && !settings_.timeline &&
                     !make_observer && !(is_first_launch_ && is_worth_hunting(launch_));
  for (std::span rest(hostile); !rest.empty();) {
    const auto start = std::chrono::steady_clock::now();
    std::optional<Trial> trial = challenge(rest.front(), leads, challenges);
    rest = rest.subspan(1);
    may_overlap = may_overlap && !rest.empty() && !challenges.back().has_error();
    if (!may_overlap || !is_worth_copying(*trial, std::chrono::steady_clock::now() - start, settings_)) continue;
    may_overlap = false;
    const Footprint footprint = trial->screen->footprint();
    trial.reset();
    if (std::optional<SideBySide> all = run_side_by_side(launch_, settings_, rest, leads, footprint)) {
      std::ranges::move(all->challenges, std::back_inserter(challenges));
      return std::move(all->committed);
    }
  }
  return std::nullopt;
}

Trial CheckJob::commit(Leads& leads, std::span<Hang> hangs) {
  std::optional<SignalWatch> watch;
  const auto make_watch = [&]() -> Observer* { return &watch.emplace(hangs); };
  const auto wants_signal = [](const Hang& hang) {
    return hang.polled != nullptr && hang.findings.back().severity == Severity::error;
  };
  leads.wants_timeline = TimelineRecorder::always_wanted(launch_, settings_, 0);
  Trial trial = run_trial(launch_, settings_, schedule_for(launch_, settings_, 0), leads,
                          std::ranges::any_of(hangs, wants_signal) ? make_watch : make_observer);
  if (watch) watch->annotate();
  return trial;
}

bool CheckJob::check() {
  Leads leads;
  if (settings_.advise) gather_advice(leads);
  std::vector<Challenge> challenges;
  std::optional<Trial> committed = run_hostile_schedules(leads, challenges);
  std::vector<Finding> hostile_findings;
  std::vector<Hang> hangs;
  for (Challenge& challenge : challenges) {
    std::ranges::move(challenge.findings, std::back_inserter(hostile_findings));
    if (challenge.hang) hangs.push_back(std::move(*challenge.hang));
    if (challenge.end != Grid::End::undecided) continue;
    journal_.incomplete(
        fmt::format("under schedule {}, threads of {} kept waiting, but their loop changes a counter or reads a clock "
                    "that decides when it ends, so heddle can prove neither a hang nor an end",
                    challenge.schedule, launch_.kernel->name));
  }

  Trial trial = committed ? std::move(*committed) : commit(leads, hangs);
  if (trial.timeline) drawings_[0].recorder = std::move(trial.timeline);
  result_.footprint = footprint_of(trial);
  for (EarlyAccesses& early : trial.early) early.add_to(result_.early);
  result_.signals = trial.screen->signals();
  journal_.count({.launches_checked = 1, .schedules = 1 + challenges.size()});

  DistinctFindings findings;
  if (!settings_.replay || settings_.replay->schedule == 0) {
    for (Finding& finding : trial.findings) findings.add(std::move(finding));
  }
  for (Finding& finding : hostile_findings) findings.add(std::move(finding));
  // A launch that hangs even so is reported as that, once it is clear that nothing else will free it.
  for (Hang& hang : trial.end == Grid::End::stuck ? std::span<Hang>() : hangs) {
    for (Finding& finding : hang.findings) findings.add(std::move(finding));
  }
  for (Finding& finding : findings.all) {
    const uint32_t schedule = finding.execution.schedule;
    if (schedule != 0 && schedule <= settings_.schedules)
      finding.facts["schedule"] = fmt::format("{} of {}", schedule, settings_.schedules);
    report(std::move(finding), schedule);
  }
  grid_ = std::move(trial.grid);
  return conclude(trial.end, {});
}

/// The rest of the launch goes unchecked, but it has earned an error by needing this.
bool CheckJob::resume() {
  Finding waited = hang_.back();
  if (!RunJob::advance()) return false;
  waited.cause = "waits-for-later-work";
  waited.severity = Severity::error;
  report(std::move(waited), 0);
  return true;
}

bool CheckJob::advance() { return grid_ ? resume() : check(); }

}  // namespace heddle

#include "check/schedules/search.h"

#include <fmt/core.h>

#include <algorithm>

#include "check/schedules/random_walks.h"
#include "check/schedules/schedules.h"
#include "check/schedules/withheld_signals.h"

namespace heddle {
namespace {

// A kernel's launches are all searched until they have done this many warp instructions, and then those whose number
// is a power of two, and those that show something new.
constexpr uint64_t kWorkAlwaysSearched = 1 << 20, kWorkOfALaunch = 1 << 10;
constexpr size_t kMostGroups = 12, kMostClustersInGroup = 4;
constexpr uint64_t kPredictionBudgets = 4;

bool reads_active_mask(const Kernel& kernel) {
  return std::ranges::any_of(kernel.code, [](const Instruction& it) { return it.observes && it.op == Op::special; });
}

/// The committed pass has let clusters take over the work of others, which hides the races between their work.
bool has_cancelled(const Launch& launch) { return launch.kernel->cancels_clusters && launch.clusters() > 1; }

bool all_delayed_spin(const Stall& stall, const std::vector<Delay>& delays) {
  std::set<std::pair<uint64_t, uint32_t>> spinning;
  for (const Waiter& waiter : stall.waiters) {
    if (waiter.region != nullptr) spinning.emplace(waiter.warp->block->index, waiter.warp->index);
  }
  return std::ranges::all_of(delays, [&](const Delay& delay) { return spinning.contains({delay.block, delay.warp}); });
}

}  // namespace

Search::Search(const Launch& launch, const Settings& settings, const Trial& committed, Suspicions& suspicions,
               Coverage& coverage, std::span<const Signal> concurrent)
    : launch_(launch),
      settings_(settings),
      record_(committed.find<Dependencies>()),
      suspicions_(suspicions),
      coverage_(coverage),
      concurrent_(concurrent),
      next_number_(settings.schedules + 2) {
  if (settings.schedules == 0 || (settings.replay && settings.replay->launch != launch.ordinal)) return;
  for (const std::unique_ptr<Analysis>& analysis : committed.analyses) analysis->predict(predictions_);
  const bool has_choice = record_ != nullptr && (record_->has_observed() || reads_active_mask(*launch.kernel));
  if (!has_choice && predictions_.empty() && !has_cancelled(launch)) return;

  is_first_ = ++coverage.launches == 1;
  runs_blind_ = coverage.work < kWorkAlwaysSearched || std::has_single_bit(coverage.launches) ||
                settings.schedule_budget || !concurrent.empty();
  coverage.work += committed.grid->work() + kWorkOfALaunch;
  if (has_choice) {
    numbers_ = blind_numbers();
    dependencies_ = record_->found();
  } else if (has_cancelled(launch) && is_in_shard(settings.schedules + 1)) {
    numbers_ = {settings.schedules + 1};
  }
  if (!runs_blind_) {
    cut_ = numbers_.size();
    std::erase_if(predictions_, [&](const Prediction& it) { return coverage.predictions.contains(it.pcs); });
  }
  if (!is_in_shard(1)) predictions_.clear();
}

bool Search::is_in_shard(uint32_t number) const {
  return settings_.replay || (number - 1) % settings_.shards == settings_.shard;
}

/// The number after the last hostile schedule is the friendly one with other streams held back, and no cluster
/// cancelled.
std::vector<uint32_t> Search::blind_numbers() const {
  const bool is_alone = launch_.grid.count() * launch_.block.count() == 1;
  const bool waits = !concurrent_.empty() && std::ranges::any_of(launch_.kernel->code, &Instruction::waits);
  const uint32_t last = settings_.schedules + (waits || has_cancelled(launch_) ? 1 : 0);
  std::vector<uint32_t> numbers;
  for (uint32_t number = is_alone ? settings_.schedules + 1 : 1; number <= last; ++number) {
    if (is_in_shard(number)) numbers.push_back(number);
  }
  return numbers;
}

bool Search::has_work() const {
  const bool replays = settings_.replay && settings_.replay->launch == launch_.ordinal && settings_.replay->hostile;
  const auto has_focus = [&](uint32_t number) { return !groups_to_focus_on(number).empty(); };
  return replays || !predictions_.empty() ||
         (runs_blind_ ? !numbers_.empty() : std::ranges::any_of(numbers_, has_focus));
}

std::vector<HostileRun> Search::run() {
  if (replay()) return std::move(runs_);
  for (const uint32_t number : numbers_) {
    if (runs_blind_) run_blind(number);
  }
  // Of two findings at one place the first is kept, and a prediction knows the cause.
  for (const Prediction& prediction : predictions_) run_predicted(prediction);
  for (const uint32_t number : numbers_) run_focused(number);
  return std::move(runs_);
}

/// Returns false if there is no recorded schedule, or it shows nothing any more. The search then finds the finding
/// again.
bool Search::replay() {
  if (!settings_.replay || !settings_.replay->hostile) return false;
  const Schedule& schedule = *settings_.replay->hostile;
  run_one(schedule, settings_.replay->schedule, 0, schedule.delays.empty() ? Cause() : kLockOrderCycle);
  return !runs_.back().findings.empty() || !runs_.back().hang.empty();
}

void Search::run_blind(uint32_t number) {
  Schedule schedule = schedule_for(launch_, settings_, number);
  run_walks(schedule);
  const bool blocks_meet = schedule.interleaving != Schedule::Interleaving::none;
  const Grid::End end = run_one(std::move(schedule), number, number);
  const bool is_cut = end == Grid::End::cut;
  cut_ += is_cut ? 1 : 0;
  for (const auto& [dependency, blocks] : dependencies_) {
    // Even a schedule that runs every block has only a few of them take turns.
    const bool may_have_missed = is_cut || (blocks_meet && dependency.between == Dependency::Between::blocks &&
                                            launch_.clusters() > kMostClustersInGroup);
    const bool is_cut_short_by_finding =
        end != Grid::End::finished && !is_cut && launch_.clusters() > kMostClustersInGroup;
    if (!may_have_missed && !is_cut_short_by_finding) coverage_.dependencies.emplace(number, dependency);
  }
  // The last block is where a grid's lanes most often part.
  if (is_cut && blocks_meet && reads_active_mask(*launch_.kernel))
    run_one(focus(launch_, settings_, schedule_for(launch_, settings_, number), {launch_.clusters() - 1}),
            next_number_++);
}

std::vector<std::vector<uint64_t>> Search::groups_to_focus_on(uint32_t number) const {
  std::vector<std::vector<uint64_t>> groups;
  for (const auto& [dependency, blocks] : dependencies_) {
    if (number > settings_.schedules || coverage_.dependencies.contains({number, dependency})) continue;
    const std::set pair{cluster_of(launch_, blocks.first), cluster_of(launch_, blocks.second)};
    const auto joined_with = [&](const std::vector<uint64_t>& group) {
      std::vector<uint64_t> joined;
      std::ranges::set_union(group, pair, std::back_inserter(joined));
      return joined;
    };
    const auto related = std::ranges::find_if(groups, [&](const std::vector<uint64_t>& group) {
      const size_t size = joined_with(group).size();
      return size < group.size() + pair.size() && size <= kMostClustersInGroup;
    });
    if (related != groups.end()) {
      *related = joined_with(*related);
    } else {
      groups.emplace_back(pair.begin(), pair.end());
    }
  }
  return groups;
}

void Search::run_focused(uint32_t number) {
  std::vector<std::vector<uint64_t>> groups = groups_to_focus_on(number);
  for (const auto& [dependency, blocks] : dependencies_) coverage_.dependencies.emplace(number, dependency);
  if (groups.size() > kMostGroups) {
    cut_ += groups.size() - kMostGroups;
    groups.resize(kMostGroups);
  }
  for (std::vector<uint64_t>& group : groups) {
    Schedule schedule = focus(launch_, settings_, schedule_for(launch_, settings_, number), std::move(group));
    run_walks(schedule);
    run_one(std::move(schedule), next_number_++);
  }
}

void Search::run_walks(const Schedule& random) {
  if (!is_first_) return;
  for (Schedule& walk : find_failing_walks(launch_, settings_, random)) run_one(std::move(walk), next_number_++);
}

void Search::run_predicted(const Prediction& prediction) {
  coverage_.predictions.insert(prediction.pcs);
  Schedule schedule = schedule_with_delays(launch_, settings_, prediction.clusters, prediction.delays);
  schedule.budget *= std::max<uint64_t>(kPredictionBudgets, prediction.clusters.size());
  run_one(std::move(schedule), next_number_++, 0, prediction.hang_cause);
}

Grid::End Search::run_one(Schedule schedule, uint32_t number, uint32_t blind_number, Cause hang_cause) {
  const WithheldSignals withheld(*launch_.memory, schedule.withholds_signals ? concurrent_ : concurrent_.first(0));
  Trial trial = run_trial({launch_, settings_, schedule}, suspicions_,
                          {.wants_timeline = TimelineRecorder::always_wanted(launch_, settings_, number)});
  HostileRun& run = runs_.emplace_back(number, trial.end, std::move(trial.findings));
  run.timeline = std::move(trial.timeline);
  if (trial.end == Grid::End::stuck) {
    if (!hang_cause || !all_delayed_spin(trial.grid->stall(), schedule.delays))
      hang_cause =
          schedule.withholds_signals && !concurrent_.empty() ? Cause("waits-for-other-stream") : "hangs-in-some-orders";
    Hang hang = describe_hang(launch_, *trial.grid, hang_cause);
    explain(hang);
    run.hang = std::move(hang.findings);
  }
  if (const Dependencies* met = trial.find<Dependencies>(); met != nullptr && blind_number != 0) {
    for (const auto& [dependency, blocks] : met->found()) coverage_.dependencies.emplace(blind_number, dependency);
  }
  trial.screen->roll_back();

  for (std::vector<Finding>* findings : {&run.findings, &run.hang}) {
    for (Finding& finding : *findings) {
      finding.execution.schedule = number;
      finding.execution.hostile = schedule;
      if (schedule.delays.size() == 1 && !schedule.delays[0].offset)
        finding.facts["late_warp"] = std::to_string(schedule.delays[0].warp);
      if (number <= settings_.schedules)
        finding.facts["schedule"] = fmt::format("{} of {}", number, settings_.schedules);
    }
  }
  return run.end;
}

/// Adds what the committed execution knows of a wait that never ended here.
void Search::explain(Hang& hang) const {
  Finding& finding = hang.findings.back();
  if (record_ == nullptr || hang.polled == nullptr || finding.severity != Severity::error) return;
  // However the blocks start, one that does not wait then always has a place.
  finding.facts["enough"] = std::to_string(std::min(record_->blocks_that_polled() + 1, launch_.grid.count()));
  if (std::optional<Site> signal = record_->signal_for(hang.polled, hang.waiting_block)) {
    finding.facts["signaller"] = spell(signal->threads->block);
    finding.sites.push_back(std::move(*signal));
  }
}

}  // namespace heddle

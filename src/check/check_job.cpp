// Checks one launch. The friendly schedule runs first and is committed: the program gets its results. Its writes are
// then set aside while hostile schedules and suggested fixes are tried from the same start, and put back afterwards.
//
// A launch that waits for other work cannot be rolled back once that work has seen its writes. It starts again and is
// followed exactly, under the one schedule. So a race that needs a second pass leaves such a launch incomplete.
#include <fmt/core.h>

#include <algorithm>

#include "check/jobs.h"
#include "check/schedules/saved_writes.h"
#include "check/schedules/schedules.h"
#include "isa/control/externals.h"
#include "session/wire.h"

namespace heddle {
namespace {

constexpr size_t kMostDrawings = 8;

/// Keeps one of the findings about the same instructions, whichever came first and whatever the schedule made of them.
class DistinctFindings {
 public:
  void add(Finding finding) {
    const auto [position, is_new] = positions_.try_emplace(place_of(finding), all.size());
    if (is_new) return all.push_back(std::move(finding));
    Finding& known = all[position->second];
    if (known.execution.schedule == finding.execution.schedule) {
      // A barrier would not cure a race that also spans blocks.
      if (spans_blocks(finding) && !spans_blocks(known)) std::swap(known, finding);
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

std::pair<Cause, uint32_t> identity_of(const Finding& finding) {
  return {finding.cause, finding.sites.empty() ? 0 : finding.sites[0].ptx_line};
}

}  // namespace

void CheckJob::gather_advice() {
  using Gathering = SerialAnalysis<Needs>;
  const Schedule schedule = schedule_for(launch_, settings_, 0);
  const Trial trial = run_trial({launch_, settings_, schedule}, suspicions_,
                                {.extra = [](const Pass& pass) { return std::make_unique<Gathering>(pass.launch); }});
  trial.screen->roll_back();
  advisor_.add(launch_, trial.find<Gathering>()->listener);
  const auto is_error = [](const Finding& finding) { return finding.severity == Severity::error; };
  if (trial.end != Grid::End::finished || std::ranges::any_of(trial.findings, is_error)) advisor_.distrust();
  if (!concurrent_.empty()) advisor_.distrust_scopes();
}

Trial CheckJob::commit() {
  const TrialOptions options{.wants_timeline = TimelineRecorder::always_wanted(launch_, settings_, 0)};
  const Schedule schedule = schedule_for(launch_, settings_, 0);
  std::optional<Trial> mended = coverage_.fixes.run_mended({launch_, settings_, schedule});
  Trial trial = mended ? std::move(*mended) : run_trial({launch_, settings_, schedule, true}, suspicions_, options);
  result_.footprint = footprint_of(*trial.screen, *trial.grid);
  if (mended) coverage_.fixes.restore_pcs(result_.footprint);
  result_.signals = trial.screen->signals();
  if (is_suspended(trial.end) || (saves_overwritten && saves_overwritten(result_.footprint)))
    result_.overwritten = save_overwritten(*trial.screen, settings_.jobs);
  return trial;
}

/// The committed pass's writes are set aside meanwhile.
std::vector<HostileRun> CheckJob::search(Trial& committed) {
  const std::optional<Execution>& replay = settings_.replay;
  const bool shows_it = !committed.findings.empty() || committed.end == Grid::End::stuck;
  const bool searches = !replay || replay->hostile || replay->schedule != 0 || !shows_it;
  Fixes& fixes = coverage_.fixes;
  Search search(launch_, settings_, committed, suspicions_, coverage_, concurrent_);
  std::vector<HostileRun> runs;
  if ((searches && search.has_work()) || fixes.has_work(committed.findings)) {
    // What a kernel has asked of the device cannot be set aside, so it has to ask again.
    const bool commits_again = std::ranges::any_of(launch_.kernel->code, is_service);
    std::optional<SavedWrites> writes;
    if (!commits_again) writes.emplace(result_.footprint, settings_.jobs);
    committed.screen->roll_back();
    committed.screen.reset();
    if (searches) runs = search.run();
    fixes.try_for(committed.findings, launch_, settings_, suspicions_, committed.grid->work());
    for (const HostileRun& run : runs)
      fixes.try_for(run.findings, launch_, settings_, suspicions_, committed.grid->work());
    if (commits_again) {
      committed = commit();
    } else {
      writes->restore();
    }
  }
  journal_.count({.schedules = runs.size(), .schedules_cut = search.schedules_cut()});
  return runs;
}

bool CheckJob::check() {
  result_.is_checked = true;
  if (settings_.advise) gather_advice();
  Trial trial = commit();
  std::vector<HostileRun> hostile = search(trial);
  journal_.count({.launches_checked = 1, .schedules = 1});
  for (const std::unique_ptr<Analysis>& analysis : trial.analyses) analysis->commit(result_);
  if (trial.timeline) drawings_[0].recorder = std::move(trial.timeline);

  DistinctFindings findings;
  const bool replays_hostile = settings_.replay && settings_.replay->hostile && hostile.size() == 1;
  if (!replays_hostile) {
    for (Finding& finding : trial.findings) findings.add(std::move(finding));
  }
  for (HostileRun& run : hostile) {
    for (Finding& finding : run.findings) findings.add(std::move(finding));
    if (run.timeline && drawings_.size() < kMostDrawings) drawings_[run.number].recorder = std::move(run.timeline);
    if (run.end != Grid::End::undecided) continue;
    journal_.incomplete(
        fmt::format("under schedule {}, threads of {} kept waiting, but their loop changes a counter or reads a clock "
                    "that decides when it ends, so heddle can prove neither a hang nor an end",
                    run.number, launch_.kernel->name));
  }
  // A launch that hangs even so is reported as that, once it is clear that nothing else will free it.
  for (HostileRun& run : is_suspended(trial.end) ? std::span<HostileRun>() : hostile) {
    for (Finding& finding : run.hang) findings.add(std::move(finding));
  }
  if (is_suspended(trial.end)) following_ = std::make_unique<Following>();
  for (Finding& finding : findings.all) {
    const uint32_t schedule = finding.execution.schedule;
    if (following_) following_->reported.insert(identity_of(finding));
    coverage_.fixes.explain(finding);
    report(std::move(finding), schedule);
  }
  if (!following_) return conclude(*trial.grid, trial.end, {});
  trial = {};
  follow();
  return resume(true);
}

/// Once other work has seen what a launch wrote, it cannot be rolled back for a closer look. So it starts again now.
void CheckJob::follow() {
  result_.overwritten->restore();
  result_.early.clear();
  Schedule schedule = schedule_for(launch_, settings_, 0);
  schedule.processors = 1;
  following_->launch.emplace(launch_, settings_, std::move(schedule),
                             begin_following ? begin_following() : Surroundings{following_->exchange}, true);
}

bool CheckJob::resume(bool peers_have_moved) {
  FollowedLaunch& launch = *following_->launch;
  FollowedStretch stretch = launch.run(launch_.starts_early ? &following_->early : nullptr);
  if (stretch.moved && !peers_have_moved && !hang_.empty() && !following_->waited) following_->waited = hang_.back();
  following_->early.add_to(result_);
  result_.moved = stretch.moved;
  result_.footprint = std::move(stretch.footprint);
  result_.signals = std::move(stretch.signals);
  result_.overwritten = std::move(stretch.overwritten);
  result_.ledger = std::move(stretch.ledger);
  if (!conclude(launch.grid(), stretch.end, {})) return false;
  result_.acquired = launch.acquired();
  report_followed();
  if (std::optional<Finding>& waited = following_->waited) {
    waited->cause = "waits-for-later-work";
    waited->severity = Severity::error;
    report(std::move(*waited), 0);
  }
  return true;
}

void CheckJob::report_followed() {
  for (Finding& finding : following_->launch->take_findings()) {
    if (!following_->reported.contains(identity_of(finding))) report(std::move(finding), 0);
  }
  if (!following_->launch->has_doubts()) return;
  journal_.incomplete(
      fmt::format("{} may have a race, but it waits for other work, so heddle cannot run it again to see "
                  "whether the racing value is used. Check it with input for which it need not wait",
                  launch_.kernel->name));
}

bool CheckJob::advance(bool peers_have_moved) { return following_ ? resume(peers_have_moved) : check(); }

void CheckJob::give_up() {
  report_followed();
  RunJob::give_up();
}

}  // namespace heddle

#include "check/trial.h"

#include <utility>

#include "check/pipelines/cluster_detectors.h"
#include "check/races/race_detector.h"
#include "check/schedules/schedules.h"
#include "jit/jit.h"

namespace heddle {
namespace {

// A racy launch can wander to new lines with every pass.
constexpr unsigned kMostWidenings = 4;
// A smaller launch is explained as a whole in little more time than its samples would take.
constexpr uint64_t kLeastBlocksSampled = 32;
constexpr unsigned kMostSamples = 8;
constexpr uint64_t kSampleBudget = 1 << 20;  // warp instructions

constexpr std::array kRegisteredAnalyses = {
#define HEDDLE_ANALYSIS(factory) &(factory),
#include "check/analyses.inc"
#undef HEDDLE_ANALYSIS
};

bool is_eventful(const Trial& trial) {
  const Grid::End end = trial.end;
  return !trial.findings.empty() || end == Grid::End::faulted || end == Grid::End::stuck || end == Grid::End::undecided;
}

class Passes {
 public:
  Passes(const Pass& pass, Suspicions& suspicions, const TrialOptions& options)
      : pass_(pass), launch_(pass.launch), suspicions_(suspicions), options_(options), draws_(options.wants_timeline) {
    // The screen knows nothing of proxies.
    for (const auto& [address, first] : launch_.memory->aliases)
      suspicions.watched.add(*first.allocation, first.offset, kGranuleBytes);
    suspicions.diagnosis.start_schedule(*launch_.kernel);
  }

  Trial run() {
    const bool order_is_free = !launch_.kernel->block_order_matters || pass_.schedule.processors > 1;
    Trial trial = settle(order_is_free && !draws_ ? pass_.settings.jobs : 1);
    if (draws_ || !pass_.settings.timeline || !is_eventful(trial)) return trial;
    discard(trial);
    draws_ = true;
    return settle(1);
  }

 private:
  Trial settle(unsigned jobs) {
    std::optional<Trial> screened;
    if (suspicions_.watched.empty() && !pass_.schedule.reads_stale) screened = screen(jobs);
    Trial trial = screened ? std::move(*screened) : detect();
    for (const std::unique_ptr<Analysis>& analysis : trial.analyses) analysis->report(trial.findings);
    return trial;
  }

  /// Returns nothing if the exact detector is needed.
  std::optional<Trial> screen(unsigned jobs) {
    for (unsigned widenings = 0;;) {
      Trial trial = prepare(jobs);
      const bool on_one_core = trial.grid->cores() == 1;
      // On one core, the exact detector screens a pipeline just as fast.
      if (launch_.kernel->is_pipelined && on_one_core) return std::nullopt;
      std::optional<ClusterDetectors> pipelines;
      if (launch_.kernel->is_pipelined) pipelines.emplace(launch_, suspicions_.doubted_in_pipelines);
      execute(trial, [&](Worker& worker) { pipelines ? pipelines->watch(worker) : void(); });

      if (has_guessed_wrong(trial) && !looks_like_messages(trial)) {
        discard(trial);
      } else if (!options_.only_screens && watch_more(trial.screen->suspects())) {
        discard(trial);
        return std::nullopt;
      } else if ((is_eventful(trial) && !on_one_core) || (pipelines && !pipelines->add_warnings(trial.findings))) {
        discard(trial);
        jobs = 1;
      } else if (pipelines && pipelines->widen()) {
        discard(trial);
        if (++widenings > 1) jobs = 1;
      } else {
        return trial;
      }
    }
  }

  Trial detect() {
    suspicions_.watched.merge(suspicions_.doubted_in_pipelines);
    for (;;) {
      Trial trial = prepare(1);
      RaceDetector detector(launch_, suspicions_.watched, suspicions_.diagnosis, pass_.schedule.reads_stale);
      const Suspects* doubted = launch_.kernel->is_pipelined ? &detector.screen_shared_memory() : nullptr;
      execute(trial, [&](Worker& worker) { worker.observers.push_back(&detector); }, &detector);

      bool again = has_guessed_wrong(trial);
      if (!again) {
        Suspects suspects = trial.screen->suspects();
        if (doubted != nullptr) suspects.merge(*doubted);
        again = watch_more(suspects);
      }
      const std::optional<RaceFindings::Accusation> accusation = detector.findings().accusation();
      if (accusation && may_sample()) {
        discard(trial);
        if (!sample(*accusation)) detector.findings().look_closer();
        continue;
      }
      // What it has in doubt means nothing until it has watched all that it should.
      if ((again ? detector.findings().look_closer() : detector.findings().needs_another_pass()) || again) {
        discard(trial);
        continue;
      }
      std::ranges::move(detector.take_findings(), std::back_inserter(trial.findings));
      return trial;
    }
  }

  bool may_sample() const {
    const Kernel& kernel = *launch_.kernel;
    return !draws_ && !kernel.block_order_matters && !kernel.is_pipelined && !pass_.schedule.only_first &&
           launch_.grid.count() >= kLeastBlocksSampled && samples_ < kMostSamples;
  }

  /// Runs just the two blocks, and looks as closely as it can. Returns whether that proves the error.
  bool sample(const RaceFindings::Accusation& accusation) {
    ++samples_;
    const std::set clusters{cluster_of(launch_, accusation.blocks[0]), cluster_of(launch_, accusation.blocks[1])};
    Schedule part = focus(launch_, pass_.settings, pass_.schedule, {clusters.begin(), clusters.end()});
    part.budget = part.budget == 0 ? kSampleBudget : part.budget;
    Settings undrawn = pass_.settings;
    undrawn.timeline = false;
    Diagnosis& diagnosis = suspicions_.diagnosis;
    Suspicions closer{.watched = suspicions_.watched,
                      .diagnosis = {.depth = Diagnosis::Depth::everything, .used = diagnosis.used}};
    run_trial({launch_, undrawn, part}, closer).screen->roll_back();
    diagnosis.used = std::move(closer.diagnosis.used);
    diagnosis.sampled.merge(closer.diagnosis.errors);
    return diagnosis.sample_for(accusation.span) != nullptr;
  }

  Trial prepare(unsigned jobs) const {
    Trial trial;
    const auto add = [&](std::unique_ptr<Analysis> analysis) {
      if (analysis && !analysis->is_parallel()) jobs = 1;
      if (analysis) trial.analyses.push_back(std::move(analysis));
    };
    for (const auto make : kRegisteredAnalyses) add(make(pass_));
    if (options_.extra) add(options_.extra(pass_));
    if (draws_) trial.timeline = std::make_unique<TimelineRecorder>(launch_);
    trial.grid = std::make_unique<Grid>(launch_, pass_.schedule, rules_for(pass_.settings, true), jobs);
    return trial;
  }

  template <class AddDetector>
  void execute(Trial& trial, AddDetector add_detector, RaceDetector* exact = nullptr) {
    trial.screen = std::make_unique<Screen>(launch_);
    std::deque<Worker>& workers = trial.grid->workers();
    for (Worker& worker : workers) {
      trial.screen->watch(worker);
      add_detector(worker);
      const size_t detectors = worker.observers.size();
      for (const std::unique_ptr<Analysis>& analysis : trial.analyses)
        worker.observers.push_back(&analysis->observer_for(worker));
      if (trial.timeline) worker.observers.push_back(trial.timeline.get());
      const bool skims = exact != nullptr && !pass_.schedule.reads_stale &&
                         suspicions_.diagnosis.depth != Diagnosis::Depth::everything &&
                         std::all_of(worker.observers.begin() + static_cast<ptrdiff_t>(detectors),
                                     worker.observers.end(), std::mem_fn(&Observer::hears_only_synchronization));
      jit::equip(worker, workers.size(), pass_.settings, skims ? &suspicions_.watched : nullptr);
    }
    std::vector<const std::atomic<bool>*> flags{&trial.screen->wants_restart()};
    if (exact != nullptr) flags.push_back(&exact->findings().wants_closer_look());
    trial.grid->abandon_on(std::move(flags));
    trial.end = trial.grid->run();
    trial.grid->abandon_on({});
    for (Worker& worker : workers) worker.observers.clear();
    trial.findings = engine_findings(*trial.grid, trial.end);
  }

  static bool has_guessed_wrong(const Trial& trial) {
    const bool has_suspects = !trial.screen->suspects().empty();
    return trial.screen->wants_restart() && (trial.end == Grid::End::abandoned || has_suspects);
  }

  /// Blocks that signal each other and share a line or so each need the exact detector, whatever the screen guesses.
  bool looks_like_messages(const Trial& trial) const {
    return launch_.kernel->block_order_matters && trial.end == Grid::End::finished &&
           trial.screen->suspects().lines() <= launch_.grid.count();
  }

  /// Returns whether any of the lines was not watched before.
  bool watch_more(const Suspects& suspects) {
    if (!suspicions_.watched.merge(suspects)) return false;
    if (++widenings_ > kMostWidenings) suspicions_.watched.add_everything();
    return true;
  }

  static void discard(Trial& trial) {
    trial.screen->roll_back();
    trial = {};
  }

  const Pass& pass_;
  const Launch& launch_;
  Suspicions& suspicions_;
  const TrialOptions& options_;
  bool draws_;
  unsigned widenings_ = 0, samples_ = 0;
};

}  // namespace

std::vector<Finding> engine_findings(Grid& grid, Grid::End end) {
  std::vector<Finding> findings;
  for (Worker& worker : grid.workers()) {
    std::ranges::move(worker.findings, std::back_inserter(findings));
    worker.findings.clear();
    worker.finding_keys.clear();
  }
  if (end == Grid::End::faulted) findings.push_back(grid.fault().finding);
  return findings;
}

Trial run_trial(const Pass& pass, Suspicions& suspicions, const TrialOptions& options) {
  return Passes(pass, suspicions, options).run();
}

}  // namespace heddle

// A kernel that lacks a barrier races in every block. Following all of them exactly would take hundreds of times as
// long as screening them, and so would tracking the undefined values that they read. So only a sample is followed. If
// barriers fix its races, the whole launch is screened with those barriers, and if that suspects nothing, they are all
// that it lacks. That run is kept: barriers only rule out schedules, so it is one of the program's own executions.
//
// What it can miss, outside the sample: further pairs of lines that the same barriers part, and what follows from a
// race's other outcome. The race itself is reported either way.
#include <algorithm>
#include <utility>

#include "check/fixes/reruns.h"
#include "check/fixes/state.h"
#include "check/schedules/schedules.h"
#include "isa/control/externals.h"

namespace heddle {
namespace {

// In warp instructions.
constexpr uint64_t kLargeLaunch = 1 << 18, kProbeBudget = 1 << 13;
// A load counts as a race only once its value is used, which may be at the end of its block. So the more blocks there
// are, the longer a sample is worth running.
constexpr uint64_t kLeastSample = 1 << 16, kSampleForEachCluster = 1 << 9, kLongestSample = 1 << 22, kSampleGrowth = 8;
// A raced load that this leaves unconfirmed is still a suspect in the whole launch, unless the same barrier parts it.
constexpr size_t kDoubtedInSample = 32;
constexpr unsigned kMostProbesInVain = 2;
constexpr uint64_t kLeastClustersToAddUp = 8;

bool is_error(const Finding& finding) { return finding.severity == Severity::error; }

bool is_barrier(const fixes::Edit& edit) {
  return edit.change.kind == Change::Kind::block_barrier || edit.change.kind == Change::Kind::warp_barrier;
}

/// It has one execution that matters, which only needs to be screened.
bool is_plain(const Launch& launch) {
  const Kernel& kernel = *launch.kernel;
  return !kernel.schedule_matters && !kernel.block_order_matters && !kernel.is_pipelined && !launch.starts_early &&
         std::ranges::none_of(kernel.code, [&](const Instruction& it) {
           return is_service(it) || (it.op == Op::barrier && !fixes::is_block_barrier(kernel, it));
         });
}

Schedule first_cluster_of(const Pass& pass, uint64_t budget) {
  Schedule part = focus(pass.launch, pass.settings, pass.schedule, {0});
  part.budget = budget;
  return part;
}

/// Screens the start of the first cluster. Returns a guess at the launch's work if it may race.
std::optional<uint64_t> probe(const Launch& launch, const Settings& settings, const Schedule& whole) {
  Suspicions suspicions;
  const Trial trial = run_trial({launch, settings, first_cluster_of({launch, settings, whole}, kProbeBudget)},
                                suspicions, {.only_screens = true});
  const bool may_race = !trial.screen->suspects().empty();
  trial.screen->roll_back();
  const uint64_t work = trial.grid->work() * launch.clusters();
  if (!may_race) return std::nullopt;
  return trial.end == Grid::End::cut ? std::max(work, kLargeLaunch) : work;
}

}  // namespace

std::optional<Trial> Fixes::run_mended(const Pass& pass) {
  const Launch& launch = pass.launch;
  const Kernel& kernel = *launch.kernel;
  // Many small launches are as slow as a large one, unless a sample is most of each.
  const bool adds_up = launch.clusters() >= kLeastClustersToAddUp;
  const uint64_t launches = adds_up ? ++launches_ : 1;
  const auto is_large = [&](uint64_t work) { return work * launches >= kLargeLaunch; };
  const bool may_be_large =
      !kernel.loops.empty() || is_large(launch.grid.count() * launch.warps_per_block() * kernel.code.size());
  if (probes_in_vain_ >= kMostProbesInVain || kernel.shared_variables.empty() || !may_be_large || !is_plain(launch))
    return std::nullopt;
  ++probes_in_vain_;
  Settings settings = pass.settings;
  settings.jit = JitUse::never;
  settings.replay.reset();
  Settings undrawn = settings;
  undrawn.timeline = false;
  const std::optional<uint64_t> work = probe(launch, undrawn, pass.schedule);
  if (!work) return std::nullopt;
  if (!is_large(*work)) {
    probes_in_vain_ -= adds_up ? 1 : 0;
    return std::nullopt;
  }

  const uint64_t first_budget = std::clamp(launch.clusters() * kSampleForEachCluster, kLeastSample, kLongestSample);
  for (const uint64_t budget : {first_budget, first_budget * kSampleGrowth}) {
    Suspicions suspicions{.diagnosis = {.most_doubted = kDoubtedInSample}};
    const Schedule part = first_cluster_of(pass, budget);
    Trial sample = run_trial({launch, settings, part}, suspicions);
    sample.screen->roll_back();
    sample.screen.reset();
    if (sample.end != Grid::End::cut && sample.end != Grid::End::paused && sample.end != Grid::End::finished) break;
    try_for(sample.findings, launch, settings, suspicions, *work);
    if (std::optional<Trial> trial = screen_with_fixes(pass, sample.findings)) {
      std::ranges::move(sample.findings, std::inserter(trial->findings, trial->findings.begin()));
      trial->timeline = std::move(sample.timeline);
      --probes_in_vain_;
      return trial;
    }
    if (sample.end != Grid::End::cut) break;
  }
  probes_in_vain_ = kMostProbesInVain;
  return std::nullopt;
}

std::optional<Trial> Fixes::screen_with_fixes(const Pass& pass, std::span<const Finding> sampled) {
  if (!state_) return std::nullopt;
  const auto facts_of = [&](const Finding& race) -> auto& { return state_->by_place[fixes::place_of(race)].facts; };
  const auto is_race = [](const Finding& it) { return it.kind == Kind::data_race; };
  std::vector<fixes::Edit> edits;
  for (const fixes::Proposal& fix : state_->accepted) edits.insert(edits.end(), fix.begin(), fix.end());
  if (std::ranges::none_of(sampled, [&](auto& it) { return is_race(it) && is_error(it); }) ||
      std::ranges::any_of(sampled, [&](auto& it) { return is_race(it) && !facts_of(it).contains(kFixFact); }) ||
      !std::ranges::all_of(edits, is_barrier))
    return std::nullopt;

  if (std::exchange(state_->edits_in_mended, edits.size()) != edits.size())
    state_->mended = fixes::apply(*state_->kernel, edits);
  state_->mended_launch = pass.launch;
  state_->mended_launch.kernel = state_->mended.kernel;
  state_->mended_settings = pass.settings;
  state_->mended_settings.timeline = false;
  Suspicions suspicions;
  Trial trial = run_trial({state_->mended_launch, state_->mended_settings, pass.schedule, true}, suspicions,
                          {.only_screens = true});
  if (!trial.screen->suspects().empty() || trial.end != Grid::End::finished ||
      std::ranges::any_of(trial.findings, is_error)) {
    trial.screen->roll_back();
    return std::nullopt;
  }
  for (const Finding& finding : sampled) facts_of(finding).erase("tried_blocks");
  return trial;
}

void Fixes::restore_pcs(Footprint& footprint) const {
  const std::vector<uint32_t>& moved_to = state_->mended.moved_to;
  for (AllocationUse& use : footprint) {
    for (uint32_t& pc : use.pcs) pc = std::ranges::lower_bound(moved_to, pc) - moved_to.begin();
  }
}

}  // namespace heddle

#include "check/launch_job.h"

#include <regex>
#include <unordered_map>
#include <utility>

#include "check/jobs.h"
#include "check/lucky_alignment.h"
#include "support/error.h"

namespace heddle {

struct Launcher::State {
  struct Selection {
    bool matches = true;
    uint64_t launches = 0;
  };

  const Settings& settings;
  Journal& journal;
  std::unordered_map<std::string, Selection> kernels;
  Advisor advisor;
  std::unordered_map<uint64_t, Coverage> coverage;  // by Kernel::serial

  bool selects(const Kernel& kernel) {
    if (!settings.kernel && !settings.max_launches) return true;
    const auto [entry, added] = kernels.try_emplace(kernel.name);
    if (added && settings.kernel) entry->second.matches = std::regex_search(kernel.name, std::regex(*settings.kernel));
    return entry->second.matches && entry->second.launches++ < settings.max_launches.value_or(UINT64_MAX);
  }
};

Launcher::Launcher(const Settings& settings, Journal& journal) : state_(std::make_unique<State>(settings, journal)) {}

Launcher::~Launcher() = default;

void Launcher::finish() {
  const Advisor advisor = std::exchange(state_->advisor, {});
  for (Finding& advice : advisor.advice()) state_->journal.record(std::move(advice));
  Profiler::Results costs = advisor.profiler.results();
  for (Finding& advice : costs.notes) state_->journal.record(std::move(advice));
  for (const KernelProfile& profile : costs.profiles) state_->journal.attach(kProfileTopic, encode(profile));
}

std::unique_ptr<Launcher::Job> Launcher::start(Launch launch, std::vector<Signal> concurrent,
                                               const std::function<KernelResources(const Launch&)>& describe) {
  const Settings& settings = state_->settings;
  Journal& journal = state_->journal;
  if (launch.kernel->name.find("$_omp_fn$") != std::string::npos) {
    throw Unsupported(
        "a kernel of GCC's OpenMP offloading. GCC has all lanes of a warp repeat each thread's work in lockstep, and "
        "its "
        "runtime races by design, so heddle could not tell a race of yours from those");
  }
  const bool is_selected = state_->selects(*launch.kernel);
  Profiler* profiler = is_selected && settings.advise ? &state_->advisor.profiler : nullptr;
  if (profiler != nullptr) profiler->add_launch(launch, describe);
  if (settings.mode == Mode::check && is_selected) {
    const auto [coverage, is_first] = state_->coverage.try_emplace(launch.kernel->serial);
    if (is_first && (!settings.replay || settings.replay->launch == launch.ordinal)) {
      for (Finding& warning : find_lucky_alignments(launch)) journal.record(std::move(warning));
    }
    return std::make_unique<CheckJob>(std::move(launch), settings, journal, std::move(concurrent), state_->advisor,
                                      coverage->second);
  }
  state_->advisor.distrust();
  journal.count(settings.mode == Mode::check ? Tally{.launches_skipped = 1} : Tally{.launches_run = 1});
  return std::make_unique<RunJob>(std::move(launch), settings, journal, profiler);
}

}  // namespace heddle

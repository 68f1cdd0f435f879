#include "check/fixes/reruns.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "check/fixes/proposals.h"
#include "check/schedules/schedules.h"
#include "engine/atomic_update.h"
#include "session/wire.h"

namespace heddle::fixes {
namespace {

// All in warp instructions. A rerun is interpreted and followed exactly, which costs some 30 times a screened launch.
constexpr uint64_t kSmallLaunch = 1 << 15;
constexpr uint64_t kFirstBudget = 1 << 14, kBudgetGrowth = 8;
constexpr uint64_t kLeastAllowance = 1 << 22, kShareOfLaunch = 8;
constexpr uint64_t kCostOfStarting = 1 << 12;

constexpr size_t kMostClusters = 3, kMostCounters = 1 << 12;

bool counts(const Instruction& instruction) {
  if (instruction.op != Op::atomic || instruction.result_count == 0 || instruction.pipelines) return false;
  const AtomicForm::Kind kind = instruction.detail_as<AtomicForm>().kind;
  return kind == AtomicForm::Kind::add || kind == AtomicForm::Kind::inc;
}

class Onlooker : public Observer {
 public:
  void on_split(Warp& /*warp*/, const Instruction& branch, LaneMask /*taken*/) override { splits.insert(branch.pc); }

  void before_access(const Access& access) override {
    if (!counts(access.instruction) || access.region.space != Space::global) return;
    for (const unsigned lane : EachLane{access.lanes}) {
      if (seen_.size() >= kMostCounters || !seen_.insert(access.region.bytes + access.offsets[lane]).second) continue;
      counters.push_back({static_cast<Allocation*>(&access.region), access.offsets[lane], 0, access.form.element_size,
                          access.instruction.pc});
    }
  }

  std::set<uint32_t> splits;
  std::vector<Counter> counters;

 private:
  std::set<const std::byte*> seen_;
};

std::vector<uint64_t> clusters_of(const Launch& launch, std::span<const Finding* const> races) {
  const Dim3 extent = launch.cluster;
  const Dim3 clusters{launch.grid.x / extent.x, launch.grid.y / extent.y, launch.grid.z / extent.z};
  std::set<uint64_t> found;
  for (const Finding* race : races) {
    for (const Site& site : race->sites) {
      if (!site.threads || found.size() == kMostClusters) continue;
      const Dim3 at = site.threads->block;
      found.insert(clusters.index_of({at.x / extent.x, at.y / extent.y, at.z / extent.z}));
    }
  }
  return {found.begin(), found.end()};
}

}  // namespace

std::string place_of(const Finding& finding) {
  std::vector<std::string> places;
  for (const Site& site : std::span(finding.sites).first(std::min<size_t>(finding.sites.size(), 2))) {
    if (site.ptx_line == 0) continue;
    const bool has_lines = !site.frames.empty() && site.frames.front().line != 0;
    std::string& place =
        places.emplace_back(fmt::format("{} {}", static_cast<int>(site.role), has_lines ? 0 : site.ptx_line));
    for (const Frame& frame : site.frames) place += fmt::format(" {}:{}", frame.file, frame.line);
  }
  std::ranges::sort(places);
  return fmt::format("{} {}", static_cast<int>(finding.kind), fmt::join(places, ", "));
}

bool Rerun::shows(const Finding& finding) const {
  const std::string place = place_of(finding);
  return spans_blocks(finding) ? between_blocks.contains(place) : findings.contains(place);
}

Reruns::Reruns(const Launch& launch, const Settings& settings, const Suspicions& suspicions, uint64_t work)
    : launch_(launch),
      settings_(settings),
      suspicions_(suspicions),
      used_loads_(suspicions.diagnosis.used),
      work_(work),
      allowance_(static_cast<int64_t>(kLeastAllowance + (work / kShareOfLaunch))) {
  settings_.jobs = 1;
  settings_.jit = JitUse::never;
  settings_.timeline = false;
  suspicions_.diagnosis.depth = Diagnosis::Depth::everything;
}

std::optional<Rerun> Reruns::run_once(std::span<const Edit> edits, uint64_t budget) {
  using Looking = SerialAnalysis<Onlooker>;
  if (allowance_ <= 0) return std::nullopt;
  Launch launch = launch_;
  suspicions_.diagnosis.used = used_loads_;
  if (!edits.empty()) {
    const EditedKernel edited = apply(*launch_.kernel, edits);
    launch.kernel = edited.kernel;
    suspicions_.diagnosis.used.clear();
    for (const uint32_t pc : used_loads_) suspicions_.diagnosis.used.insert(edited.moved_to[pc]);
  }
  launch.has_peers = false;
  Schedule schedule = schedule_;
  schedule.budget = budget;
  const Trial trial = run_trial({launch, settings_, schedule}, suspicions_,
                                {.extra = [](const Pass&) { return std::make_unique<Looking>(); }});
  trial.screen->roll_back();
  allowance_ -= static_cast<int64_t>(trial.grid->work() + kCostOfStarting + launch.kernel->code.size());

  Onlooker& onlooker = trial.find<Looking>()->listener;
  Rerun rerun{.end = trial.end, .splits = std::move(onlooker.splits)};
  for (const Finding& finding : trial.findings) {
    if (spans_blocks(finding)) rerun.between_blocks.insert(place_of(finding));
    Finding& known = rerun.findings.try_emplace(place_of(finding), finding).first->second;
    if (std::pair(finding.severity, remedy_for(finding)) < std::pair(known.severity, remedy_for(known)))
      known = finding;
  }
  for (Counter& counter : onlooker.counters) {
    std::memcpy(&counter.start, counter.allocation->bytes + counter.offset, counter.size);
    if (counter.start != 0) rerun.counters.push_back(counter);
  }
  return rerun;
}

std::optional<Rerun> Reruns::reproduce(const Schedule& schedule, std::span<const Finding* const> races) {
  Schedule whole = schedule;
  whole.processors = 1;
  whole.gives_up = true;
  const auto run_part = [&](Schedule part, uint64_t budget) {
    schedule_ = std::move(part);
    schedule_.budget = budget;
    return run_once({}, budget);
  };
  const auto has_shown = [&](const std::optional<Rerun>& rerun) { return rerun && rerun->shows(*races.front()); };
  // Several reruns of each size must fit.
  const auto is_affordable = [&](uint64_t budget) { return static_cast<int64_t>(budget) < allowance_ / 4; };
  if (work_ > kSmallLaunch) {
    const Schedule part = whole.only_first ? whole : focus(launch_, settings_, whole, clusters_of(launch_, races));
    for (uint64_t budget = kFirstBudget; is_affordable(budget); budget *= kBudgetGrowth) {
      std::optional<Rerun> rerun = run_part(part, budget);
      if (has_shown(rerun)) return rerun;
      if (!rerun || rerun->end != Grid::End::cut) break;
    }
  }
  if (!is_affordable(work_)) return std::nullopt;
  std::optional<Rerun> rerun = run_part(whole, (2 * work_) + kSmallLaunch);
  return has_shown(rerun) ? rerun : std::nullopt;
}

/// With a barrier, a warp no longer runs ahead of the others. So getting as far takes more work.
std::optional<Rerun> Reruns::run(std::span<const Edit> edits) { return run_once(edits, 4 * schedule_.budget); }

std::optional<Rerun> Reruns::run_from_zero(std::span<const Counter> counters) {
  for (const Counter& counter : counters) std::memset(counter.allocation->bytes + counter.offset, 0, counter.size);
  std::optional<Rerun> rerun = run({});
  for (const Counter& counter : counters)
    std::memcpy(counter.allocation->bytes + counter.offset, &counter.start, counter.size);
  return rerun;
}

std::optional<uint64_t> Reruns::blocks() const {
  if (!schedule_.only_first || schedule_.first.size() == launch_.clusters()) return std::nullopt;
  return schedule_.first.size() * launch_.cluster.count();
}

}  // namespace heddle::fixes

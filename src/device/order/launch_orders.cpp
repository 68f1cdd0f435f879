#include "device/order/launch_orders.h"

#include <fmt/ranges.h>

#include <random>
#include <ranges>

#include "check/hangs/hang_findings.h"
#include "check/schedules/schedules.h"
#include "device/findings.h"
#include "device/machine.h"

namespace heddle::device {
namespace {

constexpr uint64_t kMostBlocksRunWhole = 64;
constexpr size_t kBlocksPerInstruction = 2, kMostBlocksChosen = 8;
// Of each launch, as Schedule::budget. Chosen blocks that wait are proved to hang only once the others have run.
constexpr uint64_t kBudget = 1 << 17, kBudgetOfLargeGrid = 1 << 20;
constexpr unsigned kMostTurns = 256;
constexpr uint64_t kRoundsPerTurn = 256;

bool reads_what_was_written(const AccessClass& own, const AccessClass& other) { return !own.writes && other.writes; }
bool writes_what_is_touched(const AccessClass& own, const AccessClass& /*other*/) { return own.writes; }

/// A task that another order may affect.
struct Member {
  std::vector<const Step*> steps;
  bool runs = false;
  std::vector<uint64_t> chosen_clusters;  // none if all of it runs
  std::optional<SavedWrites> result;      // of a task that is no launch

  const TaskRecord& task() const { return *steps.front()->task; }
  const Launch* launch() const { return steps.back()->launch.get(); }
  bool meets(const Member& other, bool (*matters)(const AccessClass&, const AccessClass&)) const {
    return std::ranges::any_of(steps, [&](const Step* own) {
      return std::ranges::any_of(other.steps, [&](const Step* it) { return own->meets(*it, matters); });
    });
  }
};

/// The rivals, and whatever came after one of these and is ordered after it or shares its bytes. Oldest first.
std::vector<const Step*> affected_by(std::span<Step* const> rivals, const std::deque<Step>& steps) {
  std::vector<Epoch> tasks;
  for (const Step* rival : rivals) tasks.push_back(rival->task->epoch);
  for (;;) {
    const size_t known = tasks.size();
    std::vector<const Step*> affected;
    for (const Step& step : steps) {
      const auto affects = [&](const Step* it) {
        return step.task->follows(it->task->epoch) || step.meets(*it, one_writes);
      };
      const bool is_listed = std::ranges::count(tasks, step.task->epoch) != 0;
      if (!is_listed && std::ranges::none_of(affected, affects)) continue;
      if (!is_listed) tasks.push_back(step.task->epoch);
      affected.push_back(&step);
    }
    if (tasks.size() == known) return affected;
  }
}

template <class Visitor>
void for_each_strong_entry(const Member& member, Visitor visit) {
  for (const Step* step : member.steps) {
    const Ledger* ledger = step->task->ledger.get();
    for (const Ledger::Entry& entry : ledger != nullptr ? ledger->entries : std::span<const Ledger::Entry>()) {
      if (ledger->forms[entry.form].memory.is_strong()) visit(entry, ledger->forms[entry.form]);
    }
  }
}

/// The bytes, by line, that several members touch with strong accesses.
ContendedLines contended_by(std::span<const Member> members) {
  ContendedLines touched, contended;
  for (const Member& member : members) {
    ContendedLines own;
    for_each_strong_entry(member, [&](const Ledger::Entry& entry, auto&) { own[entry.line] |= entry.record.bytes; });
    for (const auto& [line, bytes] : own) {
      if (const LineBytes common = touched[line] & bytes) contended[line] |= common;
      touched[line] |= bytes;
    }
  }
  return contended;
}

std::vector<uint64_t> choose_clusters(const Member& member, const ContendedLines& contended) {
  std::map<uint32_t, std::set<uint64_t>> by_instruction;
  std::vector<uint64_t> clusters;
  for_each_strong_entry(member, [&](const Ledger::Entry& entry, const Ledger::Form& form) {
    const auto line = contended.find(entry.line);
    if (line == contended.end() || (line->second & entry.record.bytes) == 0) return;
    const uint64_t cluster = cluster_of(*member.launch(), entry.block);
    std::set<uint64_t>& seen = by_instruction[form.pc];
    if (seen.size() < kBlocksPerInstruction && seen.insert(cluster).second && clusters.size() < kMostBlocksChosen &&
        std::ranges::count(clusters, cluster) == 0) {
      clusters.push_back(cluster);
    }
  });
  std::ranges::sort(clusters);
  return clusters;
}

void decide_who_runs(std::span<Member> members, const ContendedLines& contended, const RecentTasks& recent) {
  for (size_t index = 0; index < members.size(); ++index) {
    Member& member = members[index];
    member.runs = member.steps.front()->begins && member.steps.back()->ends &&
                  std::ranges::all_of(member.steps, [&](const Step* step) { return recent.can_undo(*step); });
    for (const Member& earlier : members.first(index)) {
      const bool never_ends = !earlier.runs || !earlier.chosen_clusters.empty();
      if (never_ends && member.task().follows(earlier.task().epoch)) member.runs = false;
      // A copy is redone by putting back what it wrote, which is right only if its source is the same.
      if (!member.task().kernel && member.meets(earlier, reads_what_was_written)) member.runs = false;
    }
    if (!member.runs || !member.task().kernel) continue;
    const bool is_large = member.task().grid.count() > kMostBlocksRunWhole;
    if (member.launch() != nullptr && is_large) member.chosen_clusters = choose_clusters(member, contended);
    member.runs = member.launch() != nullptr && (!is_large || !member.chosen_clusters.empty());
  }
}

/// One execution of the members, from the state before them all.
class Reordering {
 public:
  Reordering(Machine& machine, std::span<const Member> members, const ContendedLines& contended,
             const Exchange& committed, unsigned number, TaskConflicts& conflicts)
      : machine_(machine), contended_(contended), number_(number), conflicts_(conflicts) {
    // The members know of blocks that ran before, so these must not be taken for those.
    order_.exchange.blocks = committed.blocks;
    order_.exchange.write_count = committed.write_count;
    for (const Member& member : members | std::views::reverse)
      runs_.push_back({&member, member.runs ? State::ready : State::cut});
  }
  Reordering(const Reordering&) = delete;
  Reordering& operator=(const Reordering&) = delete;
  ~Reordering() {
    for (const SavedWrites& bytes : overwritten_ | std::views::reverse) bytes.restore();
  }

  void run(uint64_t seed) {
    if (number_ != kLatestFirst) interleave(seed);
    for (bool moved = true; moved && !faulted_;) {
      moved = std::ranges::any_of(runs_, [&](Run& run) { return can_run(run) && advance(run, false); });
    }
    const bool is_whole = !faulted_ && std::ranges::none_of(runs_, [](const Run& run) {
      return run.state == State::cut || (run.state == State::stuck && !run.is_proved_stuck);
    });
    for (Run& run : runs_) {
      if (!run.launch) continue;
      for (Finding& finding : run.launch->take_findings()) report(std::move(finding));
      if (!is_whole || run.state != State::stuck) continue;
      for (Finding& finding :
           describe_hang(*run.member->launch(), run.launch->grid(), "launches-wait-for-each-other").findings)
        report(std::move(finding));
    }
  }

 private:
  static constexpr unsigned kLatestFirst = 1, kInTurn = 2;
  enum class State : uint8_t { ready, stuck, done, cut };
  struct Run {
    const Member* member;
    State state;
    std::unique_ptr<FollowedLaunch> launch;
    TaskRecord record;
    bool is_proved_stuck = false;
  };

  bool can_run(const Run& run) const {
    return !faulted_ && run.state <= State::stuck && std::ranges::all_of(runs_, [&](const Run& other) {
      return other.state == State::done || !run.member->task().follows(other.member->task().epoch);
    });
  }

  void interleave(uint64_t seed) {
    std::mt19937_64 random(seed);
    for (unsigned turn = 0; turn < kMostTurns; ++turn) {
      std::vector<Run*> able;
      for (Run& run : runs_) {
        if (can_run(run)) able.push_back(&run);
      }
      if (able.empty()) return;
      advance(*able[(number_ == kInTurn ? turn : random()) % able.size()], able.size() > 1);
      if (able.size() == 1 && able.front()->state != State::done) return;
    }
  }

  void start(Run& run) {
    run.record = run.member->task();
    order_.complete(run.record.known, run.record.unsure);
    const Launch* launch = run.member->launch();
    if (launch == nullptr) return;
    const Settings& settings = machine_.settings;
    Schedule schedule = schedule_for(*launch, settings, 0);
    schedule.first = run.member->chosen_clusters;
    schedule.only_first = !schedule.first.empty();
    schedule.processors = 1;
    schedule.fills_room = number_ != kLatestFirst;
    schedule.interleaving = number_ == kLatestFirst ? Schedule::Interleaving::none : Schedule::Interleaving::in_turn;
    schedule.gives_up = true;
    schedule.budget = settings.schedule_budget.value_or(schedule.only_first ? kBudgetOfLargeGrid : kBudget);
    run.launch = std::make_unique<FollowedLaunch>(
        *launch, settings, schedule, Surroundings{order_.exchange, run.record.known, run.record.gpu}, true);
  }

  /// Returns whether it got anywhere.
  bool advance(Run& run, bool for_one_turn) {
    if (!run.launch) start(run);
    if (!run.launch) {
      const Footprint footprint = run.member->steps.front()->footprint();
      overwritten_.push_back(run.member->steps.front()->save(machine_.settings.jobs));
      run.member->result->restore();
      compare(run.record, footprint);
      run.state = State::done;
      return true;
    }
    FollowedStretch stretch = for_one_turn ? run.launch->run_until(contended_, kRoundsPerTurn) : run.launch->run();
    overwritten_.push_back(std::move(stretch.overwritten));
    run.record.ledger = stretch.ledger;
    run.record.signals = std::move(stretch.signals);
    run.is_proved_stuck = stretch.end == Grid::End::stuck;
    faulted_ = stretch.end == Grid::End::faulted || !stretch.ledger;
    if (stretch.ledger) compare(run.record, stretch.footprint);
    if (stretch.end == Grid::End::finished) order_.pass_on(run.record.epoch, run.launch->acquired(), {});
    run.state = stretch.end == Grid::End::finished                 ? State::done
                : is_suspended(stretch.end)                        ? State::stuck
                : for_one_turn && stretch.end == Grid::End::paused ? State::ready
                                                                   : State::cut;
    return stretch.moved || run.state != State::stuck;
  }

  void compare(const TaskRecord& record, const Footprint& footprint) {
    const auto task = std::make_shared<const TaskRecord>(record);
    const Clock nothing;
    for (const AllocationUse& use : footprint) {
      conflicts_.add(
          histories_[use.allocation->id], std::make_shared<const Visit>(task, use),
          {.places = order_.exchange.places, .host = nothing, .annotate = [&](Finding& it) { annotate(it); }});
    }
  }

  void annotate(Finding& finding) const {
    std::set<std::string> names;
    for (const Run& run : runs_) {
      if (run.launch) names.insert(name_of(run.record));
    }
    finding.facts[number_ == kLatestFirst ? "reversed" : "interleaved"] = fmt::format("{}", fmt::join(names, " and "));
    finding.execution = {.launch = runs_.front().member->task().ordinal};
  }

  void report(Finding finding) const {
    if (finding.severity != Severity::error) return;
    annotate(finding);
    machine_.journal.record(std::move(finding));
  }

  Machine& machine_;
  const ContendedLines& contended_;
  unsigned number_;
  TaskConflicts& conflicts_;
  CausalOrder order_;
  std::vector<Run> runs_;                  // the latest first
  std::map<uint64_t, History> histories_;  // by Allocation::id
  std::vector<SavedWrites> overwritten_;
  bool faulted_ = false;
};

std::vector<Member> members_of(std::span<const Step* const> affected) {
  std::vector<Member> members;
  for (const Step* step : affected) {
    const auto member = std::ranges::find(members, step->task->epoch, [](const Member& it) { return it.task().epoch; });
    (member != members.end() ? *member : members.emplace_back()).steps.push_back(step);
  }
  return members;
}

/// What stays in place must be out of sight of those that run, and the host must not have passed anything between them.
bool is_consistent(Machine& machine, std::span<const Member> members, const RecentTasks& recent) {
  bool has_awaited = false, has_host_memory = false;
  for (const Member& member : members) {
    has_awaited |= machine.queue.host().covers(member.task().epoch);
    for (const Step* step : member.steps) {
      has_host_memory |= member.runs && step->touches_host_memory();
      const auto sees = [&](const Member& other) { return other.runs && member.meets(other, writes_what_is_touched); };
      if (!recent.can_undo(*step) && std::ranges::any_of(members, sees)) return false;
    }
  }
  const auto launches = std::ranges::count_if(members, [](const Member& it) { return it.runs && it.task().kernel; });
  return launches > 1 && !(has_awaited && has_host_memory);
}

}  // namespace

void try_other_orders(Machine& machine, std::span<Step* const> rivals, RecentTasks& recent, const Exchange& exchange,
                      TaskConflicts& conflicts) {
  std::vector<const Step*> affected = affected_by(rivals, recent.steps());
  std::vector<Member> members = members_of(affected);
  const ContendedLines contended = contended_by(members);
  decide_who_runs(members, contended, recent);
  if (contended.empty() || !is_consistent(machine, members, recent)) return;

  std::erase_if(affected, [&](const Step* step) { return !step->overwritten || !recent.can_undo(*step); });
  std::vector<SavedWrites> results;
  for (const Step* step : affected) results.push_back(step->save(machine.settings.jobs));
  for (const Step* step : affected | std::views::reverse) {
    const auto member = std::ranges::find(members, step, [](const Member& it) { return it.steps.front(); });
    if (!step->task->kernel) member->result = step->save(machine.settings.jobs);
    step->overwritten->restore();
  }
  for (Member& member : members) member.runs &= member.task().kernel || member.result;

  for (unsigned number = 1; number <= machine.settings.schedules; ++number) {
    if ((number - 1) % machine.settings.shards != machine.settings.shard) continue;
    machine.journal.count({.schedules = 1});
    const uint64_t seed = (machine.settings.seed << 32) + (rivals.back()->task->ordinal << 8) + number;
    Reordering(machine, members, contended, exchange, number, conflicts).run(seed);
  }
  for (const SavedWrites& result : results) result.restore();
}

}  // namespace heddle::device

// `heddle explore`. The device searches each batch of launches; this runs the program once for each way to go on.
#include "cli/explore.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <memory>
#include <utility>

#include "cli/execute.h"
#include "cli/folders.h"
#include "cli/options.h"
#include "cli/witness.h"
#include "support/files.h"

namespace heddle {
namespace {

using Clock = std::chrono::steady_clock;

constexpr uint64_t kMostSeconds = 100'000'000;
constexpr uint64_t kGlanceStates = 30'000;
constexpr double kLeastFollowUpSeconds = 2;

struct ExploreRequest {
  Settings settings;
  Budget budget;
  Outputs outputs;
  std::string witnesses = kWitnessFolder;
};

/// Every run must read the same input. A terminal, or a pipe that stays silent, gives none.
std::string saved_input(const std::string& folder) {
  constexpr int kPatienceMilliseconds = 200;
  struct stat status{};
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  const bool can_end = fstat(STDIN_FILENO, &status) == 0 && (S_ISREG(status.st_mode) || S_ISFIFO(status.st_mode));
  const bool has_input = can_end && poll(&input, 1, kPatienceMilliseconds) > 0 && (input.revents & POLLIN) != 0;
  write_file(folder + "/input", has_input ? read_file("/dev/stdin") : "");
  return folder + "/input";
}

class Tour {
 public:
  Tour(const ExploreRequest& request, const Target& target, Report& whole)
      : request_(request), target_(target), whole_(whole) {}

  void run() {
    const bool glances = request_.budget.states / 4 > kGlanceStates;
    make_runs(glances ? kGlanceStates : request_.budget.states);
    if (glances && whole_.signal == 0 && std::ranges::count(whole_.gaps, describe(Omission::states)) != 0) search_on();
    if (host_can_race_ && whole_.gaps.empty()) look_for_host_races();
    if (unexplored_ != 0) whole_.add_gap(counted(unexplored_, "state") + " reached but not followed up");
    if (!pending_.empty()) whole_.add_gap(counted(pending_.size(), "run") + " of the program not made");
    whole_.exploration.seconds = seconds();
    whole_.status = whole_.exploration.status();
    if (shows_progress_) std::fputs("\r\x1b[K", stderr);
    save_witnesses();
  }

 private:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - started_).count(); }

  void make_runs(uint64_t most_states) {
    while (!pending_.empty() && whole_.signal == 0 && !is_spent()) {
      Settings settings = request_.settings;
      settings.replay = {.choices = std::move(pending_.back())};
      pending_.pop_back();
      const Budget left = budget_left(most_states);
      setenv(kBudgetVariable, fmt::format("{} {}", left.states, left.seconds).c_str(), 1);
      Report report = execute(target_, settings, streams());
      Run run = read_run(report, read_file(streams().output));
      if (left.states == 0 && !run.others.empty()) {
        whole_.add_gap(describe(Omission::states));
        run.others.clear();
      }
      // A large search is slow to stop, which must not cost the outcomes that it has found.
      if (left.seconds != 0) deadline_ = std::max(deadline_, seconds() + kLeastFollowUpSeconds);
      take(std::move(run), report);
    }
  }

  /// A bug mostly shows early. So the long search comes second, and can be interrupted without losing it.
  void search_on() {
    Exploration glance = std::exchange(whole_.exploration, {});
    if (shows_progress_) {
      for (const Outcome& outcome : glance.outcomes)
        fmt::print(stderr, "\rheddle: found so far: {}\x1b[K\n", describe(outcome));
      std::fputs("\rheddle: searching on; Ctrl-C stops with a report\x1b[K\n", stderr);
    }
    pending_ = {{}};
    unexplored_ = 0;
    whole_.gaps.clear();
    make_runs(request_.budget.states);
    if (whole_.signal != 0 || !whole_.gaps.empty()) whole_.exploration.add({.outcomes = std::move(glance.outcomes)});
  }

  /// A search leaves some time for the runs that follow up what it has found.
  Budget budget_left(uint64_t most_states) const {
    const uint64_t for_searching = std::max<uint64_t>(request_.budget.seconds * 7 / 8, 1);
    return {most_states - std::min(whole_.exploration.states, most_states),
            for_searching - std::min(static_cast<uint64_t>(seconds()), for_searching)};
  }

  bool is_spent() {
    const bool is_late = seconds() >= deadline_;
    if (is_late) whole_.add_gap(describe(Omission::time));
    return is_late;
  }

  void show_progress(uint64_t states_in_this_run) const {
    if (!shows_progress_ || seconds() < 1) return;
    const Exploration& so_far = whole_.exploration;
    fmt::print(stderr, "\rheddle: {:.0f} s: {}, {}, {} to go\x1b[K", seconds(),
               counted(so_far.states + states_in_this_run, "state"), counted(so_far.outcomes.size(), "outcome"),
               counted(pending_.size() + 1, "run"));
  }

  Streams streams() const {
    return {input_, scratch_.path() + "/output", scratch_.path() + "/errors",
            [this](uint64_t states) { show_progress(states); }};
  }

  void take(Run run, Report& report) {
    if (whole_.processes.empty()) whole_.processes = report.processes;
    // Standard error is no part of an outcome, but may say why the program got nowhere.
    if (report.processes.empty()) std::fputs(read_file(streams().errors).c_str(), stderr);
    whole_.signal = report.signal;
    whole_.exploration.add(std::move(report.exploration));
    for (std::string& gap : report.gaps) whole_.add_gap(std::move(gap));
    std::move(run.others.rbegin(), run.others.rend(), std::back_inserter(pending_));
    host_can_race_ |= run.host_can_race;
    unexplored_ += run.unexplored;
    for (Item& item : report.items) {
      // Other findings may belong to any of the search's executions.
      if (run.outcome && (run.outcome->hangs || run.outcome->fails)) item.finding.execution.choices = run.choices;
      whole_.items.push_back(std::move(item));
    }
    if (Outcome* added = run.outcome ? whole_.exploration.add(std::move(*run.outcome)) : nullptr) {
      added->witness = std::to_string(choices_.size());
      choices_.push_back(std::move(run.choices));
    }
    show_progress(0);
  }

  /// The search runs the host's code only between launches.
  void look_for_host_races() {
    Settings settings = request_.settings;
    settings.mode = Mode::check;
    settings.schedules = settings.shard = 0;
    settings.shards = 1;
    if (whole_.exploration.has_failure()) return;
    const auto involves_host = [](const Item& item) { return item.finding.cause.name().starts_with("host-"); };
    if (std::ranges::any_of(execute(target_, settings, streams()).items, involves_host))
      whole_.add_gap(describe(Omission::host_race));
  }

  void save_witnesses() {
    refine(whole_, /*pedantic=*/false);
    write_witnesses(whole_, target_, request_.witnesses);
    bool can_write = true;
    for (Outcome& outcome : whole_.exploration.outcomes) {
      Execution execution{.choices = std::move(choices_[std::stoul(std::exchange(outcome.witness, {}))])};
      try {
        if (can_write)
          outcome.witness =
              save_witness(make_witness(whole_, target_, 0, std::move(execution)), request_.witnesses, "outcome");
      } catch (const Error& error) {
        whole_.notes.push_back(
            fmt::format("outcomes have no witnesses: {}; --witnesses names another folder", error.what()));
        can_write = false;
      }
    }
  }

  const ExploreRequest& request_;
  const Target& target_;
  Report& whole_;
  TemporaryFolder scratch_;
  std::string input_ = saved_input(scratch_.path());
  Clock::time_point started_ = Clock::now();
  double deadline_ = static_cast<double>(request_.budget.seconds);
  bool shows_progress_ = isatty(STDERR_FILENO) != 0;
  std::vector<std::vector<uint32_t>> pending_{{}};
  std::vector<std::vector<uint32_t>> choices_;  // until the end, an outcome's `witness` is an index into these
  bool host_can_race_ = false;
  uint64_t unexplored_ = 0;
};

}  // namespace

Run read_run(Report& report, std::string output) {
  Run run;
  Outcome outcome{.output = std::move(output), .status = report.status, .fails = report.crashed};
  Story story;
  bool ends = report.gaps.empty();
  if (report.processes.size() > 1)
    report.add_gap("unsupported: exploring a command in which several processes use CUDA");
  const size_t given = report.settings.replay ? report.settings.replay->choices.size() : 0;
  for (const Attachment& attachment : report.attachments) {
    if (attachment.topic != kForkTopic || attachment.process != 0) continue;
    Fork fork = decode<Fork>(attachment.bytes);
    for (const std::vector<uint32_t>& other : fork.others) {
      std::ranges::copy(other, std::back_inserter(run.others.emplace_back(run.choices)));
    }
    run.choices.insert(run.choices.end(), fork.taken.begin(), fork.taken.end());
    run.host_can_race |= fork.host_can_race;
    run.unexplored += fork.unexplored;
    std::ranges::move(fork.story, std::back_inserter(story));
    outcome.hangs |= fork.hangs;
    outcome.fails |= fork.fails;
    ends &= !fork.stops;
    for (const Omission omission : fork.omissions) report.add_gap(describe(omission));
    report.exploration.states += fork.states;
    report.exploration.executions += fork.executions;
  }
  ++report.exploration.runs;
  if (ends && run.choices.size() < given) {
    report.add_gap(
        "the program made fewer launches when it was run again; its host code must do the same in every run");
  } else if (ends) {
    if (outcome.hangs) outcome.status = 0;
    outcome.story = tell(story);
    outcome.steps = std::move(story);
    run.outcome = std::move(outcome);
  }
  return run;
}

Command explore_command() {
  const auto request = std::make_shared<ExploreRequest>(default_settings(Mode::explore));
  ExploreRequest& to = *request;
  Command command{.name = "explore",
                  .operands = "TARGET",
                  .summary = "List every outcome that CUDA allows a small program",
                  .details =
                      "TARGET is `FILE.cu... [nvcc flags] [-- program arguments]`, or `PROGRAM [arguments]`. An "
                      "outcome is what the\n"
                      "program prints and returns, a failed assert, or a hang. The program is run many times.",
                  .examples = {"heddle explore peterson.cu", "heddle explore --resident-blocks 2 barrier.cu -- 3",
                               "heddle explore --shard 1/4 --json shard-1.json queue.cu"},
                  .options = {{"max-seconds", "N", "Stop as incomplete after this long (default: 120)",
                               [&](auto& value) { to.budget.seconds = parse_number(value, 1, kMostSeconds); }},
                              {"max-states", "N", "Stop as incomplete after about so many states",
                               [&](auto& value) { to.budget.states = parse_number(value, 1, UINT64_MAX); }},
                              {"witnesses", "FOLDER", "Where witnesses go (default: .heddle)",
                               [&](auto& value) { to.witnesses = value; }}},
                  .wraps_program = true,
                  .run =
                      [request](const Words& operands) {
                        return deliver(request->outputs, [&](Report& report) {
                          report = {.command = operands, .settings = request->settings};
                          const Target target = prepare_target(operands, request->settings);
                          Tour(*request, target, report).run();
                        });
                      },
                  .refuse = [request](const Error& mistake) { return deliver_mistake(request->outputs, mistake); }};
  add_output_options(command.options, to.outputs);
  add_shard_option(command.options, to.settings);
  add_device_options(command.options, to.settings);
  return command;
}

}  // namespace heddle

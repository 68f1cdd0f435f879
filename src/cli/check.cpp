// `heddle check`, `heddle run` and `heddle profile`, which differ only in their mode, options and outputs.
#include <fmt/format.h>

#include <filesystem>
#include <memory>
#include <regex>

#include "cli/execute.h"
#include "cli/options.h"
#include "cli/patching.h"
#include "cli/witness.h"
#include "report/baseline.h"
#include "report/diagnoses.h"
#include "report/json_report.h"
#include "report/profile.h"
#include "report/suppressions.h"
#include "support/files.h"

namespace heddle {
namespace {

constexpr uint64_t kMaxSchedules = 1'000'000;
constexpr size_t kMaxPatternLength = 4096;
constexpr const char* kAboutTarget =
    "TARGET is `FILE.cu... [nvcc flags] [-- program arguments]`, which heddle compiles and caches, or\n"
    "`PROGRAM [arguments]`: a binary, or any command that starts some.";

struct CheckRequest {
  Settings settings;
  Outputs outputs;
  bool pedantic = false, lists_leaks = false;
  bool profiles = false;  // a `run` with advice, which shows the counts behind the advice
  std::string configuration, baseline, patch;
  std::string witnesses = kWitnessFolder;
};

std::string parse_pattern(const std::string& text) {
  if (text.size() > kMaxPatternLength) throw Error("a shorter regular expression");
  try {
    std::regex().assign(text);
  } catch (const std::regex_error&) {
    throw Error("a regular expression, such as 'scan|sort'");
  }
  return text;
}

void examine(const CheckRequest& request, const Words& operands, const Report& baseline, Report& report) {
  report = {.command = operands, .settings = request.settings};
  // An earlier run's patch must not pass for this one's.
  if (!request.patch.empty()) write_file(request.patch, "");
  const std::string path = request.configuration.empty() ? find_configuration() : request.configuration;
  Configuration configuration = path.empty() ? Configuration() : read_configuration(path);
  use_library_folders(configuration.folders);
  const Target target = prepare_target(operands, request.settings);
  configuration.sources.insert(configuration.sources.end(), target.sources.begin(), target.sources.end());

  const auto judge = [&](Report& found) {
    refine(found, request.pedantic, [&] {
      suppress(found, configuration);
      apply_baseline(found, baseline);
    });
  };
  report = execute(target, request.settings, {.judge = judge});
  report.lists_leaks = request.lists_leaks || request.pedantic;
  if (request.profiles) std::erase_if(report.items, [](const Item& item) { return item.finding.kind == Kind::advice; });
  const bool selected_none = request.profiles ? profiles_in(report).empty() : report.tally.launches_checked == 0;
  if (request.settings.kernel && selected_none && report.gaps.empty()) {
    report.add_gap(fmt::format("--kernel `{}` matched no launch, so no kernel was {}", *request.settings.kernel,
                               request.profiles ? "profiled" : "checked"));
  }
  judge(report);
  add_gaps_behind_uncounted(report);
  write_witnesses(report, target, request.witnesses);
  if (request.patch.empty()) return;
  group_items(report);
  write_patch(request.patch, target, report);
}

/// With a `mistake` on the command line, it only reports that.
int perform(CheckRequest request, const Words& operands, std::optional<Error> mistake) {
  request.settings.timeline = !request.outputs.html.empty() && !request.profiles;
  std::error_code ignored;
  const bool replaces_baseline = std::filesystem::equivalent(request.baseline, request.outputs.json, ignored);
  Report baseline;
  try {
    if (!request.baseline.empty()) baseline = read_report(request.baseline);
  } catch (const Error& error) {
    if (!mistake) mistake = error;
    // The file holds no verdict, and the user may be able to mend it.
    if (replaces_baseline) request.outputs.json.clear();
  }
  const Report replaced = replaces_baseline ? baseline : Report();
  if (mistake) return deliver_mistake(request.outputs, *mistake, replaced);
  return deliver(request.outputs, [&](Report& report) { examine(request, operands, baseline, report); }, replaced);
}

void add_selection_options(std::vector<Option>& options, Settings& settings, const std::string& verb) {
  options.push_back({"kernel", "REGEX", verb + " only kernels whose names match; the rest just run",
                     [&](auto& value) { settings.kernel = parse_pattern(value); }});
  options.push_back({"max-launches", "N", verb + " only the first N launches of each kernel",
                     [&](auto& value) { settings.max_launches = parse_number(value, 1, UINT64_MAX); }});
}

void add_search_options(std::vector<Option>& options, CheckRequest& request) {
  Settings& settings = request.settings;
  options.insert(options.end(),
                 {{"schedules", "N", "Hostile schedules to try on each launch that has a choice (default: 4)",
                   [&](auto& value) { settings.schedules = parse_number(value, 0, kMaxSchedules); }},
                  {"schedule-budget", "N", "Warp instructions that each hostile schedule may run; 0 for no limit",
                   [&](auto& value) { settings.schedule_budget = parse_number(value, 0, UINT64_MAX); }}});
  add_selection_options(options, settings, "Check");
  add_shard_option(options, settings);
}

Command make_command(Mode mode, Command command, const std::function<void(CheckRequest&, Command&)>& adapt = {}) {
  const auto request = std::make_shared<CheckRequest>(default_settings(mode));
  CheckRequest& to = *request;
  std::vector<Option>& options = command.options;
  add_output_options(options, to.outputs);
  if (mode == Mode::check) {
    options.push_back(patch_option(to.patch));
    options.push_back(
        {"leaks", "", "Show each leak, rather than one line for all", [&](auto&) { to.lists_leaks = true; }});
    add_search_options(options, to);
  }
  options.insert(
      options.end(),
      {{"seed", "N", "Picks the random schedules (default: 0)",
        [&](auto& value) { to.settings.seed = parse_number(value, 0, UINT64_MAX); }},
       {"autotune", "all|sample|first", "Which configurations of Triton's autotuners are tried (default: all)",
        [&](auto& value) { to.settings.autotune = parse_name<Autotune>(value); }},
       {"pedantic", "", "Also show warnings inside library code", [&](auto&) { to.pedantic = true; }},
       {"advise", "", "Also point out what would be slow on a GPU", [&](auto&) { to.settings.advise = true; }},
       {"baseline", "FILE", "Count only findings that this earlier --json report lacks",
        [&](auto& value) { to.baseline = value; }},
       {"config", "FILE", "Suppressions (default: the nearest heddle.toml)",
        [&](auto& value) { to.configuration = value; }},
       {"witnesses", "FOLDER", "Where witnesses go (default: .heddle)", [&](auto& value) { to.witnesses = value; }}});
  add_device_options(options, to.settings);
  command.name = spelling(mode);
  command.operands = "TARGET";
  command.details = kAboutTarget;
  command.wraps_program = true;
  command.run = [request](const Words& operands) { return perform(*request, operands, std::nullopt); };
  command.refuse = [request](const Error& mistake) { return perform(*request, {}, mistake); };
  if (adapt) adapt(to, command);
  return command;
}

void turn_into_profile(CheckRequest& request, Command& command) {
  request.profiles = request.settings.advise = true;
  request.outputs.as_json = render_profile_json;
  request.outputs.as_html = render_profile_html;
  request.outputs.as_text = render_profile_text;
  command.name = "profile";
  std::erase_if(command.options, [](const Option& option) { return option.name == "advise"; });
  std::ranges::find(command.options, "html", &Option::name)->help = "Also write it as a page, with a heat map";
  add_selection_options(command.options, request.settings, "Profile");
}

}  // namespace

Command check_command() {
  return make_command(Mode::check,
                      {.summary = "Run a program and report what CUDA's rules let go wrong",
                       .examples = {"heddle check scan.cu -DBLOCK=128 -- 1024", "heddle check --kernel softmax ./train",
                                    "heddle check --sarif heddle.sarif ctest --test-dir build"}});
}

Command run_command() {
  return make_command(Mode::run, {.summary = "Run a program as fast as possible; only faults and hangs are reported",
                                  .examples = {"heddle run saxpy.cu", "heddle run --warps lockstep lock.cu",
                                               "heddle run --html timeline.html reduce.cu"}});
}

Command profile_command() {
  return make_command(Mode::run,
                      {.summary = "Count, for each source line, what would be slow on a GPU",
                       .examples = {"heddle profile transpose.cu", "heddle profile --html profile.html ./train"}},
                      turn_into_profile);
}

}  // namespace heddle

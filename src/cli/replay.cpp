#include <fmt/format.h>

#include <filesystem>
#include <memory>

#include "cli/execute.h"
#include "cli/explore.h"
#include "cli/options.h"
#include "cli/subprocess.h"
#include "cli/witness.h"
#include "report/source_text.h"
#include "support/files.h"

namespace heddle {
namespace {

struct ReplayRequest {
  Outputs outputs;
  bool trusted = false;
};

/// What the witness itself names. That is any command at all, so it must be the user's own or have their consent.
Target named_target(const Witness& witness, const std::string& path, bool trusted) {
  Words shown = witness.command;
  if (!witness.binary.empty()) shown.front() = witness.binary;
  const std::string command = fmt::format("`{}` in `{}`", printable(quoted_command(shown)), printable(witness.folder));
  if (!trusted) {
    throw Error(
        fmt::format("this witness was made elsewhere, and names {0}.\n"
                    "To run that, add --yes. To run your own copy: {1} -- TARGET",
                    command, quoted_command({"heddle", "replay", path})));
  }
  say("replaying " + command);
  std::error_code missing;
  std::filesystem::current_path(witness.folder, missing);
  if (missing) throw Error("that folder is gone; name the program yourself: heddle replay WITNESS -- TARGET");
  if (witness.binary.empty()) return prepare_target(witness.command, witness.settings);
  return {.typed = witness.command, .command = witness.command, .binary = witness.binary};
}

void require_same_program(const Witness& witness, const Target& target) {
  const std::string binary = target.binary.empty() ? find_program(target.command.front()) : target.binary;
  if (witness.digest == (target.compiled() ? target.digest : binary_digest(binary))) return;
  if (target.compiled() && witness.digest == target.digest_with_gcc) return;
  throw Error(fmt::format("this witness is from another binary: {}. Run `heddle check` again for a new witness",
                          target.compiled() ? "the sources or flags are not the ones that it was made with"
                                            : fmt::format("`{}` is not the one that it was made with", binary)));
}

void keep_witnessed(Report& report, const Witness& witness) {
  if (witness.fingerprint.empty()) return;
  const auto keep_if_any = [&](const auto& fits) {
    if (std::ranges::none_of(report.items, fits)) return false;
    std::erase_if(report.items, std::not_fn(fits));
    return true;
  };
  if (keep_if_any([&](const Item& item) { return item.fingerprint == witness.fingerprint; })) {
    // A copy of the program in another folder has other places, and then shows all that share the fingerprint.
    keep_if_any([&](const Item& item) { return exact_place(item.finding) == witness.place; });
  } else if (report.count(Severity::error) == 0) {
    report.add_gap("the finding did not recur; the program's input, libraries or host threads may differ this time");
  }
}

int replay(const ReplayRequest& request, const Words& operands) {
  return deliver(request.outputs, [&](Report& report) {
    if (operands.empty()) throw Error("no witness was given; each finding of `heddle check` names one");
    const std::string& path = operands.front();
    const std::string text = read_file(path, kMaxWitnessBytes);
    const Witness witness = parse_witness(text, path);
    const Target target = operands.size() > 1 ? prepare_target({operands.begin() + 1, operands.end()}, witness.settings)
                                              : named_target(witness, path, request.trusted || saved_here(text));
    require_same_program(witness, target);

    Settings settings = witness.settings;
    settings.jobs = default_settings(settings.mode).jobs;
    settings.timeline = !request.outputs.html.empty();
    report = execute(target, settings);
    refine(report, /*pedantic=*/true);
    report.lists_leaks = true;
    keep_witnessed(report, witness);
    if (settings.mode == Mode::explore) report.replayed = read_run(report, "").outcome;
  });
}

}  // namespace

Command replay_command() {
  const auto request = std::make_shared<ReplayRequest>();
  Command command{
      .name = "replay",
      .operands = "WITNESS [-- TARGET]",
      .summary = "Repeat the execution behind one finding or outcome",
      .details =
          "The witness names its program, and is refused if that has changed. One that was made elsewhere is shown\n"
          "but not run, unless you agree or name your own copy of the program as TARGET.",
      .examples = {"heddle replay .heddle/reverse-3f9a01c2.witness",
                   "heddle replay --html race.html from-ci.witness -- reverse.cu"},
      .options = {{"yes", "", "Run the command that a witness from elsewhere names",
                   [request](auto&) { request->trusted = true; }}},
      .run = [request](const Words& operands) { return replay(*request, operands); },
      .refuse = [request](const Error& mistake) { return deliver_mistake(request->outputs, mistake); }};
  add_output_options(command.options, request->outputs);
  return command;
}

}  // namespace heddle

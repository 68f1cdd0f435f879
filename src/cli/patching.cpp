#include "cli/patching.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <set>
#include <span>
#include <utility>

#include "cli/execute.h"
#include "cli/folders.h"
#include "cli/nvcc_flags.h"
#include "cli/outputs.h"
#include "report/patch.h"
#include "report/source_text.h"
#include "support/files.h"

namespace heddle {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostLeftOut = 4;  // each costs a compilation and a run

struct Candidate {
  Item* item;
  Fix fix;
};

Patch patch_of(std::span<const Candidate> candidates) {
  std::vector<Fix> fixes;
  for (const Candidate& candidate : candidates) fixes.push_back(candidate.fix);
  return Patch(fixes);
}

void add_errors(std::multiset<std::string>& errors, const Item& item) {
  if (item.finding.severity == Severity::error) errors.insert(item.fingerprint);
  for (const Item& companion : item.companions) add_errors(errors, companion);
}

/// The target's own files under another root, and the command line that compiles them there.
Words copy_into(const std::string& root, const Target& target, const Patch& patch) {
  const auto copy_of = [&](const std::string& path) { return root + fs::absolute(path).string(); };
  const std::map<std::string, std::string> patched = patch.contents();
  for (const std::string& source : target.sources) {
    // One folder at a time, since `a/../b.h` needs `a`.
    fs::path folder;
    for (const fs::path& part : fs::path(copy_of(source)).parent_path()) fs::create_directory(folder /= part);
    const auto changed = patched.find(fs::canonical(source));
    write_file(copy_of(source), changed == patched.end() ? read_file(source) : changed->second);
  }
  Words words = target.typed;
  const Words flags(words.begin(), std::ranges::find(words, "--"));
  for (std::string& word : std::span(words).first(flags.size())) {
    if (!word.starts_with('-') && fs::is_regular_file(copy_of(word))) word = copy_of(word);
  }
  Words first;
  for (const std::string& folder : values_of(flags, "-I", "--include-path")) first.push_back("-I" + copy_of(folder));
  // The compiler has given its warnings once already.
  first.emplace_back("-w");
  words.insert(words.begin() + 1, first.begin(), first.end());
  return words;
}

/// A file can be read again. What came from a pipe or a terminal is gone.
std::string same_input() {
  struct stat status;
  const bool is_file = fstat(STDIN_FILENO, &status) == 0 && S_ISREG(status.st_mode);
  return is_file ? fmt::format("/proc/{}/fd/0", getpid()) : "/dev/null";
}

/// Why the patched program is not good enough; or nothing.
std::string objection_to(std::span<const Candidate> candidates, const Target& target, const Report& original) {
  const TemporaryFolder root;
  Target patched;
  try {
    patched = prepare_target(copy_into(root.path(), target, patch_of(candidates)), original.settings);
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with("interrupted")) throw;
    return "the patched copy does not compile";
  }
  Settings settings = original.settings;
  settings.timeline = false;
  Report report = execute(patched, settings, {.input = same_input(), .output = "/dev/null", .errors = "/dev/null"});
  std::error_code ignored;
  refine(report, /*pedantic=*/false);
  fs::remove_all(fs::path(patched.command.front()).parent_path(), ignored);
  if (report.signal == SIGINT || report.signal == SIGTERM) throw Error("interrupted while checking the patched copy");

  std::multiset<std::string> allowed;
  for (const Item& item : original.items) {
    if (std::ranges::count(candidates, &item, &Candidate::item) == 0) add_errors(allowed, item);
  }
  for (const Item& item : report.items) {
    if (item.finding.severity == Severity::error && !allowed.extract(item.fingerprint))
      return fmt::format("the patched copy still has an error ({})", item.finding.cause.name());
  }
  if (report.status != 0) return fmt::format("the patched program exits with status {}", report.status);
  return report.gaps.empty() ? "" : "the patched copy could not be checked to its end";
}

void reject(const Candidate& candidate, const std::string& objection) {
  std::map<std::string, std::string>& facts = candidate.item->finding.facts;
  facts.erase(kFixFact);
  for (Item& companion : candidate.item->companions) companion.finding.facts.erase(kFixFact);
  facts["obstacle"] = "rejected";
  facts["rejection"] = objection;
  facts["rejected_line"] = std::to_string(candidate.fix.front().line);
}

/// The program may need all of its fixes to end well, so they are tried together, and then with one left out.
void keep_those_that_work(std::vector<Candidate>& candidates, const Target& target, const Report& report) {
  say(fmt::format("compiling and checking a patched copy, with {}", counted(candidates.size(), "fix")));
  const std::string objection = objection_to(candidates, target, report);
  if (objection.empty()) return;
  for (size_t index = 0; candidates.size() > 1 && index < std::min(candidates.size(), kMostLeftOut); ++index) {
    std::vector<Candidate> others = candidates;
    others.erase(others.begin() + static_cast<ptrdiff_t>(index));
    if (!objection_to(others, target, report).empty()) continue;
    reject(candidates[index], objection);
    candidates = std::move(others);
    return;
  }
  for (const Candidate& candidate : std::exchange(candidates, {})) reject(candidate, objection);
}

/// The lines in a binary are those of the source that it was built from.
bool is_older_than_program(const Fix& fix, const Process& process) {
  std::error_code error;
  const auto built = fs::last_write_time(process.binary, error);
  // An interpreter compiles its kernels as it runs.
  const bool is_interpreter = fs::path(process.binary).filename().string().starts_with("python");
  return error || is_interpreter ||
         std::ranges::all_of(fix, [&](const Change& change) { return fs::last_write_time(change.file) <= built; });
}

}  // namespace

Option patch_option(std::string& path) {
  return {"patch", "FILE", "Write the verified fixes as a diff that `git apply` takes",
          [&path](const std::string& value) {
            // `--patch a.cu` and `--patch ./test` read like "patch this", and would cost the user that file.
            std::error_code error;
            const bool holds_other_text = fs::is_regular_file(value, error) && !fs::is_empty(value, error) &&
                                          !value.ends_with(".patch") && !value.ends_with(".diff") &&
                                          !read_file(value).starts_with("--- ");
            if (value.empty() || is_source(value) || holds_other_text)
              throw Error("a file for the diff, such as fix.patch");
            path = fs::absolute(value);
          }};
}

void write_patch(const std::string& path, const Target& target, Report& report) {
  std::vector<Candidate> candidates;
  for (Item& item : report.items) {
    Fix fix = item.standing == Standing::counted ? fix_of(item.finding) : Fix();
    if (!can_be_applied(fix)) continue;
    if (target.compiled() || is_older_than_program(fix, report.processes.at(item.process))) {
      candidates.push_back({&item, std::move(fix)});
    } else {
      report.notes.push_back(
          fmt::format("{} is newer than the program, so it is not patched; build again", shown_path(fix.front().file)));
    }
  }
  if (target.compiled() && !candidates.empty()) keep_those_that_work(candidates, target, report);
  if (candidates.empty()) {
    report.notes.push_back(fmt::format("there is no verified fix, so {} is empty", shown_path(path)));
    return;
  }
  const Patch patch = patch_of(candidates);
  write_file(path, patch.diff());
  for (const Candidate& candidate : candidates) {
    if (target.compiled()) candidate.item->finding.facts["patched"] = "exits";
  }
  const Words command = patch.folder() == fs::current_path() ? Words{"git", "apply", shown_path(path)}
                                                             : Words{"git", "-C", patch.folder(), "apply", path};
  report.notes.push_back(fmt::format("wrote {}{}; to apply: {}", counted(candidates.size(), "fix"),
                                     target.compiled() ? "" : " (not compiled, since the target is no source file)",
                                     quoted_command(command)));
}

}  // namespace heddle

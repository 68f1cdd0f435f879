// The device runs inside the user's processes, which may crash. So they append their findings to a journal in a
// temporary folder, and this file reads it afterwards. Whatever the journal leaves unaccounted for, such as a process
// that never said that it ended, becomes a gap, and a report with a gap is never clean.
#include "cli/execute.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <span>
#include <thread>

#include "cli/folders.h"
#include "cli/python_runs.h"
#include "cli/subprocess.h"
#include "cli/toolkit.h"
#include "report/source_text.h"
#include "support/files.h"

namespace heddle {
namespace {

/// What the journal says about one process.
struct Life {
  uint32_t index = 0;      // in Report::processes
  bool explained = false;  // it ran its exit handlers, or said why it would not
  bool is_idle = false;    // it has only imported a package that uses CUDA
};

/// The loader splits its lists at some characters, and has no way to quote them. A folder that has any gets a link.
std::string for_loader(const std::string& folder, const std::string& link) {
  if (folder.find_first_of(" :;$") == std::string::npos) return folder;
  std::filesystem::create_directory_symlink(folder, link);
  return link;
}

std::map<std::string, std::string> device_environment(const std::string& session, const Target& target) {
  const std::string libraries = for_loader(library_folder(), session + "/lib");
  const std::string toolkit = target.compiled() ? ":" + for_loader(target.toolkit_libraries, session + "/toolkit") : "";
  const auto before = [](const char* variable, const std::string& first) {
    const std::string rest = environment(variable);
    return rest.empty() ? first : first + ":" + rest;
  };
  // A sanitizer's runtime insists on coming first.
  const std::string preloaded = HEDDLE_SANITIZER_RUNTIME " " + environment("LD_PRELOAD");
  return {{kSessionVariable, session},
          {"LD_LIBRARY_PATH", before("LD_LIBRARY_PATH", libraries) + toolkit},
          // A program that was built with AddressSanitizer would refuse to start after a preloaded library.
          {"ASAN_OPTIONS", before("ASAN_OPTIONS", "verify_asan_link_order=0")},
          {"PYTHONPATH", before("PYTHONPATH", libraries + "/python")},
          {"HEDDLE_EXECUTABLE", own_executable()},
          {"NVTX_INJECTION64_PATH", libraries + "/libheddle.so"},
          {"LD_PRELOAD", preloaded + " " + libraries + "/libheddle.so"}};
}

/// Without a cache, hot kernels are only compiled again in each run.
std::string cache_for_code() try { return cache_folder(); } catch (const std::runtime_error&) {
  return {};
}

std::map<uint32_t, Life> read_journal(std::string_view journal, const Counters& counters, Report& report) {
  std::map<uint32_t, Life> lives;
  while (!journal.empty()) {
    Entry entry{};
    std::memcpy(&entry, journal.data(), std::min(sizeof entry, journal.size()));
    if (journal.size() < sizeof entry + entry.size) {
      report.add_gap("a process was stopped while it recorded a finding");
      break;
    }
    const std::string_view body = journal.substr(sizeof entry, entry.size);
    journal.remove_prefix(sizeof entry + entry.size);
    Life& life = lives[entry.process];
    switch (entry.type) {
      case Entry::Type::start:
        life.index = report.processes.size();
        report.processes.push_back(decode<Process>(body));
        break;
      case Entry::Type::finding: {
        Finding& finding = report.items.emplace_back(decode<Finding>(body), Standing::counted, life.index).finding;
        finding.count += counters.repeats.at(entry.number);
        life.explained |= finding.kind == Kind::hang && finding.severity == Severity::error;
        if (finding.count == 0) report.items.pop_back();  // it was retracted
        break;
      }
      case Entry::Type::incomplete:
        report.add_gap(std::string(body));
        life.explained = true;
        break;
      case Entry::Type::attachment:
        life.explained |= body.substr(0, entry.number) == kForkTopic && decode<Fork>(body.substr(entry.number)).stops;
        report.attachments.emplace_back(life.index, std::string(body.substr(0, entry.number)),
                                        std::string(body.substr(entry.number)));
        break;
      case Entry::Type::end: life.explained = true; break;
      case Entry::Type::idle: life.is_idle = entry.number != 0; break;
    }
  }
  return lives;
}

/// If the target only starts the programs that use CUDA, as ctest does, a finding says which of them it is from.
void name_processes(const Target& target, Report& report) {
  constexpr size_t kLongestCommand = 200;
  for (Item& item : report.items) {
    Words command = item.process < report.processes.size() ? report.processes[item.process].arguments : Words();
    // A script's interpreter puts itself in front.
    const auto arguments = std::span(target.command).subspan(1);
    const bool has_its_arguments = !arguments.empty() && command.size() > arguments.size() &&
                                   std::ranges::equal(arguments, std::span(command).last(arguments.size()));
    if (command.empty() || command == target.command || has_its_arguments) continue;
    command.front() = shown_path(command.front());
    item.finding.facts["process"] = fmt::format("`{:.{}}`", printable(quoted_command(command)), kLongestCommand);
  }
}

void judge_counters(const Counters& counters, Report& report) {
  report.tally = {counters.launches_checked, counters.launches_skipped, counters.launches_run, counters.schedules,
                  counters.schedules_cut};
  if (counters.write_error != 0) {
    report.add_gap(fmt::format("findings may have been lost: {}; set TMPDIR to a folder with room",
                               std::strerror(counters.write_error)));
  }
  if (counters.findings > kMaxFindings) {
    report.add_gap(
        fmt::format("only the first {} findings were kept; fix some, or narrow with --kernel", kMaxFindings));
  }
}

void judge_ending(const Target& target, const Ending& ending, const std::map<uint32_t, Life>& lives, Report& report) {
  report.status = ending.status;
  report.signal = ending.interruption != 0 ? ending.interruption : ending.signal;
  if (ending.interruption != 0) {
    report.add_gap("interrupted; the rest of the program went unchecked");
  } else if (ending.signal != 0 && ending.signal != SIGKILL && report.settings.mode == Mode::explore &&
             !report.processes.empty()) {
    report.crashed = true;
    report.signal = 0;
  } else if (ending.signal != 0) {
    report.add_gap(fmt::format("the program was ended by SIG{} ({}); the rest of it went unchecked",
                               sigabbrev_np(ending.signal) ? sigabbrev_np(ending.signal) : "NAL",
                               strsignal(ending.signal)));
  } else if (report.processes.empty() && report.gaps.empty()) {
    report.add_gap(fmt::format(
        "`{}` exited with status {} without reaching heddle's device, so nothing was checked.\n"
        "If it does use CUDA, link it with `nvcc -cudart shared`, or build it with `heddle build -- COMMAND`",
        quoted_command({report.command.front()}), ending.status));
  } else {
    for (const auto& [number, life] : lives) {
      if (life.explained || life.is_idle) continue;
      const Words& arguments = report.processes.at(life.index).arguments;
      report.add_gap(fmt::format("{} crashed, called _exit or is still running; some of its work may be unchecked",
                                 arguments == target.command ? "the program" : "`" + quoted_command(arguments) + "`"));
    }
  }
}

/// A forked child is in no journal until its first CUDA call. One that is just ending gets a second to do so.
bool outlives_the_program(const std::string& session) {
  for (int tries = 0; tries < 100; ++tries) {
    if (!has_live_device(session)) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return true;
}

}  // namespace

Report execute(const Target& target, Settings settings, const Streams& streams) {
  settings.cache_folder = cache_for_code();
  settings.ptxas = find_ptxas();
  const TemporaryFolder session;
  write_file(session.path() + kSettingsFile, encode(settings));
  write_file(session.path() + kJournalFile, "");
  // Written out in full, so that counting needs no room later.
  write_file(session.path() + kCountersFile, std::string(sizeof(Counters), '\0'));
  const Counters& counters = map_counters(session.path(), /*is_device=*/false);

  const auto snapshot = [&](std::optional<uint32_t> process) {
    Report so_far{.settings = settings};
    const auto lives = read_journal(read_file(session.path() + kJournalFile), counters, so_far);
    if (process)
      std::erase_if(so_far.items, [&](const Item& item) { return item.process != lives.at(*process).index; });
    return so_far;
  };
  LiveReport live(session.path(), counters, snapshot, streams.judge);
  const auto each_second = [&] {
    if (streams.each_second) return streams.each_second(counters.schedules);
    if (settings.mode == Mode::check) live.update();
  };
  const Ending ending = run_subprocess({.command = target.command,
                                        .binary = target.binary,
                                        .folder = target.folder,
                                        .environment = device_environment(session.path(), target),
                                        .output = streams.output,
                                        .input = streams.input,
                                        .errors = streams.errors,
                                        .each_second = each_second});

  const bool has_straggler = ending.interruption == 0 && outlives_the_program(session.path());
  Report report{.command = target.typed, .settings = std::move(settings)};
  const auto lives = read_journal(read_file(session.path() + kJournalFile), counters, report);
  name_processes(target, report);
  judge_counters(counters, report);
  judge_ending(target, ending, lives, report);
  judge_python(report);
  if (has_straggler && report.gaps.empty())
    report.add_gap("a child of the program is still running, so its work went unchecked; wait for it before exiting");
  munmap(const_cast<Counters*>(&counters), sizeof counters);  // `explore` makes thousands of runs
  return report;
}

}  // namespace heddle

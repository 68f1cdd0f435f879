#include "session/journal.h"

#include <fcntl.h>
#include <unistd.h>

#include <boost/algorithm/string/split.hpp>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "session/circumstances.h"
#include "session/instances.h"
#include "session/verdict.h"
#include "session/wire.h"
#include "support/files.h"

namespace heddle {
namespace {

constexpr int kStatusOfFailedTest = 66;  // as heddle's own

const std::string& session_folder() {
  static const auto& folder = *new std::string([] {
    const char* value = std::getenv(kSessionVariable);
    if (value == nullptr) throw Error("heddle's CUDA library works only under heddle; use `heddle run PROGRAM`");
    return value;
  }());
  return folder;
}

Process this_process() {
  std::error_code ignored;
  Process process{.binary = std::filesystem::read_symlink("/proc/self/exe", ignored),
                  .folder = std::filesystem::current_path(ignored)};
  boost::split(process.arguments, read_file("/proc/self/cmdline"), [](char c) { return c == '\0'; });
  process.arguments.pop_back();
  return process;
}

std::string key_of(const Finding& finding) { return instance_key(finding) + (spans_blocks(finding) ? "+" : ""); }

class FileJournal final : public Journal {
 public:
  FileJournal() { start(); }

  void start() {
    process_ = counters_.processes++;
    pid_ = getpid();
    append(Entry::Type::start, pid_, encode(this_process()));
  }

  void record(Finding finding) override {
    const std::scoped_lock lock(mutex_);
    has_errors_ |= finding.severity == Severity::error;
    const auto [known, is_new] = numbers_.try_emplace(key_of(finding));
    if (is_new) known->second = counters_.findings++;
    const uint32_t number = known->second;
    if (number >= kMaxFindings) {
      numbers_.erase(known);
    } else if (is_new) {
      finding.facts.merge(Circumstances::current());
      append(Entry::Type::finding, number, encode(finding));
    } else {
      counters_.repeats[number] += finding.count;
    }
  }

  /// The repeats may wrap below zero. The reader adds the entry's own count, and drops a finding that is left with
  /// none.
  void retract(const Finding& finding) override {
    const std::scoped_lock lock(mutex_);
    const auto known = numbers_.find(key_of(finding));
    if (known != numbers_.end()) counters_.repeats[known->second] -= finding.count;
  }

  void incomplete(const std::string& reason) override {
    const std::scoped_lock lock(mutex_);
    if (reasons_.insert(reason).second) append(Entry::Type::incomplete, 0, reason);
  }

  void count(const Tally& tally) override {
    counters_.launches_checked += tally.launches_checked;
    counters_.launches_skipped += tally.launches_skipped;
    counters_.launches_run += tally.launches_run;
    counters_.schedules += tally.schedules;
    counters_.schedules_cut += tally.schedules_cut;
  }

  void attach(const std::string& topic, const std::string& bytes) override {
    append(Entry::Type::attachment, topic.size(), topic + bytes);
  }

  void excuse_while_idle() {
    if (!has_worked_ && !is_excused_.exchange(true)) append(Entry::Type::idle, 1, "");
  }
  void note_work() {
    if (has_worked_.load(std::memory_order_relaxed) || has_worked_.exchange(true)) return;
    if (is_excused_) append(Entry::Type::idle, 0, "");
  }

  void end() {
    // A forked child shares this object, and cannot speak for its parent.
    if (getpid() != pid_) return;
    append(Entry::Type::end, 0, "");
    if (!has_errors_ || process_settings().mode != Mode::check || !is_a_test()) return;
    const std::string errors = ask_for_verdict(session_folder(), process_);
    if (errors.empty()) return;
    std::fputs(errors.c_str(), stderr);
    std::fflush(nullptr);
    std::_Exit(kStatusOfFailedTest);
  }

 private:
  void append(Entry::Type type, uint32_t number, const std::string& body) {
    const Entry entry{type, process_, number, static_cast<uint32_t>(body.size())};
    const std::string bytes = std::string(reinterpret_cast<const char*>(&entry), sizeof entry) + body;
    // What followed a torn entry could not be read.
    if (counters_.write_error != 0) return;
    // Opened each time, because the program may close descriptors that it does not know.
    const int file = open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
    const ssize_t written = file < 0 ? -1 : write(file, bytes.data(), bytes.size());
    if (written != std::ssize(bytes)) counters_.write_error = written < 0 ? errno : ENOSPC;
    if (file >= 0) close(file);
  }

  std::string path_ = session_folder() + kJournalFile;
  Counters& counters_ = map_counters(session_folder(), /*is_device=*/true);
  uint32_t process_ = 0;
  pid_t pid_ = 0;
  bool has_errors_ = false;
  std::atomic<bool> has_worked_ = false, is_excused_ = false;
  std::mutex mutex_;
  std::unordered_map<std::string, uint32_t> numbers_;
  std::unordered_set<std::string> reasons_;
};

FileJournal* opened = nullptr;

}  // namespace

// Neither is ever destroyed: the program's own destructors may still call CUDA.
const Settings& process_settings() {
  static const auto& settings = *new Settings(decode<Settings>(read_file(session_folder() + kSettingsFile)));
  return settings;
}

Journal& process_journal() {
  static FileJournal& journal = *(opened = new FileJournal);
  return journal;
}

void restart_process_journal() { opened->start(); }

void excuse_process_while_idle() { static_cast<FileJournal&>(process_journal()).excuse_while_idle(); }

void note_process_at_work() { static_cast<FileJournal&>(process_journal()).note_work(); }

// The lowest priority runs last, after the destructors that make the final checks.
[[gnu::destructor(101)]] void end_process_journal() {
  if (opened != nullptr) opened->end();
}

}  // namespace heddle

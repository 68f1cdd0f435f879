// What passes between the command line and the processes that it starts: a private folder with three files.
//
// The settings are written once. The journal is only appended to, one whole entry with each write. Counters are a
// mapped file, so counting costs no system call, survives a crash, and works when the disk is full.
#pragma once

#include <array>
#include <atomic>
#include <string>
#include <string_view>
#include <vector>

#include "session/finding.h"
#include "session/timeline.h"

namespace heddle {

/// Set if a finding's first allocation site is that of the memory in its fact `source`. That of `variable` is the last.
inline constexpr const char* kSourceAllocationFact = "source_allocation";

/// Names the folder. Child processes inherit it.
constexpr const char* kSessionVariable = "HEDDLE_SESSION";
constexpr const char* kSettingsFile = "/settings";
constexpr const char* kJournalFile = "/journal";
constexpr const char* kCountersFile = "/counters";

constexpr uint32_t kMaxFindings = 50'000;

struct Counters {
  std::atomic<uint64_t> launches_checked, launches_skipped, launches_run, schedules, schedules_cut;
  std::atomic<uint32_t> processes, findings;
  std::atomic<int32_t> write_error;                         // the errno that lost an entry
  std::array<std::atomic<uint64_t>, kMaxFindings> repeats;  // by Entry::number
};

/// A process that uses CUDA, and how to start it again.
struct Process {
  std::string binary;
  std::vector<std::string> arguments;  // from the 0th
  std::string folder;
};

/// Followed by `size` bytes.
struct Entry {
  enum class Type : uint32_t {
    start,       // a Process; `number` is its process id
    finding,     // a Finding; `number` indexes Counters::repeats
    incomplete,  // the reason
    attachment,  // the topic, of `number` bytes, and then the rest
    end,         // the process has run its exit handlers
    idle,        // it may be killed without loss if `number` is 1, and no longer if it is 0
  };
  Type type;
  uint32_t process;  // counts them from 0
  uint32_t number;
  uint32_t size;
};

/// Stays mapped for as long as the process lasts. A device's mapping holds a lock, which a forked child inherits.
Counters& map_counters(const std::string& folder, bool is_device);
/// Whether some process that has a device is still running.
bool has_live_device(const std::string& folder);

std::string encode(const Settings& settings);
std::string encode(const Finding& finding);
std::string encode(const Process& process);
std::string encode(const Timeline& timeline);
template <class T>
T decode(std::string_view bytes);

/// The sites that make a finding the one that it is. The others only explain it.
std::vector<const Site*> defining_sites(const Finding& finding);
/// Of two findings that are otherwise one, this is the one to show: its fix also covers the other.
bool spans_blocks(const Finding& finding);

/// Equal for findings with one cause, one severity and the same source lines.
std::string merge_key(const Finding& finding);

}  // namespace heddle

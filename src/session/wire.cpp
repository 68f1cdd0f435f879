#include "session/wire.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "support/files.h"

namespace heddle {
namespace {

/// The innermost frame of the user's code, or else the whole stack.
std::string place_of(const std::vector<Frame>& frames) {
  std::string place;
  for (const Frame& frame : frames) {
    const std::string here = frame.file.empty() ? fmt::format("{}+{};", frame.binary, frame.address)
                                                : fmt::format("{}:{};", frame.file, frame.line);
    if (!frame.file.empty() && !is_library(frame)) return here;
    place += here;
  }
  return place;
}

bool has_users_line(const Site& site) {
  return std::ranges::any_of(site.frames, [](const Frame& frame) { return frame.line != 0 && !is_library(frame); });
}

}  // namespace

Counters& map_counters(const std::string& folder, bool is_device) {
  const std::string path = folder + kCountersFile;
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) throw file_error("open", path);
  if (is_device) flock(file, LOCK_SH);
  void* bytes = mmap(nullptr, sizeof(Counters), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (bytes == MAP_FAILED) throw file_error("map", path);
  return *static_cast<Counters*>(bytes);
}

bool has_live_device(const std::string& folder) {
  const int file = open((folder + kCountersFile).c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) throw file_error("open", folder + kCountersFile);
  const bool is_locked = flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  close(file);
  return is_locked;
}

std::vector<const Site*> defining_sites(const Finding& finding) {
  std::vector<const Site*> sites;
  for (const Site& site : finding.sites) {
    // One faulty line is one finding, whichever allocations it touches and whoever might have ended its wait.
    if (sites.empty() || (site.role != Role::allocation && site.role != Role::signal)) sites.push_back(&site);
    const bool is_pair = finding.kind == Kind::data_race && sites.size() == 2;
    if (is_pair && has_users_line(*sites[0]) && has_users_line(*sites[1])) break;
  }
  return sites;
}

bool spans_blocks(const Finding& finding) {
  const std::vector<Site>& sites = finding.sites;
  return sites.size() >= 2 && sites[0].threads && sites[1].threads &&
         sites[0].threads->block != sites[1].threads->block;
}

std::string merge_key(const Finding& finding) {
  std::vector<std::string> places;
  bool located = false;
  for (const Site* site : defining_sites(finding)) {
    const bool has_lines = !site->frames.empty() && site->frames.front().line != 0;
    places.push_back(place_of(site->frames) + (has_lines ? "" : std::to_string(site->ptx_line)));
    located |= has_users_line(*site);
  }
  // Which of two racing lines came first is an accident of the schedule.
  std::ranges::sort(places);
  return fmt::format("{} {} {} {}", finding.cause.name(), static_cast<int>(finding.severity), fmt::join(places, " "),
                     located ? "" : finding.kernel + place_of(finding.launched_from));
}

}  // namespace heddle

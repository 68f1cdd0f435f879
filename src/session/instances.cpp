#include "session/instances.h"

#include <fmt/format.h>

#include <algorithm>

namespace heddle {
namespace {

std::string spell(const std::vector<Frame>& frames) {
  std::string text;
  for (const Frame& frame : frames)
    text += fmt::format("{}{}:{}+{};", frame.file, frame.binary, frame.line, frame.address);
  return text;
}

}  // namespace

std::vector<const Site*> involved_sites(const Finding& finding) {
  std::vector<const Site*> sites;
  for (const Site& site : finding.sites) {
    const bool is_race = finding.kind == Kind::data_race;
    if (sites.size() >= (is_race ? 2 : 1)) {
      // The free that follows belongs to the allocation's story.
      if (site.role == Role::allocation) break;
      if (site.role == Role::signal || (is_race && site.role != Role::launch)) continue;
    }
    sites.push_back(&site);
  }
  return sites;
}

std::string instance_key(const Finding& finding) {
  std::vector<std::string> places;
  for (const Site* site : involved_sites(finding)) {
    const bool has_lines = !site->frames.empty() && site->frames.front().line != 0;
    places.push_back(spell(site->frames) + (has_lines ? "" : std::to_string(site->ptx_line)));
  }
  std::ranges::sort(places);
  return fmt::format("{} {} {} {} {}", finding.cause.name(), static_cast<int>(finding.severity), finding.kernel,
                     fmt::join(places, " "), spell(finding.launched_from));
}

}  // namespace heddle

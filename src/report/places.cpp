#include "report/places.h"

#include <fmt/format.h>

#include <algorithm>

#include "report/source_text.h"
#include "session/wire.h"
#include "support/demangle.h"
#include "support/digest.h"

namespace heddle {
namespace {

// A finding that names more lines than this points at nothing.
constexpr size_t kMaxLocations = 8;
constexpr size_t kMaxNameLength = 60;

bool has_line(const Frame& frame) { return !frame.file.empty() && frame.line != 0; }
bool is_users(const Frame& frame) { return has_line(frame) && !is_library(frame); }

}  // namespace

const Frame* users_frame(const std::vector<Frame>& frames) {
  const auto found = std::ranges::find_if(frames, is_users);
  return found == frames.end() ? nullptr : &*found;
}

const Frame* shown_frame(const Site& site, const Finding& finding) {
  if (const Frame* frame = users_frame(site.frames)) return frame;
  const auto in_library = std::ranges::find_if(site.frames, has_line);
  if (in_library == site.frames.end()) return nullptr;
  const Frame* call = site.ptx_line != 0 ? users_frame(finding.launched_from) : nullptr;
  return call != nullptr ? call : &*in_library;
}

const Site* main_site(const Finding& finding) {
  if (finding.kind == Kind::data_race && finding.sites.size() >= 2) return &finding.sites[1];
  const auto is_background = [](const Site& site) {
    return site.role == Role::allocation || site.role == Role::launch || site.role == Role::signal;
  };
  const auto found = std::find_if_not(finding.sites.rbegin(), finding.sites.rend(), is_background);
  if (found != finding.sites.rend()) return &*found;
  return finding.sites.empty() ? nullptr : &finding.sites.back();
}

std::vector<Frame> locations(const Finding& finding) {
  std::vector<Frame> result;
  const auto add = [&](const Frame* frame) {
    const auto is_same = [&](const Frame& other) { return other.line == frame->line && other.file == frame->file; };
    if (frame != nullptr && result.size() < kMaxLocations && std::ranges::none_of(result, is_same)) {
      result.push_back(*frame);
    }
  };
  size_t deepest = 0;
  for (const Site& site : finding.sites) {
    add(shown_frame(site, finding));
    deepest = std::max(deepest, site.frames.size());
  }
  for (size_t depth = 0; depth < deepest; ++depth) {
    for (const Site& site : finding.sites) {
      if (depth < site.frames.size() && is_users(site.frames[depth])) add(&site.frames[depth]);
    }
  }
  if (result.empty()) add(users_frame(finding.launched_from));
  return result;
}

std::string place_name(const Frame& frame) { return fmt::format("{}:{}", shown_path(frame.file), frame.line); }

std::string short_name(std::string_view function) {
  std::string name(qualified_name(function));
  const size_t arguments = name.find('<');
  if (name.size() > kMaxNameLength && arguments != std::string::npos) name.replace(arguments, name.size(), "<...>");
  return name;
}

std::string coordinates(Dim3 position) { return fmt::format("({},{},{})", position.x, position.y, position.z); }

std::string fingerprint(const Finding& finding) {
  std::vector<std::string> places;
  for (const Site* site : defining_sites(finding)) {
    const Frame* frame = shown_frame(*site, finding);
    std::string text = site->ptx_text;
    if (frame != nullptr) {
      const std::string_view line = source_line(frame->file, frame->line);
      text = frame->file.substr(frame->file.rfind('/') + 1) + ":";
      text += line.empty() ? std::to_string(frame->line) : line.substr(0, line.find("//"));
    }
    std::erase_if(text, [](char c) { return c == ' ' || c == '\t'; });
    places.push_back(std::move(text));
  }
  std::ranges::sort(places);
  const std::string_view kernel = qualified_name(finding.kernel);
  return digest(fmt::format("{}\n{}\n{}", finding.cause, kernel.substr(0, kernel.find('<')), fmt::join(places, "\n")));
}

}  // namespace heddle

#include "report/places.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "report/library_folders.h"
#include "report/source_text.h"
#include "session/instances.h"
#include "session/wire.h"
#include "support/demangle.h"
#include "support/digest.h"

namespace heddle {
namespace {

// A finding that names more lines than this points at nothing.
constexpr size_t kMaxLocations = 8;
constexpr size_t kMaxNameLength = 60;

bool has_line(const Frame& frame) { return !frame.file.empty() && frame.line != 0; }
bool is_users(const Frame& frame) { return has_line(frame) && !is_shown_as_library(frame); }
/// What is stored must not depend on the folders that heddle.toml names.
bool is_users_by_default(const Frame& frame) { return has_line(frame) && !is_library(frame); }

using FrameTest = bool (*)(const Frame&);

const Frame* first_that(FrameTest test, const std::vector<Frame>& frames) {
  const auto found = std::ranges::find_if(frames, test);
  return found == frames.end() ? nullptr : &*found;
}

const Frame* frame_for(const Site& site, const Finding& finding, FrameTest is_own) {
  if (const Frame* frame = first_that(is_own, site.frames)) return frame;
  const Frame* in_library = first_that(has_line, site.frames);
  if (in_library == nullptr) return nullptr;
  const Frame* call = site.ptx_line != 0 ? first_that(is_own, finding.launched_from) : nullptr;
  return call != nullptr ? call : in_library;
}

std::string without_blanks(std::string text) {
  std::erase_if(text, [](char c) { return c == ' ' || c == '\t'; });
  return text;
}

/// The user's lambda or first class among a template's arguments, which is what tells a library's kernels apart.
std::string functor_in(std::string_view arguments) {
  constexpr std::string_view kBuiltIn =
      " bool char const double false float int long short signed true unsigned void volatile anonymous namespace "
      "lambda decltype nullptr ";
  const auto in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == ':'; };
  const bool has_lambda = arguments.find("lambda") != arguments.npos || arguments.find("__nv_dl_tag") != arguments.npos;
  for (auto at = arguments.begin(); at != arguments.end();) {
    const auto start = std::find_if(at, arguments.end(), in_name);
    at = std::find_if_not(start, arguments.end(), in_name);
    std::string name(start, at);
    // A name that starts with colons is a member of the template before it.
    if (std::string_view(arguments.begin(), start).ends_with("namespace)") && name.starts_with("::")) name.erase(0, 2);
    if (name.empty() || std::isalpha(static_cast<unsigned char>(name.front())) == 0 || name.starts_with("cuda::") ||
        kBuiltIn.find(" " + name + " ") != kBuiltIn.npos || is_shown_as_library(Frame{.function = name}))
      continue;
    const bool is_function = name.ends_with("::") || (at != arguments.end() && *at == '(') ||
                             std::string_view(arguments.begin(), start).ends_with('&');
    if (name.ends_with("::")) name.resize(name.size() - 2);
    return has_lambda && is_function ? "a lambda in " + name : name;
  }
  return {};
}

}  // namespace

const Frame* users_frame(const std::vector<Frame>& frames) { return first_that(is_users, frames); }

const Frame* shown_frame(const Site& site, const Finding& finding) { return frame_for(site, finding, is_users); }

const Site* main_site(const Finding& finding) {
  if (finding.kind == Kind::data_race && finding.sites.size() >= 2) return &finding.sites[1];
  const auto is_background = [](const Site& site) {
    return site.role == Role::allocation || site.role == Role::launch || site.role == Role::signal;
  };
  const auto found = std::find_if_not(finding.sites.rbegin(), finding.sites.rend(), is_background);
  if (found != finding.sites.rend()) return &*found;
  return finding.sites.empty() ? nullptr : &finding.sites.back();
}

std::vector<Frame> locations(const Finding& finding, std::span<const Finding* const> companions) {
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
  for (const Finding* companion : companions) {
    for (const Site* site : involved_sites(*companion)) add(shown_frame(*site, *companion));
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
  std::string name = readable_name(function);
  const size_t arguments = name.find('<');
  if (name.size() <= kMaxNameLength || arguments == std::string::npos) return name;
  const std::string functor = functor_in(std::string_view(name).substr(arguments));
  return fmt::format("{}<...{}{}>", name.substr(0, arguments), functor.empty() ? "" : ", ", functor);
}

std::string coordinates(Dim3 position) { return fmt::format("({},{},{})", position.x, position.y, position.z); }

const Frame* call_of_vendors_kernel(const Finding& finding) {
  return is_library({.function = finding.kernel}) ? first_that(is_users_by_default, finding.launched_from) : nullptr;
}

std::string text_of_place(const Frame& frame) {
  const std::string_view line = source_line(frame.file, frame.line);
  return without_blanks(fmt::format("{}:{}", frame.file.substr(frame.file.rfind('/') + 1),
                                    line.empty() ? std::to_string(frame.line) : line.substr(0, line.find("//"))));
}

std::string fingerprint(const Finding& finding) {
  std::vector<std::string> places;
  for (const Site* site : defining_sites(finding)) {
    const Frame* frame = frame_for(*site, finding, is_users_by_default);
    places.push_back(frame != nullptr ? text_of_place(*frame) : without_blanks(site->ptx_text));
  }
  std::ranges::sort(places);
  const std::string_view kernel = qualified_name(finding.kernel);
  return digest(
      fmt::format("{}\n{}\n{}", finding.cause.name(), kernel.substr(0, kernel.find('<')), fmt::join(places, "\n")));
}

}  // namespace heddle

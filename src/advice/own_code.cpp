#include "advice/own_code.h"

#include <algorithm>
#include <iterator>

#include "engine/fault.h"
#include "support/demangle.h"

namespace heddle {
namespace {

bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// Intrinsics are in no namespace, except the one that nvcc makes up for a file's static functions.
bool is_intrinsic(const Frame& called) {
  std::string_view name = qualified_name(called.function);
  if (name.starts_with("_INTERNAL_")) name.remove_prefix(name.find("::") + 2);
  return !contains(name, "::");
}

}  // namespace

bool is_replaceable(const Site& site) {
  const auto own = std::ranges::find_if_not(site.frames, is_library);
  if (own == site.frames.begin()) return true;
  const Frame& called = *std::prev(own);
  if (is_intrinsic(called)) return true;
  if (site.role == Role::barrier) {
    return contains(called.function, "thread_block::sync(") ||
           (contains(called.function, "::sync<") && contains(called.function, "::thread_block>"));
  }
  return site.role != Role::branch && contains(called.file, "/__atomic/");
}

const Frame& responsible_frame(const Site& site) {
  auto frame = std::ranges::find_if_not(site.frames, is_library);
  if (frame == site.frames.end()) frame = std::ranges::find_if_not(site.frames, is_intrinsic);
  return frame == site.frames.end() ? site.frames.back() : *frame;
}

Finding make_note(const Launch& launch) {
  Finding note = make_finding(launch, Kind::advice, Cause(), {});
  note.severity = Severity::note;
  note.in_library = false;
  return note;
}

}  // namespace heddle

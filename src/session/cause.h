// What kind of mistake a finding is about: the name of a table in the catalogue, src/report/causes.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace heddle {

/// Code spells a cause as reports do, so one search finds its check, its sentences and its tests. A name that the
/// catalogue lacks does not compile.
class Cause {
 public:
  constexpr Cause() = default;
  consteval Cause(const char* name) : name_(name) {
    if (!std::ranges::binary_search(kCatalogue, name_)) is_missing_from_the_catalogue();
  }
  /// For a name in a report or a witness. Another release may have written it, so it can be any text.
  static Cause from_file(const std::string& name);

  constexpr std::string_view name() const { return name_; }
  std::string text() const { return std::string(name_); }
  constexpr explicit operator bool() const { return !name_.empty(); }
  constexpr auto operator<=>(const Cause&) const = default;

 private:
  static constexpr std::string_view kCatalogue[] = {
#include "session/cause_names.inc"  // sorted; written by cmake/Causes.cmake
  };
  static void is_missing_from_the_catalogue();

  std::string_view name_;
};

/// The threads do synchronise, but with a scope that leaves one of them out.
constexpr bool has_narrow_scope(Cause cause) {
  return cause == "narrow-acquire" || cause == "narrow-release" || cause == "narrow-fences" || cause == "narrow-atomic";
}

}  // namespace heddle

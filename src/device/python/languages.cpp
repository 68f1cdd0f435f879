#include "device/python/languages.h"

#include <map>
#include <utility>

#include "session/wire.h"
#include "support/demangle.h"

namespace heddle::device {
namespace {

std::map<std::string, std::string>& languages() {
  static auto& by_prefix = *new std::map<std::string, std::string>;
  return by_prefix;
}

}  // namespace

void set_language(const std::string& symbol, std::string language) {
  languages()[demangle(symbol)] = std::move(language);
}

void add_language(Finding& finding) {
  // The longest prefix that fits comes last.
  for (const auto& [prefix, language] : languages()) {
    if (finding.kernel.starts_with(prefix)) finding.facts["language"] = language;
  }
  // Triton's and cuTile's users write tiles, and only the compiler decides that several threads store one element.
  const bool is_of_tiles = !finding.facts.contains("language") && !finding.sites.empty() &&
                           !finding.sites[0].frames.empty() && finding.sites[0].frames[0].file.ends_with(".py");
  finding.in_library |= is_of_tiles && finding.cause == "same-value-writes" && !spans_blocks(finding);
}

}  // namespace heddle::device

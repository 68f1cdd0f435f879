#include "report/suppressions.h"

#include <fmt/format.h>
#include <fnmatch.h>
#include <toml++/toml.h>

#include <algorithm>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <filesystem>
#include <set>
#include <span>

#include "report/places.h"
#include "report/source_text.h"
#include "session/instances.h"
#include "session/names.h"
#include "support/demangle.h"
#include "support/files.h"

namespace heddle {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxConfigurationBytes = size_t{16} << 20;
constexpr size_t kMaxDotsOnLine = 200;
constexpr std::string_view kMarker = "heddle: allow(";

/// A pattern that matches only `path`.
std::string literal(const fs::path& path) {
  std::string pattern;
  for (const char c : path.lexically_normal().string()) {
    if (std::string_view("*?[\\").find(c) != std::string::npos) pattern += '\\';
    pattern += c;
  }
  return pattern;
}

class ConfigurationReader {
 public:
  explicit ConfigurationReader(const std::string& path) : path_(fs::absolute(path)) {}

  Configuration read() const {
    const toml::table file = parse();
    only(file, {"version", "sources", "libraries", "own", "suppress"});
    if (file["version"].value_or(1) != 1) fail(file["version"].node()->source(), "this version needs a newer heddle");
    Configuration configuration;
    for (const toml::node& entry : list(file, "suppress")) configuration.suppressions.push_back(suppression(entry));
    for (const toml::node& entry : list(file, "sources")) add_sources(entry, configuration.sources);
    for (const toml::node& entry : list(file, "libraries"))
      configuration.folders.libraries.push_back(folder(entry, "libraries"));
    for (const toml::node& entry : list(file, "own")) configuration.folders.own.push_back(folder(entry, "own"));
    return configuration;
  }

 private:
  toml::table parse() const {
    const std::string text = read_file(path_, kMaxConfigurationBytes);
    require_shallow_keys(text);
    try {
      return toml::parse(text);
    } catch (const toml::parse_error& error) {
      fail(error.source(), error.description());
    }
  }

  /// toml++ bounds the nesting of values, but would overflow the stack on a key with enough dots.
  void require_shallow_keys(std::string_view text) const {
    toml::source_region region{.begin = {1, 1}};
    for (size_t dots = 0; const char c : text) {
      region.begin.line += c == '\n' ? 1 : 0;
      dots = c == '\n' ? 0 : dots + (c == '.' ? 1 : 0);
      if (dots > kMaxDotsOnLine) fail(region, fmt::format("a line may hold at most {} dots", kMaxDotsOnLine));
    }
  }

  std::string place(const toml::source_region& region) const {
    return fmt::format("{}:{}", shown_path(path_), region.begin.line);
  }
  [[noreturn]] void fail(const toml::source_region& region, std::string_view message) const {
    throw Error(fmt::format("{}: {}", place(region), message));
  }

  void only(const toml::table& table, std::initializer_list<std::string_view> keys) const {
    for (const auto& [key, value] : table) {
      if (std::ranges::find(keys, key.str()) != keys.end()) continue;
      fail(key.source(), fmt::format("unknown key `{}`; the keys here are {}", key.str(), fmt::join(keys, ", ")));
    }
  }

  const toml::array& list(const toml::table& table, std::string_view key) const {
    static const toml::array none;
    const toml::node* node = table.get(key);
    if (node != nullptr && !node->is_array()) fail(node->source(), fmt::format("`{}` must be a list", key));
    return node != nullptr ? *node->as_array() : none;
  }

  template <class T>
  T field(const toml::table& table, std::string_view key) const {
    const toml::node* node = table.get(key);
    if (node == nullptr) return {};
    if (const std::optional<T> value = node->value<T>()) return *value;
    fail(node->source(), fmt::format("`{}` must be a {}", key, std::is_integral_v<T> ? "number" : "string"));
  }

  Suppression suppression(const toml::node& entry) const {
    if (!entry.is_table()) fail(entry.source(), "write each suppression as a [[suppress]] table");
    const toml::table& table = *entry.as_table();
    only(table, {"kind", "cause", "kernel", "file", "line", "reason"});
    const auto cause = field<std::string>(table, "cause");
    const auto file = field<std::string>(table, "file");
    Suppression result{
        .name = cause.empty() ? field<std::string>(table, "kind") : cause,
        .kind = cause.empty() ? "" : field<std::string>(table, "kind"),
        .kernel = field<std::string>(table, "kernel"),
        .file = file.empty() ? fs::path() : (fs::path(literal(path_.parent_path())) / file).lexically_normal(),
        .line = field<uint32_t>(table, "line"),
        .reason = field<std::string>(table, "reason"),
        .origin = place(entry.source())};
    if (result.name.empty() && result.kernel.empty() && result.file.empty()) {
      fail(entry.source(), "this would suppress everything; give a kind, cause, kernel or file");
    }
    return result;
  }

  std::string folder(const toml::node& entry, std::string_view key) const {
    const fs::path folder = path_.parent_path() / entry.value_or(std::string());
    if (!entry.is_string() || !fs::is_directory(folder))
      fail(entry.source(), fmt::format("`{}` must list folders that exist", key));
    return (folder / "").lexically_normal();
  }

  void add_sources(const toml::node& entry, std::vector<std::string>& sources) const {
    static const std::set<fs::path> extensions = {".cu", ".cuh", ".h", ".hpp", ".cc", ".cpp", ".py"};
    for (const fs::directory_entry& file : fs::recursive_directory_iterator(folder(entry, "sources"))) {
      if (extensions.contains(file.path().extension())) sources.push_back(file.path());
    }
  }

  fs::path path_;
};

/// `// heddle: allow(NAME) reason` covers its own line or, if it stands alone, the next.
void read_comments(const std::string& path, std::vector<Suppression>& suppressions) {
  for (uint32_t number = 0; const std::string& line : source_lines(path)) {
    ++number;
    const size_t start = line.find(kMarker);
    const size_t end = line.find(')', start);
    if (end == std::string::npos || line.find_first_of("/#") > start) continue;
    const std::string name = boost::trim_copy(line.substr(start + kMarker.size(), end - start - kMarker.size()));
    if (name.empty()) continue;
    const bool stands_alone = line.find_first_not_of(" \t/*#") == start;
    suppressions.push_back({.name = name,
                            .file = literal(path),
                            .line = stands_alone ? number + 1 : number,
                            .reason = boost::trim_copy_if(line.substr(end + 1), boost::is_any_of(" \t:*/")),
                            .origin = fmt::format("{}:{}", shown_path(path), number)});
  }
}

std::string normal(const std::string& path) { return fs::absolute(path).lexically_normal(); }

bool fits(const std::string& pattern, const std::string& text) {
  return pattern.empty() || fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

/// A line on the way to a finding.
struct Place {
  std::string file;
  uint32_t line = 0;
  bool only_launches = false;  // a file that launches a kernel is not to blame for it, but one line may be named
};

std::vector<Place> places_of(const Finding& finding) {
  std::vector<Place> places;
  const auto add = [&](std::span<const Frame> frames, bool only_launches) {
    for (const Frame& frame : frames) {
      if (frame.line != 0) places.push_back({normal(frame.file), frame.line, only_launches});
    }
  };
  const std::vector<const Site*> sites = involved_sites(finding);
  for (const Site* site : sites) add(site->frames, site->role == Role::launch && site != sites.front());
  add(finding.launched_from, true);
  if (const Frame* call = call_of_vendors_kernel(finding)) add({call, 1}, false);
  return places;
}

bool matches(const Suppression& rule, const Finding& finding, const std::vector<Place>& places) {
  if (!rule.kind.empty() && rule.kind != spelling(finding.kind)) return false;
  if (!rule.name.empty() && rule.name != finding.cause.name() && rule.name != spelling(finding.kind)) return false;
  const std::string kernel(qualified_name(finding.kernel));
  if (!fits(rule.kernel, kernel) && !fits(rule.kernel, kernel.substr(0, kernel.find('<')))) return false;
  if (rule.file.empty() && rule.line == 0) return true;
  return std::ranges::any_of(places, [&](const Place& place) {
    return (rule.line == 0 ? !place.only_launches : rule.line == place.line) && fits(rule.file, place.file);
  });
}

}  // namespace

std::string find_configuration() {
  for (fs::path folder = fs::current_path();; folder = folder.parent_path()) {
    std::error_code error;
    if (fs::exists(folder / "heddle.toml", error)) return folder / "heddle.toml";
    // Beyond a repository's root, a file is somebody else's.
    if (folder == folder.root_path() || fs::exists(folder / ".git", error)) return {};
  }
}

Configuration read_configuration(const std::string& path) { return ConfigurationReader(path).read(); }

void suppress(Report& report, Configuration configuration) {
  std::set<std::string> files;
  for (const std::string& source : configuration.sources) files.insert(normal(source));
  for (const Item& item : report.items) {
    for (const Place& place : places_of(item.finding)) files.insert(place.file);
  }
  std::vector<Suppression>& rules = configuration.suppressions;
  for (const std::string& file : files) read_comments(file, rules);

  std::vector<bool> used(rules.size());
  for (Item& item : report.items) {
    const std::vector<Place> places = places_of(item.finding);
    for (size_t index = 0; index < rules.size(); ++index) {
      if (!matches(rules[index], item.finding, places)) continue;
      used[index] = true;
      item.standing = Standing::suppressed;
      item.justification = rules[index].reason.empty() ? rules[index].origin : rules[index].reason;
    }
  }
  // A run that saw only part of the program cannot tell what is unused.
  const Settings& settings = report.settings;
  if (settings.mode != Mode::check || settings.shards > 1 || report.tally.launches_skipped != 0 ||
      !report.gaps.empty()) {
    return;
  }
  for (size_t index = 0; index < rules.size(); ++index) {
    if (!used[index]) report.notes.push_back(rules[index].origin + ": unused suppression");
  }
}

void add_gaps_behind_uncounted(Report& report) {
  for (const Item& item : report.items) {
    const Finding& finding = item.finding;
    if (item.standing == Standing::counted || finding.severity != Severity::error) continue;
    const bool faulted = (finding.kind == Kind::memory_error || finding.kind == Kind::assertion) &&
                         !finding.kernel.empty() && finding.execution.schedule == 0;
    if (faulted || report.status == kFoundErrors) {
      report.add_gap("an error that is not counted cut the run short, so what follows it went unchecked");
    }
  }
}

}  // namespace heddle

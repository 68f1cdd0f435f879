#include "report/baseline.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <regex>
#include <set>

#include "report/places.h"
#include "session/instances.h"
#include "session/toolkit_headers.h"
#include "support/demangle.h"
#include "support/digest.h"

namespace heddle {
namespace {

using Key = std::pair<std::string, Severity>;
/// The items of one instance, which differ only in where their kernel was launched.
using Launches = std::vector<Item*>;

/// nvcc names the namespace of a static symbol after the file's path.
std::string portable_name(std::string_view function) {
  std::string name(qualified_name(function));
  if (name.find("_INTERNAL_") == std::string::npos) return name;
  static const std::regex internal(R"(_INTERNAL_\w+::)");
  return std::regex_replace(name, internal, "");
}

/// The lines of a vendor's function or header change with the toolkit.
bool is_vendors(const Frame& frame) {
  return is_library({.function = frame.function}) || is_toolkit_header(frame.file);
}

/// Describes each site by its frames, and leaves out which site came first.
template <class Describe>
std::string describe_paths(const Finding& finding, Describe describe) {
  std::vector<std::string> paths;
  for (const Site* site : involved_sites(finding)) {
    std::string& path = paths.emplace_back();
    for (const Frame& frame : site->frames) path += is_vendors(frame) ? "" : describe(*site, frame) + ";";
  }
  std::ranges::sort(paths);
  const Frame* call = call_of_vendors_kernel(finding);
  return fmt::format("{}\n{}\n{}", portable_name(finding.kernel), fmt::join(paths, "\n"),
                     call != nullptr ? describe(Site(), *call) : "");
}

std::string path_by_functions(const Finding& finding) {
  return describe_paths(finding, [](const Site&, const Frame& frame) { return portable_name(frame.function); });
}

bool counts_in_baseline(const Item& item) {
  return item.standing == Standing::counted || item.standing == Standing::known;
}

void mark_known(const Launches& launches) {
  for (Item* item : launches) item->standing = Standing::known;
}

/// An entry with no list of instances shows one, and has the counts of any others added to its own. So the others are
/// the ones that it was made with only if their counts still add up.
void apply_merged_entry(const Item& entry, const std::vector<Launches>& candidates,
                        const std::map<std::string, Launches>& by_lines) {
  const std::string path = path_by_functions(entry.finding);
  const auto is_open = [](const Item* item) { return item->standing == Standing::counted; };
  const auto named = std::ranges::find_if(candidates, [&](const Launches& launches) {
    return is_open(launches.front()) && path_by_functions(launches.front()->finding) == path;
  });
  if (named == candidates.end()) return;
  Launches all;
  std::ranges::copy_if(by_lines.at(merge_key(named->front()->finding)), std::back_inserter(all), is_open);
  uint64_t count = 0;
  for (const Item* item : all) count += item->finding.count;
  mark_known(*named);
  if (count == entry.finding.count) mark_known(all);
}

}  // namespace

std::string instance_fingerprint(const Finding& finding) {
  return digest(finding.cause.text() + describe_paths(finding, [](const Site& site, const Frame& frame) {
                  if (frame.line != 0) return text_of_place(frame);
                  return site.ptx_text.empty() ? portable_name(frame.function) : site.ptx_text;
                }));
}

std::string exact_instance(const Finding& finding) {
  return describe_paths(finding,
                        [](const Site& site, const Frame& frame) {
                          return fmt::format("{}:{}", frame.file,
                                             frame.line != 0 ? frame.line : site.ptx_line + frame.address);
                        }) +
         finding.kernel;
}

void apply_baseline(Report& report, const Report& baseline) {
  if (baseline.items.empty()) return;
  std::map<std::pair<Key, std::string>, Launches> instances;
  std::map<std::string, Launches> by_lines;
  for (Item& item : report.items) {
    if (item.standing != Standing::counted) continue;
    by_lines[merge_key(item.finding)].push_back(&item);
    instances[{{item.instances.front(), item.finding.severity}, exact_instance(item.finding)}].push_back(&item);
  }
  // Each old instance excuses one new one, so a copy of a faulty line still counts.
  std::multiset<Key> known;
  for (const Item& entry : baseline.items) {
    if (!counts_in_baseline(entry)) continue;
    for (const std::string& instance : entry.instances) known.emplace(instance, entry.finding.severity);
  }
  std::map<Key, std::vector<Launches>> by_fingerprint;
  for (const auto& [key, launches] : instances) {
    if (known.extract(key.first)) mark_known(launches);
    by_fingerprint[{launches.front()->fingerprint, key.first.second}].push_back(launches);
  }
  for (const Item& entry : baseline.items) {
    if (counts_in_baseline(entry) && entry.instances.empty())
      apply_merged_entry(entry, by_fingerprint[{entry.fingerprint, entry.finding.severity}], by_lines);
  }
}

void carry_over(Report& report, const Report& baseline) {
  std::multiset<std::string> present;
  for (const Item& item : report.items) {
    if (item.standing == Standing::known) present.insert(item.instances.begin(), item.instances.end());
  }
  for (Item entry : baseline.items) {
    const size_t met = std::erase_if(entry.instances, [&](const std::string& it) { return bool(present.extract(it)); });
    if (!counts_in_baseline(entry) || (met != 0 && entry.instances.empty())) continue;
    entry.standing = Standing::known;
    report.items.push_back(std::move(entry));
  }
}

}  // namespace heddle

#include "report/wording.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <bit>
#include <boost/algorithm/string/replace.hpp>
#include <set>

#include "report/elements.h"
#include "report/fix_wording.h"
#include "report/library_folders.h"
#include "report/places.h"
#include "report/resources.h"
#include "report/source_text.h"
#include "session/instances.h"
#include "session/names.h"
#include "session/toolkit_headers.h"
#include "support/demangle.h"
#include "support/error.h"

namespace heddle {
namespace {

using Facts = std::map<std::string, std::string>;
using Node = toml::node_view<const toml::node>;

constexpr unsigned kLanes = 32;

const toml::table& catalogue() {
  static const toml::table all = [] {
    toml::table merged;
    for (const Resource& file : resources()) {
      if (!file.path.starts_with("src/report/causes/")) continue;
      toml::table causes = toml::parse(file.text, file.path);
      for (auto&& [cause, entry] : causes) merged.insert(cause, std::move(entry));
    }
    return merged;
  }();
  return all;
}

/// A key holds one sentence or a list of them.
std::vector<std::string> sentences(Node node) {
  if (node.is_string()) return {node.value_or(std::string())};
  std::vector<std::string> result;
  if (const toml::array* list = node.as_array()) {
    for (const toml::node& element : *list) result.push_back(element.value_or(std::string()));
  }
  return result;
}

/// The tables that speak for one finding, the most particular first.
struct Entries {
  std::vector<Node> tables;

  std::string first(std::initializer_list<std::string> paths, const Facts& facts) const {
    for (const Node table : tables) {
      for (const std::string& path : paths) {
        for (const std::string& sentence : sentences(table.at_path(path))) {
          if (auto text = fill_blanks(sentence, facts)) return *text;
        }
      }
    }
    return {};
  }

  /// The code belongs to the sentence that it follows.
  std::vector<std::string> code_of_fix(const Facts& facts) const {
    for (const Node table : tables) {
      if (const Entries own{{table}}; !own.first({"fix"}, facts).empty()) return own.all("code", facts);
    }
    return {};
  }

  std::vector<std::string> all(std::string_view key, const Facts& facts) const {
    std::vector<std::string> result;
    for (const Node table : tables) {
      for (const std::string& sentence : sentences(table[key])) {
        if (auto text = fill_blanks(sentence, facts)) result.push_back(*text);
      }
    }
    return result;
  }
};

/// "0-3, 8".
std::string lane_ranges(uint32_t lanes) {
  std::vector<std::string> ranges;
  for (uint64_t rest = lanes; rest != 0;) {
    const int first = std::countr_zero(rest);
    const int count = std::countr_one(rest >> first);
    ranges.push_back(count == 1 ? std::to_string(first) : fmt::format("{}-{}", first, first + count - 1));
    rest &= ~uint64_t{0} << (first + count);
  }
  return ranges.size() > 3 ? fmt::format("{:#010x}", lanes) : fmt::to_string(fmt::join(ranges, ", "));
}

/// The block in which all the sites lie, if there is one.
std::optional<Dim3> only_block(const Finding& finding) {
  std::optional<Dim3> block;
  for (const Site& site : finding.sites) {
    if (!site.threads) continue;
    if (block && *block != site.threads->block) return std::nullopt;
    block = site.threads->block;
  }
  return block;
}

std::string extent(Dim3 size) { return size.y == 1 && size.z == 1 ? std::to_string(size.x) : coordinates(size); }

std::string context_of(const Finding& finding) {
  if (finding.kernel.empty()) return {};
  std::string text = "kernel " + short_name(finding.kernel);
  // What the host notices later comes without the launch's shape.
  const bool has_shape = finding.grid.count() * finding.block.count() > 1 ||
                         std::ranges::any_of(finding.sites, [](const Site& site) { return site.threads.has_value(); });
  if (has_shape) text += fmt::format("<<<{}, {}>>>", extent(finding.grid), extent(finding.block));
  if (const auto block = only_block(finding)) text += ", block " + coordinates(*block);
  if (finding.facts.contains("device")) text += ", on device " + finding.facts.at("device");
  if (finding.facts.contains("graph")) text += ", in " + finding.facts.at("graph");
  return text;
}

Facts facts_of(const Finding& finding) {
  Facts facts = finding.facts;
  name_memory(finding, facts);
  if (const auto round = facts.find("next_round"); round != facts.end() && finding.sites.size() >= 2) {
    const size_t other = round->second == "1" ? 1 : 0;
    if (finding.sites[other].role == Role::read) facts["operation"] = facts[fmt::format("operation{}", other + 1)];
  }
  if (finding.sites.size() >= 2) {
    const std::string_view first = spelling(finding.sites[0].role), second = spelling(finding.sites[1].role);
    facts.emplace("roles", first == second ? fmt::format("{}s", first) : fmt::format("{} and {}", first, second));
  }
  facts.emplace("count", std::to_string(finding.count));
  if (finding.count > 1) facts.emplace("more", std::to_string(finding.count - 1));
  if (!finding.kernel.empty()) facts.emplace("kernel", short_name(finding.kernel));
  for (size_t number = 1; const Site& site : finding.sites) {
    const auto add = [&](std::string_view name, std::string_view value) {
      facts.emplace(fmt::format("{}{}", name, number), value);
    };
    add("role", spelling(site.role));
    if (site.threads) {
      const std::string block = only_block(finding) ? "" : "block " + coordinates(site.threads->block) + ", ";
      add("threads", block + describe_threads(*site.threads, finding.block));
    }
    if (const Frame* frame = users_frame(site.frames)) add("line", std::to_string(frame->line));
    if (const Frame* frame = shown_frame(site, finding)) add("place", place_name(*frame));
    ++number;
  }
  return facts;
}

/// Puts the words of the kernel's language, if it has its own, in place of those of CUDA C++.
void translate(Wording& wording, const toml::table* words) {
  if (words == nullptr) return;
  // A word sorts after those that it starts with.
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const auto& [theirs, ours] : *words) pairs.emplace(pairs.begin(), theirs.str(), ours.value_or(""));
  for (const auto& [theirs, ours] : pairs) {
    for (std::string* sentence : {&wording.headline, &wording.why, &wording.fix})
      boost::replace_all(*sentence, theirs, ours);
    for (auto* lines : {&wording.notes, &wording.code}) {
      for (std::string& line : *lines) boost::replace_all(line, theirs, ours);
    }
  }
}

bool is_in_triton_kernel(const Finding& finding) {
  if (finding.facts.contains("language")) return false;
  return std::ranges::any_of(finding.sites, [](const Site& site) {
    return site.ptx_line != 0 && !site.frames.empty() && site.frames.back().file.ends_with(".py");
  });
}

/// The library's functions between the user's line and the instruction. Those of CUDA's own headers are mere wrappers.
std::vector<std::string> calls_below(const Site& site, const Frame* shown) {
  std::vector<std::string> calls;
  for (const Frame* frame = shown; frame-- != site.frames.data();) {
    const std::string name = readable_name(frame->function);
    if (frame->line == 0 ||
        (is_toolkit_header(frame->file) && !name.starts_with("cub::") && !name.starts_with("thrust::")))
      continue;
    calls.push_back(fmt::format("{} at {}:{}", name.substr(0, name.find('<')),
                                frame->file.substr(frame->file.rfind('/') + 1), frame->line));
  }
  return calls;
}

/// In a script, the outermost call names the test.
std::vector<std::string> launching_places(const Finding& finding, const Frame& launch) {
  constexpr size_t kMostPlaces = 8;
  std::vector<std::string> places{place_name(launch)};
  if (!launch.file.ends_with(".py")) return places;
  for (const Frame* frame = &launch + 1; frame <= &finding.launched_from.back() && places.size() < kMostPlaces;
       ++frame) {
    if (frame->line != 0 && !is_shown_as_library(*frame)) places.push_back(place_name(*frame));
  }
  return places;
}

/// Says what the shown line hides: the library code below it, and the calls above it.
void add_call_notes(const Finding& finding, std::vector<std::string>& notes) {
  bool lacks_lines = false, is_called_by_library = false;
  for (size_t index = 0; index < finding.sites.size(); ++index) {
    const Site& site = finding.sites[index];
    const std::string subject = finding.sites.size() == 1 ? "this" : fmt::format("({})", index + 1);
    const Frame* shown = shown_frame(site, finding);
    lacks_lines |= shown == nullptr && site.ptx_line != 0;
    if (shown == nullptr) continue;
    const bool is_in_library = users_frame(site.frames) == nullptr;
    if (is_in_library && site.ptx_line == 0) continue;
    if (is_in_library)
      notes.push_back(fmt::format("{} lies in library code, at {}", subject, place_name(site.frames.front())));
    const Frame* const end = site.frames.data() + site.frames.size();
    const std::vector<std::string> below = calls_below(site, is_in_library ? end : shown);
    if (site.ptx_line != 0 && below.size() > (is_in_library ? 1 : 0))
      notes.push_back(fmt::format("{} is reached through\n  {}", subject, fmt::join(below, "\n  ")));
    if (is_in_library) continue;
    std::vector<std::string> callers;
    for (const Frame* frame = shown + 1; frame != end; ++frame) {
      if (frame->line != 0 && !is_shown_as_library(*frame)) callers.push_back(place_name(*frame));
    }
    if (!callers.empty()) notes.push_back(fmt::format("{} is called from {}", subject, fmt::join(callers, ", from ")));
    is_called_by_library |= site.ptx_line != 0 && is_shown_as_library(site.frames.back());
  }
  const Frame* launch = users_frame(finding.launched_from);
  // A script's kernels are strings or have many specialisations, so its launch tells more than a C++ program's.
  if (launch != nullptr && (lacks_lines || is_called_by_library || launch->file.ends_with(".py"))) {
    notes.push_back(fmt::format("launched at {}", fmt::join(launching_places(finding, *launch), ", from ")));
  }
  if (!lacks_lines) return;
  notes.emplace_back("for source lines, compile with -lineinfo and embedded PTX; `heddle build -- COMMAND` does both");
}

std::vector<std::string> values_of(const Finding& finding, Facts facts) {
  std::vector<std::string> values(finding.sites.size());
  if (finding.kind != Kind::data_race || values.size() < 2 || facts["stored"].empty()) return values;
  const bool first_reads = finding.sites[0].role == Role::read;
  if (!facts["left_first"].empty()) {
    values[0] = facts["left_first"];
    values[1] = facts["stored"];
  } else {
    values[first_reads ? 0 : 1] = facts["read_before"] + " or " + facts["stored"];
    values[first_reads ? 1 : 0] = facts["stored"];
  }
  return values;
}

}  // namespace

std::optional<std::string> fill_blanks(std::string_view sentence, const Facts& facts) {
  constexpr std::string_view kNameCharacters = "abcdefghijklmnopqrstuvwxyz0123456789_-";
  std::string text;
  while (!sentence.empty()) {
    const size_t part_end = sentence.starts_with("[[") ? sentence.find("]]") : std::string_view::npos;
    const size_t name_end = sentence.starts_with('{') ? sentence.find_first_not_of(kNameCharacters, 1) : 0;
    if (part_end != std::string_view::npos) {
      text += fill_blanks(sentence.substr(2, part_end - 2), facts).value_or("");
      sentence.remove_prefix(part_end + 2);
    } else if (name_end > 1 && name_end < sentence.size() && sentence[name_end] == '}') {
      const auto fact = facts.find(std::string(sentence.substr(1, name_end - 1)));
      if (fact == facts.end() || fact->second.empty()) return std::nullopt;
      text += fact->second;
      sentence.remove_prefix(name_end + 1);
    } else {
      text += sentence.front();
      sentence.remove_prefix(1);
    }
  }
  return text;
}

std::string describe_threads(const Threads& threads, Dim3 block) {
  if (threads.lanes == 0 || threads.lanes == ~0U) return fmt::format("warp {}", threads.warp);
  if (!std::has_single_bit(threads.lanes) || block.count() == 0) {
    return fmt::format("warp {} lanes {}", threads.warp, lane_ranges(threads.lanes));
  }
  const unsigned lane = std::countr_zero(threads.lanes);
  const Dim3 thread = block.position_of((uint64_t{threads.warp} * kLanes) + lane);
  return fmt::format("thread {}, warp {} lane {}", coordinates(thread), threads.warp, lane);
}

std::string topic_of(std::string_view name) { return catalogue()[name]["topic"].value_or(std::string()); }

Wording word(const Finding& finding) {
  const toml::table& all = catalogue();
  const Node for_triton = is_in_triton_kernel(finding) ? all["triton"][finding.cause.name()] : Node();
  Facts facts = facts_of(finding);
  FixWording verified;
  if (const Fix fix = fix_of(finding); !fix.empty() && main_site(finding) != nullptr) {
    const Frame* shown = shown_frame(*main_site(finding), finding);
    verified = word_fix(fix, shown == nullptr ? "" : shown->file);
    facts["changes"] = verified.changes;
  }
  const Node own = all[finding.cause.name()];
  const Node obstacle = own["may_lack_wait"].value_or(false) ? Node() : all["obstacle"][facts["obstacle"]];
  const Entries entries{{all["diagnosis"][facts["diagnosis"]], all["verified"][verified.table], obstacle, for_triton,
                         own, all[spelling(finding.kind)], all["any"]}};
  Facts with_element = facts;
  if (!facts["element"].empty()) with_element["variable"] = facts["element"];
  Wording wording{
      .headline = entries.first({"headline"}, facts["diagnosis"].starts_with("index-") ? facts : with_element),
      .context = context_of(finding),
      .values = values_of(finding, facts),
      .cycle = entries.first({"cycle"}, facts),
      .why = entries.first({"why"}, facts),
      .notes = entries.all("notes", facts),
      .fix = entries.first({"fix"}, facts),
      .code = (for_triton ? Entries{{for_triton}} : entries).code_of_fix(facts),
      .topic = entries.first({"topic"}, facts)};
  if (!verified.table.empty()) {
    wording.code = verified.code;
    wording.proof = Entries{{all["verified"]}}.first({"proof"}, facts);
  }
  if (!all.contains(finding.cause.name())) {
    wording.headline += fmt::format(" ({})", finding.cause.name());
    for (const auto& [name, value] : finding.facts) wording.notes.push_back(fmt::format("{}: {}", name, value));
  }
  for (size_t number = 1; const Site& site : finding.sites) {
    facts["threads"] = facts[fmt::format("threads{}", number)];
    wording.labels.push_back(
        entries.first({fmt::format("labels.{}", number++), fmt::format("labels.{}", spelling(site.role))}, facts));
  }
  translate(wording, all["language"][facts["language"]].as_table());
  add_call_notes(finding, wording.notes);
  return wording;
}

Wording word(const Item& item) {
  constexpr size_t kMostPlaces = 24;
  Wording wording = word(item.finding);
  if (item.companions.empty()) return wording;
  std::map<std::string, std::set<uint32_t>> lines;
  for (const Item& companion : item.companions) {
    for (const Site* site : involved_sites(companion.finding)) {
      const Frame* frame = site->ptx_line == 0 ? nullptr : shown_frame(*site, companion.finding);
      if (frame != nullptr && lines[shown_path(frame->file)].size() < kMostPlaces)
        lines[shown_path(frame->file)].insert(frame->line);
    }
  }
  std::vector<std::string> places;
  for (const auto& [file, numbers] : lines) places.push_back(fmt::format("{}:{}", file, fmt::join(numbers, ", ")));
  const Facts facts{{"companions", counted(item.companions.size(), "more finding")},
                    {"places", fmt::to_string(fmt::join(places, "; "))},
                    {"fixed", wording.proof.empty() ? "" : "removes"}};
  wording.notes.push_back(Entries{{catalogue()["verified"]}}.first({"companions"}, facts));
  return wording;
}

}  // namespace heddle

#include "report/sarif.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "report/document.h"
#include "report/places.h"
#include "report/source_text.h"
#include "report/wording.h"
#include "session/names.h"

namespace heddle {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kRoot = "SRCROOT";

std::string uri_path(std::string_view path) {
  std::string uri;
  for (const unsigned char c : path) {
    const bool plain = c < 0x80 && (std::isalnum(c) != 0 || std::string_view("/-._~").find(c) != std::string::npos);
    uri += plain ? std::string(1, c) : fmt::format("%{:02X}", c);
  }
  return uri;
}

/// In a SARIF message, brackets make links and braces make placeholders.
Json message(std::string text) {
  boost::replace_all(text, "](", R"(\]()");
  boost::replace_all(text, "{", "{{");
  boost::replace_all(text, "}", "}}");
  return {{"text", text}};
}

Json location(const Frame& frame) {
  const std::string path = shown_path(frame.file);
  const Json artifact = path.starts_with('/') ? Json{{"uri", "file://" + uri_path(path)}}
                                              : Json{{"uri", uri_path(path)}, {"uriBaseId", kRoot}};
  const Json region = {{"startLine", frame.line}};
  return {{"physicalLocation", {{"artifactLocation", artifact}, {"region", region}}}};
}

std::string rule_id(const Finding& finding) {
  return fmt::format("{}/{}", spelling(finding.kind), finding.cause.name());
}

std::string explanation(const Wording& wording) {
  std::string text = wording.headline;
  if (!wording.context.empty()) text += ", in " + wording.context;
  if (!wording.cycle.empty()) text += "\ncycle: " + wording.cycle;
  if (!wording.why.empty()) text += "\nwhy: " + wording.why;
  if (!wording.fix.empty()) text += fmt::format("\nhelp: {} {}", wording.fix, fmt::join(wording.code, " "));
  return text;
}

/// GitHub rejects a file in which any result has no location. So one with no line stands at the top of the target.
Frame stand_in(const Report& report) {
  const auto is_file = [](const std::string& word) {
    std::error_code error;
    return std::filesystem::is_regular_file(word, error);
  };
  const auto file = std::ranges::find_if(report.command, is_file);
  const std::string program = report.command.empty() ? "unknown" : report.command.front();
  return {.file = file != report.command.end() ? *file : program, .line = 1};
}

Json result(const Item& item, const Wording& wording, const Frame& stand_in) {
  const Finding& finding = item.finding;
  Json main = Json::array();
  Json related = Json::array();
  for (size_t index = 0; index < finding.sites.size(); ++index) {
    const Site& site = finding.sites[index];
    const Frame* frame = shown_frame(site, finding);
    if (frame == nullptr) continue;
    if (&site == main_site(finding)) main.push_back(location(*frame));
    related.push_back(location(*frame));
    related.back()["id"] = index + 1;
    related.back()["message"] = message(fmt::format("({}) {}", index + 1, wording.labels[index]));
  }
  for (const Item& companion : item.companions) {
    const Site* site = main_site(companion.finding);
    const Frame* frame = site == nullptr ? nullptr : shown_frame(*site, companion.finding);
    if (frame == nullptr) continue;
    related.push_back(location(*frame));
    related.back()["id"] = finding.sites.size() + related.size();
    related.back()["message"] = message("also: " + word(companion.finding).headline);
  }
  if (const auto others = locations(finding); main.empty())
    main.push_back(location(others.empty() ? stand_in : others.front()));

  Json result = {{"ruleId", rule_id(finding)},
                 {"level", spelling(finding.severity)},
                 {"message", message(explanation(wording))},
                 {"locations", main},
                 {"relatedLocations", related},
                 {"partialFingerprints", {{"heddle/v1", item.fingerprint}}},
                 {"occurrenceCount", std::max<uint64_t>(finding.count, 1)}};
  if (item.standing == Standing::known) result["baselineState"] = "unchanged";
  if (item.standing == Standing::suppressed) {
    result["suppressions"] = Json::array({{{"kind", "external"}, {"justification", item.justification}}});
  }
  return result;
}

}  // namespace

std::string render_sarif(const Report& report) {
  Json results = Json::array();
  std::map<std::string, Json> rules;
  for (const Item& item : report.items) {
    if (item.standing == Standing::library) continue;
    const Wording wording = word(item);
    results.push_back(result(item, wording, stand_in(report)));
    const std::string id = rule_id(item.finding);
    rules.try_emplace(id, Json{{"id", id},
                               {"shortDescription", message(boost::replace_all_copy(id, "/", ": "))},
                               {"help", message("Run `heddle explain " + wording.topic + "`.")}});
  }
  Json driver = {{"name", "heddle"}, {"version", HEDDLE_VERSION}, {"rules", Json::array()}};
  for (const auto& [id, rule] : rules) driver["rules"].push_back(rule);
  Json notifications = Json::array();
  for (const std::string& gap : report.gaps) notifications.push_back({{"level", "error"}, {"message", message(gap)}});

  const Json invocation = {{"executionSuccessful", report.gaps.empty()},
                           {"exitCode", report.exit_status()},
                           {"toolExecutionNotifications", notifications}};
  const std::string root = "file://" + uri_path((std::filesystem::current_path() / "").string());
  const Json run = {{"tool", {{"driver", driver}}},
                    {"invocations", Json::array({invocation})},
                    {"originalUriBaseIds", {{kRoot, {{"uri", root}}}}},
                    {"results", results}};
  return document_text({{"$schema", "https://json.schemastore.org/sarif-2.1.0.json"},
                        {"version", "2.1.0"},
                        {"runs", Json::array({run})}});
}

}  // namespace heddle

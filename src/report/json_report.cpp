#include "report/json_report.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "report/document.h"
#include "report/places.h"
#include "report/source_text.h"
#include "report/wording.h"
#include "session/fix.h"
#include "session/json.h"
#include "session/names.h"
#include "support/files.h"

namespace heddle {
namespace {

using nlohmann::json;
using nlohmann::ordered_json;

constexpr size_t kMaxReportBytes = size_t{1} << 30;

struct List {
  const char* key;
  Standing standing;
};
constexpr auto kLists = std::to_array<List>({{"findings", Standing::counted},
                                             {"suppressed", Standing::suppressed},
                                             {"known", Standing::known},
                                             {"in_library", Standing::library}});

ordered_json item_json(const Item& item) {
  const Finding& finding = item.finding;
  const Wording wording = word(item);
  std::vector<const Finding*> companions;
  for (const Item& companion : item.companions) companions.push_back(&companion.finding);
  ordered_json places = ordered_json::array();
  for (const Frame& frame : locations(finding, companions)) {
    places.push_back({{"file", shown_path(frame.file)}, {"line", frame.line}, {"column", frame.column}});
  }
  ordered_json result = {{"kind", spelling(finding.kind)},
                         {"cause", finding.cause.name()},
                         {"severity", spelling(finding.severity)},
                         {"message", wording.headline},
                         {"kernel", finding.kernel},
                         {"witness", item.witness},
                         {"locations", places},
                         {"count", finding.count},
                         {"why", wording.why},
                         {"notes", wording.notes},
                         {"help", wording.fix},
                         {"code", wording.code},
                         {"topic", wording.topic},
                         {"fingerprint", item.fingerprint},
                         {"instances", item.instances}};
  if (item.standing == Standing::suppressed) result["justification"] = item.justification;
  for (const Change& change : fix_of(finding)) {
    result["fix"].push_back({{"file", shown_path(change.file)},
                             {change.kind == Change::Kind::wider_scope ? "line" : "after_line", change.line},
                             {"code", change.code}});
  }
  for (const Item& companion : item.companions) result["also"].push_back(item_json(companion));
  result["details"] = json(finding);
  return result;
}

void put_exploration(ordered_json& document, const Report& report) {
  const Exploration& exploration = report.exploration;
  document["complete"] = report.is_complete();
  document["searched"].update({{"states", exploration.states},
                               {"executions", exploration.executions},
                               {"runs", exploration.runs},
                               {"seconds", exploration.seconds}});
  ordered_json& outcomes = document["outcomes"] = ordered_json::array();
  for (const Outcome& outcome : exploration.outcomes) {
    outcomes.push_back({{"stdout", outcome.output},
                        {"status", outcome.status},
                        {"hang", outcome.hangs},
                        {"failed", outcome.fails},
                        {"story", outcome.story},
                        {"witness", outcome.witness}});
  }
}

Exploration exploration_in(const json& document) {
  const json& searched = document.at("searched");
  Exploration exploration{
      {}, searched.at("states"), searched.at("executions"), searched.at("runs"), searched.at("seconds")};
  for (const json& outcome : document.at("outcomes")) {
    exploration.add(Outcome{outcome.at("stdout"), outcome.at("status"), outcome.at("hang"), outcome.at("failed"),
                            outcome.at("story"), outcome.at("witness")});
  }
  return exploration;
}

void read_item(const json& item, Standing standing, Report& report) {
  report.items.push_back({.finding = item.at("details"),
                          .standing = standing,
                          .justification = item.value("justification", ""),
                          .fingerprint = item.at("fingerprint"),
                          .witness = item.at("witness"),
                          .instances = item.value("instances", std::vector<std::string>())});
}

}  // namespace

std::string render_json(const Report& report) {
  ordered_json document = {{"version", 1},
                           {"verdict", report.verdict()},
                           {"summary", report.summary()},
                           {"command", report.command},
                           {"status", report.status},
                           {"signal", report.signal},
                           {"incomplete", report.gaps},
                           {"notes", report.notes},
                           {"searched",
                            {{"processes", report.processes.size()},
                             {"launches_checked", report.tally.launches_checked},
                             {"launches_skipped", report.tally.launches_skipped},
                             {"launches_run", report.tally.launches_run},
                             {"schedules", report.tally.schedules},
                             {"schedules_cut", report.tally.schedules_cut}}}};
  if (report.settings.mode == Mode::explore) put_exploration(document, report);
  for (const List& list : kLists) {
    ordered_json& items = document[list.key] = ordered_json::array();
    for (const Item& item : report.items) {
      if (item.standing == list.standing) items.push_back(item_json(item));
    }
  }
  document["settings"] = json(portable(report.settings));
  return document_text(document);
}

Report read_report(const std::string& path) {
  Report report;
  read_document(read_file(path, kMaxReportBytes), path, "report from --json", [&](const json& document) {
    document.at("command").get_to(report.command);
    document.at("settings").get_to(report.settings);
    document.at("status").get_to(report.status);
    document.at("signal").get_to(report.signal);
    document.at("incomplete").get_to(report.gaps);
    document.at("notes").get_to(report.notes);
    if (document.contains("outcomes")) report.exploration = exploration_in(document);
    const json& searched = document.at("searched");
    report.processes.resize(searched.at("processes").get<uint16_t>());
    report.tally = {searched.at("launches_checked"), searched.at("launches_skipped"), searched.at("launches_run"),
                    searched.at("schedules"), searched.value("schedules_cut", uint64_t{0})};
    for (const List& list : kLists) {
      for (const json& item : document.at(list.key)) {
        read_item(item, list.standing, report);
        for (const json& companion : item.value("also", json::array())) read_item(companion, list.standing, report);
      }
    }
  });
  return report;
}

}  // namespace heddle

// The page is a fixed script and style (page/) and one block of JSON. The script sets only text, never markup.
#include "report/html.h"

#include <fmt/format.h>

#include <boost/algorithm/string/replace.hpp>
#include <nlohmann/json.hpp>

#include "report/places.h"
#include "report/resources.h"
#include "report/source_text.h"
#include "report/wording.h"
#include "session/json.h"
#include "session/names.h"

namespace heddle {
namespace {

using nlohmann::json;

constexpr uint32_t kContextLines = 5;
constexpr size_t kMaxSections = 500, kMaxTimelines = 40;

struct Recording {
  uint32_t process;
  Timeline timeline;
};

std::vector<Recording> recordings_in(const std::vector<Attachment>& attachments) {
  std::vector<Recording> recordings;
  for (const Attachment& attachment : attachments) {
    if (attachment.topic == kTimelineTopic)
      recordings.emplace_back(attachment.process, decode<Timeline>(attachment.bytes));
  }
  return recordings;
}

bool shows(const Recording& recording, const Item& item) {
  const Execution& recorded = recording.timeline.execution;
  const Execution& wanted = item.finding.execution;
  return recording.process == item.process && recorded.launch == wanted.launch &&
         recorded.schedule == wanted.schedule && recording.timeline.kernel == item.finding.kernel;
}

std::string replay_command(const std::string& witness) {
  return witness.empty() ? "" : quoted_command({"heddle", "replay", witness});
}

class PageData {
 public:
  json sources = json::object();
  json timelines = json::array();
  json sections = json::array();

  void add_item(const Item& item, const std::vector<Recording>& recordings) {
    const Finding& finding = item.finding;
    const Wording wording = word(finding);
    json marks = json::array();
    for (const Site& site : finding.sites) {
      json mark = place(site, finding);
      mark.update({{"label", wording.labels[marks.size()]}, {"role", spelling(site.role)}});
      if (site.threads) {
        const Threads& threads = *site.threads;
        mark.update(
            {{"block", finding.grid.index_of(threads.block)}, {"warp", threads.warp}, {"lanes", threads.lanes}});
      }
      marks.push_back(std::move(mark));
    }
    json remarks = json::array({json::array({"cycle", wording.cycle}), json::array({"why", wording.why})});
    for (const std::string& note : wording.notes) remarks.push_back(json::array({"note", note}));
    remarks.push_back(json::array({"help", wording.fix}));
    const auto recording = std::ranges::find_if(recordings, [&](const Recording& each) { return shows(each, item); });
    sections.push_back({{"severity", spelling(finding.severity)},
                        {"kind", spelling(finding.kind)},
                        {"title", wording.headline},
                        {"context", wording.context},
                        {"marks", marks},
                        {"remarks", remarks},
                        {"code", wording.code},
                        {"replay", replay_command(item.witness)},
                        {"timeline", recording == recordings.end() ? json() : number_of(recording->timeline)}});
  }

  void add_launch(const Timeline& timeline) {
    const Finding launch{.kernel = timeline.kernel, .grid = timeline.grid, .block = timeline.block};
    sections.push_back({{"title", fmt::format("launch {}", timeline.execution.launch + 1)},
                        {"context", word(launch).context},
                        {"timeline", number_of(timeline)}});
  }

  void add_chapter(const Chapter& chapter, const std::vector<Recording>& recordings) {
    sections.push_back({{"severity", "note"},
                        {"title", chapter.title},
                        {"lines", chapter.lines},
                        {"replay", replay_command(chapter.witness)}});
    for (const Recording& recording : recordings) add_launch(recording.timeline);
  }

 private:
  /// Also keeps the lines around it.
  json place(const Site& site, const Finding& finding) {
    const Frame* frame = shown_frame(site, finding);
    const std::string file = frame != nullptr ? shown_path(frame->file) : site.ptx_line != 0 ? "PTX" : "host code";
    const uint32_t line = frame != nullptr ? frame->line : site.ptx_line;
    json& lines = sources.emplace(file, json::object()).first.value();
    if (frame == nullptr) lines[std::to_string(line)] = printable(site.ptx_text);
    const uint64_t last = frame != nullptr ? source_lines(frame->file).size() : 0;
    for (uint64_t n = line - std::min(line - 1, kContextLines); n <= std::min(last, uint64_t{line} + kContextLines);
         ++n) {
      lines[std::to_string(n)] = excerpt(source_line(frame->file, n), 0).text;
    }
    return {{"file", file}, {"line", line}, {"ptx_line", site.ptx_line}, {"ptx", site.ptx_text}};
  }

  json number_of(const Timeline& timeline) {
    if (const auto known = numbers_.find(&timeline); known != numbers_.end()) return known->second;
    if (timelines.size() == kMaxTimelines) return {};
    json entry = timeline;
    entry["sites"] = json::array();
    for (const Site& site : timeline.sites) entry["sites"].push_back(place(site, {}));
    timelines.push_back(std::move(entry));
    return numbers_[&timeline] = timelines.size() - 1;
  }

  std::map<const Timeline*, size_t> numbers_;
};

}  // namespace

std::string render_html(const Report& report) { return render_html(report, report.summary(), {}); }

std::string render_html(const Report& report, const std::string& summary, const std::vector<Chapter>& chapters) {
  PageData page;
  std::vector<std::string> notes = report.notes;
  const std::vector<Recording> recordings = recordings_in(report.attachments);
  for (const Item& item : report.items) {
    if (item.standing == Standing::counted && page.sections.size() < kMaxSections) page.add_item(item, recordings);
  }
  if (report.count(Standing::counted) > kMaxSections)
    notes.push_back(fmt::format("only the first {} are shown", kMaxSections));
  if (page.sections.empty()) {
    for (const Recording& recording : recordings) page.add_launch(recording.timeline);
  }
  std::vector<std::vector<Recording>> kept;
  for (const Chapter& chapter : chapters)
    page.add_chapter(chapter, kept.emplace_back(recordings_in(chapter.attachments)));

  const json data = {
      {"command", fmt::format("heddle {} {}", spelling(report.settings.mode), quoted_command(report.command))},
      {"verdict", report.verdict()},
      {"summary", summary},
      {"gaps", report.gaps},
      {"notes", notes},
      {"sections", page.sections},
      {"timelines", page.timelines},
      {"sources", page.sources}};
  // With no `<` in it, nothing in the data can end the element that holds it.
  const std::string text =
      boost::replace_all_copy(data.dump(-1, ' ', false, json::error_handler_t::replace), "<", "\\u003c");
  const auto part = [](std::string_view name) { return resource(fmt::format("src/report/page/{}", name)).value(); };
  return fmt::format(fmt::runtime(part("page.html")), fmt::arg("style", part("page.css")), fmt::arg("data", text),
                     fmt::arg("timeline", part("timeline.js")), fmt::arg("script", part("page.js")));
}

}  // namespace heddle

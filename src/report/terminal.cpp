#include "report/terminal.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <boost/algorithm/string/split.hpp>
#include <cstdlib>
#include <span>

#include "report/ink.h"
#include "report/places.h"
#include "report/source_text.h"
#include "report/wording.h"
#include "session/names.h"

namespace heddle {
namespace {

constexpr size_t kMaxShown = 100;

std::string_view ink_of(Severity severity) {
  return severity == Severity::error ? kRed : severity == Severity::warning ? kYellow : kCyan;
}

/// All text passes through here, so nothing of the user's can steer the terminal.
struct Page {
  bool colour;
  std::string text;

  Page& put(std::string_view words, std::string_view ink = {}) {
    text += inked(words, colour ? ink : kPlain);
    return *this;
  }
  void end() { text += '\n'; }

  /// Further lines of `words` are indented.
  void paragraph(std::string_view title, std::string_view ink, const std::string& words) {
    std::vector<std::string> lines;
    boost::split(lines, words, [](char c) { return c == '\n'; });
    put(title, ink).put(" ").put(lines.front()).end();
    for (size_t i = 1; i < lines.size(); ++i) put("  ").put(lines[i]).end();
  }
};

/// Each with its story, and then all in a table. If there are too many, those at the end, which go wrong, are shown.
void put_outcomes(Page& page, std::span<const Outcome> outcomes) {
  outcomes = outcomes.last(std::min(outcomes.size(), kMaxShown));
  const auto put_title = [&](size_t index, std::string_view title) {
    page.put(title, outcomes[index].hangs || outcomes[index].fails ? kRed : kBold).put(describe(outcomes[index])).end();
  };
  for (size_t index = 0; index < outcomes.size(); ++index) {
    put_title(index, fmt::format("outcome {}: ", index + 1));
    for (const std::string& line : outcomes[index].story) page.put("  " + line).end();
    if (!outcomes[index].witness.empty())
      page.paragraph("replay:", kBold, quoted_command({"heddle", "replay", outcomes[index].witness}));
    page.end();
  }
  for (size_t index = 0; index < outcomes.size() && outcomes.size() > 1; ++index)
    put_title(index, fmt::format("{:>4}  ", index + 1));
}

/// A site at the line where it is shown.
struct Mark {
  std::string file;  // empty for PTX
  uint32_t line = 0, column = 0;
  std::string text, label;
  bool is_main = false;

  std::string place() const {
    if (line == 0) return file;
    if (file.empty()) return fmt::format("PTX line {}", line);
    return fmt::format("{}:{}", shown_path(file), line) + (column == 0 ? "" : fmt::format(":{}", column));
  }
};

Mark mark_of(const Site& site, const Finding& finding) {
  if (const Frame* frame = shown_frame(site, finding)) {
    return {frame->file, frame->line, frame->column, std::string(source_line(frame->file, frame->line))};
  }
  if (site.ptx_line != 0) return {.line = site.ptx_line, .text = site.ptx_text};
  const auto named = std::ranges::find_if(
      site.frames, [](const Frame& frame) { return !frame.function.empty() && !is_library(frame); });
  if (named == site.frames.end()) return {.file = "host code"};
  return {.file = fmt::format("in {} (compile with -g for its line)", short_name(named->function))};
}

/// The main site's file comes first, and each file's lines are in order.
std::vector<Mark> marks_of(const Finding& finding, const Wording& wording) {
  std::vector<Mark> marks;
  std::string main_file;
  for (const Site& site : finding.sites) {
    Mark mark = mark_of(site, finding);
    mark.label = wording.labels[marks.size()];
    if (finding.sites.size() > 1) mark.label = fmt::format("({}) {}", marks.size() + 1, mark.label);
    mark.is_main = &site == main_site(finding);
    if (mark.is_main) main_file = mark.file;
    marks.push_back(std::move(mark));
  }
  std::ranges::stable_sort(marks, {},
                           [&](const Mark& mark) { return std::tuple(mark.file != main_file, mark.file, mark.line); });
  return marks;
}

void draw_marks(Page& page, const std::vector<Mark>& marks, size_t gutter, Severity severity) {
  const std::string margin(gutter, ' ');
  const Mark* last = nullptr;
  std::string last_text;
  for (const Mark& mark : marks) {
    const std::string_view ink = mark.is_main ? ink_of(severity) : kBlue;
    if (mark.text.empty()) {
      page.put(margin + " | ", kBlue).put(mark.place() + ": ").put(mark.label, ink).end();
      continue;
    }
    const Excerpt line = excerpt(mark.text, mark.column);
    const bool new_file = mark.file != (last != nullptr ? last : &marks.front())->file;
    if (new_file) page.put(margin + "::: ", kBlue).put(mark.place()).end();
    if (last == nullptr || new_file || mark.line != last->line || line.text != last_text) {
      page.put(fmt::format("{:>{}} | ", mark.line, gutter), kBlue).put(line.text).end();
    }
    page.put(margin + " | ", kBlue).put(std::string(line.first, ' '));
    page.put(std::string(line.width, mark.is_main ? '^' : '-') + " " + mark.label, ink).end();
    last = &mark;
    last_text = line.text;
  }
}

std::string heading_of(const Finding& finding, const std::vector<Mark>& marks, const Wording& wording) {
  std::vector<std::string> parts;
  if (const auto main = std::ranges::find_if(marks, &Mark::is_main); main != marks.end()) {
    parts.push_back(main->place());
  } else if (const Frame* launch = users_frame(finding.launched_from)) {
    parts.push_back(place_name(*launch));
  }
  if (!wording.context.empty()) parts.push_back(wording.context);
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string sum_of_hidden_leaks(const Report& report) {
  uint64_t allocations = 0, bytes = 0;
  for (const Item& item : report.items) {
    if (item.standing != Standing::counted || report.shows(item) || !item.finding.facts.contains("bytes")) continue;
    allocations += item.finding.count;
    bytes += std::strtoull(item.finding.facts.at("bytes").c_str(), nullptr, 10);
  }
  if (allocations == 0) return {};
  return fmt::format("{} ({}) never freed; --leaks shows where", counted(allocations, "allocation"),
                     counted(bytes, "byte"));
}

}  // namespace

bool wants_colour() {
  const auto variable = [](const char* name) { return std::string_view(std::getenv(name) ? std::getenv(name) : ""); };
  return isatty(STDERR_FILENO) != 0 && variable("NO_COLOR").empty() && variable("TERM") != "dumb";
}

std::string render_message(const std::string& message, bool colour) {
  Page page{colour};
  page.paragraph("heddle:", kBold, message);
  return page.text;
}

std::string render_item(const Item& item, bool colour) {
  const Finding& finding = item.finding;
  const Wording wording = word(item);
  const std::vector<Mark> marks = marks_of(finding, wording);
  size_t gutter = 2;
  for (const Mark& mark : marks) gutter = std::max(gutter, std::to_string(mark.line).size());
  const std::string margin(gutter, ' ');

  Page page{colour};
  page.put(fmt::format("{}[{}]", spelling(finding.severity), spelling(finding.kind)), ink_of(finding.severity));
  page.put(": " + wording.headline, kBold).end();
  if (const std::string heading = heading_of(finding, marks, wording); !heading.empty()) {
    page.put(margin + "--> ", kBlue).put(heading).end();
  }
  draw_marks(page, marks, gutter, finding.severity);
  const auto remark = [&](std::string_view title, const std::string& words) {
    if (!words.empty()) page.put(margin + " = ", kBlue).paragraph(title, kBold, words);
  };
  remark("cycle:", wording.cycle);
  remark("why:", wording.why);
  for (const std::string& note : wording.notes) remark("note:", note);
  if (!wording.fix.empty()) {
    page.paragraph("help:", kCyan, wording.fix);
    for (const std::string& line : wording.code) page.put(margin + " +   " + line, kGreen).end();
  }
  if (!wording.proof.empty()) page.paragraph("verified:", kGreen, wording.proof);
  if (!wording.topic.empty()) page.paragraph("rule:", kBold, "heddle explain " + wording.topic);
  if (!item.witness.empty()) page.paragraph("replay:", kBold, quoted_command({"heddle", "replay", item.witness}));
  return page.text;
}

std::string render_report(const Report& report, bool colour) {
  Page page{colour};
  size_t shown = 0;
  for (const Item& item : report.items) {
    if (report.shows(item) && shown++ < kMaxShown) page.text += render_item(item, colour) + "\n";
  }
  const auto say = [&](const std::string& words) { page.text += render_message(words, colour); };
  put_outcomes(page, report.exploration.outcomes);
  if (report.exploration.outcomes.size() > kMaxShown) say("only some outcomes are shown; --json FILE lists all");
  if (shown > kMaxShown) say(counted(shown - kMaxShown, "more finding") + " not shown; --json FILE lists all");
  if (const size_t count = report.count(Standing::library)) {
    say(counted(count, "warning") + " inside library code; --pedantic shows such warnings");
  }
  if (const std::string leaks = sum_of_hidden_leaks(report); !leaks.empty()) say(leaks);
  if (report.replayed) say(fmt::format("what happened:\n{}", fmt::join(report.replayed->story, "\n")));
  for (const std::string& note : report.notes) say(note);
  for (const std::string& gap : report.gaps) page.paragraph("heddle:", kRed, gap);

  // If heddle was stopped before it checked anything, the reason says it all.
  const bool started = report.gaps.empty() || report.tally.launches_checked != 0 || !report.items.empty();
  const bool has_news = report.settings.mode != Mode::run || !report.items.empty();
  if (started && has_news) page.paragraph("heddle:", report.verdict() == "clean" ? kGreen : kRed, report.summary());
  return page.text;
}

}  // namespace heddle

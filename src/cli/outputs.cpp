#include "cli/outputs.h"

#include <csignal>
#include <cstdio>
#include <filesystem>

#include "report/html.h"
#include "report/json_report.h"
#include "report/places.h"
#include "report/sarif.h"
#include "report/symbolize.h"
#include "report/terminal.h"
#include "support/files.h"

namespace heddle {
namespace {

struct Format {
  std::string Outputs::* path;
  std::string (*render)(const Report&);
};
constexpr auto kFormats = std::to_array<Format>(
    {{&Outputs::json, render_json}, {&Outputs::sarif, render_sarif}, {&Outputs::html, render_html}});

/// This also finds a file that cannot be written before the run, rather than after it.
void write_placeholders(const Outputs& outputs) {
  const Report unfinished{.gaps = {"heddle did not finish"}};
  for (const auto& [member, render] : kFormats) {
    const std::string& path = outputs.*member;
    std::error_code error;
    const bool is_stream =
        path.starts_with("/dev/") || path.starts_with("/proc/") || std::filesystem::is_other(path, error);
    if (path.empty() || is_stream) continue;
    try {
      write_file(path, render(unfinished));
    } catch (const Error&) {
      // On a full disk, an earlier run's verdict would pass for this one's.
      if (std::filesystem::is_regular_file(path, error)) std::filesystem::remove(path, error);
      throw;
    }
  }
}

}  // namespace

void refine(Report& report, bool pedantic) {
  for (Item& item : report.items) {
    const bool is_noise = item.finding.in_library && item.finding.severity != Severity::error;
    if (is_noise && !pedantic) item.standing = Standing::library;
  }
  symbolize(report);
  report.merge_items();
  for (Item& item : report.items) item.fingerprint = fingerprint(item.finding);
}

int deliver(const Outputs& outputs, const std::function<void(Report&)>& produce) {
  write_placeholders(outputs);
  Report report;
  try {
    produce(report);
  } catch (const std::exception& error) {
    report.add_gap(error.what());
  }
  // A closed pipe or a full quota must not end heddle before it has written what it can.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  for (const auto& [member, render] : kFormats) {
    try {
      if (!(outputs.*member).empty()) write_file(outputs.*member, render(report));
    } catch (const std::exception& error) {
      report.add_gap(error.what());
    }
  }
  std::fputs(render_report(report, wants_colour()).c_str(), stderr);
  return report.exit_status();
}

}  // namespace heddle

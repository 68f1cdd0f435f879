#include "cli/python_runs.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "session/names.h"
#include "session/python_counts.h"

namespace heddle {
namespace {

constexpr size_t kMostKernelsNamed = 40;

using CountsByName = std::map<std::string, uint64_t>;

CountsByName counts_in(const Report& report, std::string_view topic) {
  CountsByName counts;
  for (const Attachment& attachment : report.attachments) {
    if (attachment.topic == topic)
      counts[attachment.bytes.substr(attachment.bytes.find(' ') + 1)] += std::stoull(attachment.bytes);
  }
  return counts;
}

std::string list_of(const CountsByName& launches) {
  std::vector<std::pair<std::string, uint64_t>> kernels(launches.begin(), launches.end());
  std::ranges::sort(
      kernels, [](const auto& a, const auto& b) { return std::tie(b.second, a.first) < std::tie(a.second, b.first); });
  std::vector<std::string> parts;
  for (const auto& [name, count] : std::span(kernels).first(std::min(kernels.size(), kMostKernelsNamed)))
    parts.push_back(fmt::format("{} ({})", name, counted(count, "launch")));
  if (kernels.size() > parts.size()) parts.push_back(fmt::format("and {} more", kernels.size() - parts.size()));
  return fmt::format("checked {}: {}", counted(kernels.size(), "kernel"), fmt::join(parts, ", "));
}

}  // namespace

void judge_python(Report& report) {
  if (report.settings.mode != Mode::check || report.settings.replay) return;
  CountsByName counts = counts_in(report, kCountsTopic);
  if (const CountsByName launches = counts_in(report, kLaunchesTopic); !launches.empty())
    report.notes.push_back(list_of(launches));
  if (counts[kConfigurations] != 0) {
    report.notes.push_back(fmt::format("--autotune {} tried {} of the autotuners' {}",
                                       spelling(report.settings.autotune), counts[kTriedConfigurations],
                                       counted(counts[kConfigurations], "configuration")));
  }
  if (report.tally.launches_checked + report.tally.launches_skipped != 0 || !report.gaps.empty()) return;
  if (counts[kPromises] != 0 || (counts[kFrameworks] != 0 && counts[kOperators] == 0)) {
    report.add_gap(
        "no kernel was launched, so none was checked. Look for skipped tests, for tensors that are not on \"cuda\", "
        "and for a library that falls back on PyTorch's own operators");
  } else if (counts[kOperators] != 0) {
    report.notes.push_back(
        fmt::format("the program has no kernel of its own; the order of its {} of PyTorch's was checked",
                    counted(counts[kOperators], "operator")));
  }
}

}  // namespace heddle

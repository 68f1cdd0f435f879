// A profile as JSON, and as a page. The page is a fixed script and style (page/profile.*) and one block of data.
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "report/document.h"
#include "report/html.h"
#include "report/json_report.h"
#include "report/profile.h"
#include "report/resources.h"
#include "report/source_text.h"
#include "report/wording.h"

namespace heddle {
namespace {

using nlohmann::json;
using nlohmann::ordered_json;

constexpr uint32_t kProfileContextLines = 6;
/// A multiple of the sector's size and of the banks' period, so that subtracting it changes no cost.
constexpr uint64_t kAddressPeriod = 128;

ordered_json counts_of(const Counts& counts) {
  static constexpr std::array kPrefixes{"global_load", "global_store", "global_atomic",
                                        "shared_load", "shared_store", "shared_atomic"};
  ordered_json fields;
  for (const Traffic traffic : kAllTraffic) {
    const std::string prefix = kPrefixes.at(static_cast<size_t>(traffic));
    const std::string units = prefix + (is_shared(traffic) ? "_wavefronts" : "_sectors");
    fields[prefix + "_requests"] = counts[traffic].requests;
    fields[units] = counts[traffic].units;
    fields[units + "_ideal"] = counts[traffic].ideal;
  }
  fields["split_warps"] = counts.splits;
  fields["barriers"] = counts.barriers;
  return fields;
}

ordered_json advice_of(const LineProfile& line) {
  ordered_json all = ordered_json::array();
  for (const Finding& advice : line.advice) {
    const Wording wording = word(advice);
    all.push_back(
        {{"cause", advice.cause.name()}, {"message", wording.headline}, {"why", wording.why}, {"help", wording.fix}});
  }
  return all;
}

ordered_json entry_of(const KernelProfile& kernel) {
  const KernelResources& resources = kernel.resources;
  const auto if_known = [](bool known, uint32_t number) { return known ? ordered_json(number) : ordered_json(); };
  ordered_json lines = ordered_json::array();
  for (const LineProfile& line : kernel.lines) {
    ordered_json entry = line.file.empty() ? ordered_json{{"ptx_line", line.line}}
                                           : ordered_json{{"file", shown_path(line.file)}, {"line", line.line}};
    entry.update(counts_of(line.counts));
    entry["advice"] = advice_of(line);
    lines.push_back(std::move(entry));
  }
  return {{"name", kernel.name},
          {"launches", kernel.launches},
          {"registers", if_known(resources.knows_registers, resources.registers)},
          {"stack_bytes", if_known(resources.knows_registers, resources.stack_bytes)},
          {"spill_store_bytes", if_known(resources.knows_spills, resources.spill_store_bytes)},
          {"spill_load_bytes", if_known(resources.knows_spills, resources.spill_load_bytes)},
          {"shared_bytes", resources.shared_bytes},
          {"gpu", resources.gpu},
          {"threads_per_block", resources.threads},
          {"blocks_per_multiprocessor", resources.blocks},
          {"occupancy", resources.occupancy()},
          {"occupancy_limit", resources.limit},
          {"uncounted", kernel.uncounted},
          {"totals", counts_of(kernel.totals())},
          {"lines", std::move(lines)}};
}

/// Idle lanes have no offset. The others' are small enough for a script's numbers.
json drawing_of(const WarpRequest& request) {
  const auto takes_part = [&](size_t lane) { return ((request.lanes >> lane) & 1) != 0; };
  uint64_t lowest = UINT64_MAX;
  for (size_t lane = 0; lane < request.addresses.size(); ++lane) {
    if (takes_part(lane)) lowest = std::min(lowest, request.addresses[lane]);
  }
  json offsets = json::array();
  for (size_t lane = 0; lane < request.addresses.size(); ++lane)
    offsets.push_back(takes_part(lane) ? json(request.addresses[lane] - lowest + (lowest % kAddressPeriod)) : json());
  return {{"what", traffic_name(request.traffic)},
          {"shared", is_shared(request.traffic)},
          {"queues", request.traffic == Traffic::shared_atomic || request.traffic == Traffic::global_atomic},
          {"size", request.size},
          {"offsets", std::move(offsets)},
          {"units", request.units},
          {"ideal", request.ideal},
          {"phaseLanes", request.phase_lanes}};
}

json page_entry_of(const LineProfile& line) {
  json rows = json::array();
  for (const CountRow& row : rows_of(line.counts)) {
    rows.push_back({{"what", row.what},
                    {"count", row.count},
                    {"unit", row.unit},
                    {"units", row.cost.units},
                    {"ideal", row.cost.ideal}});
  }
  json drawings = json::array();
  for (const WarpRequest& request : line.examples) drawings.push_back(drawing_of(request));
  return {{"file", line.file.empty() ? "PTX" : shown_path(line.file)},
          {"line", line.line},
          {"weight", line.counts.weight()},
          {"excess", line.counts.excess()},
          {"rows", std::move(rows)},
          {"advice", advice_of(line)},
          {"drawings", std::move(drawings)}};
}

/// By file and number: the kernel's lines that have counts, and those around them.
json sources_of(const KernelProfile& kernel) {
  json sources = json::object();
  for (const LineProfile& line : kernel.lines) {
    json& texts = sources[line.file.empty() ? "PTX" : shown_path(line.file)];
    texts[std::to_string(line.line)] = printable(line.ptx_text);
    const uint64_t last = line.file.empty() ? 0 : source_lines(line.file).size();
    for (uint64_t number = line.line - std::min(line.line - 1, kProfileContextLines);
         number <= std::min(last, uint64_t{line.line} + kProfileContextLines); ++number) {
      texts[std::to_string(number)] = excerpt(source_line(line.file, number), 0).text;
    }
  }
  return sources;
}

}  // namespace

std::string render_profile_json(const Report& report) {
  ordered_json document = ordered_json::parse(render_json(report));
  ordered_json& kernels = document["kernels"] = ordered_json::array();
  for (const KernelProfile& kernel : profiles_in(report)) kernels.push_back(entry_of(kernel));
  return document_text(document);
}

std::string render_profile_html(const Report& report) {
  const std::vector<KernelProfile> profiles = profiles_in(report);
  json kernels = json::array();
  for (const KernelProfile& kernel : profiles) {
    json lines = json::array();
    for (const LineProfile& line : kernel.lines) lines.push_back(page_entry_of(line));
    kernels.push_back({{"name", kernel.name},
                       {"facts", describe_kernel(kernel)},
                       {"lines", std::move(lines)},
                       {"sources", sources_of(kernel)}});
  }
  std::vector<std::string> problems = report.gaps;
  for (const Item& item : report.items) {
    if (item.standing == Standing::counted && item.finding.severity == Severity::error)
      problems.push_back(fmt::format("error: {}; `heddle check` tells more", word(item.finding).headline));
  }
  const json data = {{"command", "heddle profile " + quoted_command(report.command)},
                     {"summary", profile_summary(report, profiles)},
                     {"problems", problems},
                     {"kernels", std::move(kernels)}};
  const auto part = [](std::string_view name) { return resource(fmt::format("src/report/page/{}", name)).value(); };
  return fmt::format(fmt::runtime(part("profile.html")), fmt::arg("style", part("page.css")),
                     fmt::arg("own_style", part("profile.css")), fmt::arg("data", embedded_json(data)),
                     fmt::arg("script", part("profile.js")));
}

}  // namespace heddle

#include <fmt/format.h>

#include <memory>

#include "cli/options.h"
#include "report/json_report.h"
#include "report/merge.h"

namespace heddle {
namespace {

int merge(const Outputs& outputs, const Words& paths) {
  if (paths.empty()) throw Error("no reports were given; name the --json file of each shard");
  // Read first: one of them may be the very file that --json is about to replace.
  std::vector<Report> reports;
  std::ranges::transform(paths, std::back_inserter(reports), read_report);
  return deliver(outputs, [&](Report& report) { report = merge_reports(std::move(reports)); });
}

}  // namespace

Command merge_command() {
  const auto outputs = std::make_shared<Outputs>();
  Command command{.name = "merge",
                  .operands = "REPORT.json...",
                  .summary = "Join the reports of several shards or runs",
                  .details = "If a share of a sharded search is missing, the result is incomplete.",
                  .examples = {"heddle merge --sarif all.sarif shard-*.json"},
                  .run = [outputs](const Words& paths) { return merge(*outputs, paths); }};
  add_output_options(command.options, *outputs);
  return command;
}

}  // namespace heddle

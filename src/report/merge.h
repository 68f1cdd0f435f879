#pragma once

#include <vector>

#include "report/report.h"

namespace heddle {

/// One report from the shards of a search, or from separate runs. Shards that are missing become gaps.
Report merge_reports(std::vector<Report> reports);

/// The gap in a search that was split into `shards`, given the shares that are there; or nothing.
std::optional<std::string> missing_shards(const std::vector<uint32_t>& present, uint32_t shards);

}  // namespace heddle

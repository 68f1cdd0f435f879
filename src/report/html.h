#pragma once

#include <string>
#include <vector>

#include "report/report.h"

namespace heddle {

/// Something other than a finding that has timelines of its own, such as one outcome of a search.
struct Chapter {
  std::string title;
  std::vector<std::string> lines;
  std::string witness;
  std::vector<Attachment> attachments;
};

/// One page that needs no other file: the findings beside the source, and a timeline for each.
std::string render_html(const Report& report);
std::string render_html(const Report& report, const std::string& summary, const std::vector<Chapter>& chapters);

}  // namespace heddle

// docs/guide.md, cut into its sections. Each starts with `## Title` and then `<!-- topic: NAME -->`.
#pragma once

#include <string>
#include <vector>

namespace heddle {

struct Topic {
  std::string name, title;
  std::string text;     // Markdown, without the title
  std::string example;  // the path of the first example that it mentions, if any
};

std::vector<Topic> guide_topics();

}  // namespace heddle

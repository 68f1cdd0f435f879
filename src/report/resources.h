// Text files of the source tree that are compiled into the command line.
#pragma once

#include <optional>
#include <span>
#include <string_view>

namespace heddle {

struct Resource {
  std::string_view path;  // from the root of the source tree
  std::string_view text;
};

std::span<const Resource> resources();

inline std::optional<std::string_view> resource(std::string_view path) {
  for (const Resource& resource : resources()) {
    if (resource.path == path) return resource.text;
  }
  return std::nullopt;
}

}  // namespace heddle

// Images on disk, one file each. They are run as they are, so the folder is used only if nobody else can write to it.
// A file that is damaged counts as absent, and one that cannot be written is done without.
#pragma once

#include <optional>
#include <string>

#include "jit/image.h"

namespace heddle::jit {

class DiskCache {
 public:
  /// Keeps nothing if `folder` is empty.
  DiskCache(const std::string& folder, const Recipe& recipe);

  std::optional<Image> load() const;
  void store(const Image& image) const;

 private:
  std::string folder_, key_;
};

}  // namespace heddle::jit

// Where heddle finds its own files and keeps what it makes.
#pragma once

#include <string>

namespace heddle {

std::string own_executable();
/// Holds bin/, lib/ and include/. Found from the executable, so an installation may be moved.
std::string installation_prefix();
/// The libraries that are loaded into the user's program. Throws Error if they are missing.
std::string library_folder();

/// Private to the user, and safe to delete at any time between runs. Made on demand. Throws Error.
std::string cache_folder(const std::string& part = "");

/// A private folder that goes away with this object.
class TemporaryFolder {
 public:
  /// By default, in the system's folder for temporary files.
  explicit TemporaryFolder(const std::string& parent = "");
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::string& path() const { return path_; }
  /// Gives it a lasting name, all at once. If another run got there first, that one's folder stays.
  void keep_as(const std::string& path) const;

 private:
  std::string path_;
};

/// Empty if it is not set.
std::string environment(const std::string& name);

}  // namespace heddle

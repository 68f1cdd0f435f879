#include "cli/folders.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "support/files.h"

namespace heddle {
namespace {

namespace fs = std::filesystem;

fs::path temporary_root() {
  const std::string folder = environment("TMPDIR");
  return fs::absolute(folder.empty() ? "/tmp" : folder);
}

fs::path cache_root() {
  if (const std::string own = environment("HEDDLE_CACHE"); !own.empty()) return fs::absolute(own);
  if (const std::string base = environment("XDG_CACHE_HOME"); !base.empty()) return fs::absolute(base) / "heddle";
  if (const std::string home = environment("HOME"); access(home.c_str(), W_OK) == 0) return home + "/.cache/heddle";
  return temporary_root() / fmt::format("heddle-cache-{}", geteuid());
}

/// heddle runs code from its cache, so nobody else may be able to put any there.
fs::path private_folder(const fs::path& folder) {
  std::error_code ignored;
  fs::create_directories(folder.parent_path(), ignored);
  struct stat status;
  if ((mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) || stat(folder.c_str(), &status) != 0) {
    throw Error(std::string(file_error("make the cache", folder).what()) + "; set HEDDLE_CACHE to another folder");
  }
  if (status.st_uid != geteuid() || (status.st_mode & S_IWOTH) != 0 || !S_ISDIR(status.st_mode)) {
    throw Error(fmt::format("the cache `{}` is not a folder of your own; set HEDDLE_CACHE to one", folder.string()));
  }
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) fs::permissions(folder, fs::perms::owner_all);
  return folder;
}

}  // namespace

std::string environment(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? value : "";
}

std::string own_executable() { return fs::read_symlink("/proc/self/exe"); }

std::string installation_prefix() { return fs::path(own_executable()).parent_path().parent_path(); }

std::string library_folder() {
  std::string folder = fs::path(installation_prefix()) / "lib/heddle";
  if (!fs::exists(folder + "/libheddle.so")) {
    throw Error(fmt::format("`{}/libheddle.so` is missing; build or install heddle again", folder));
  }
  return folder;
}

std::string cache_folder(const std::string& part) {
  static const fs::path root = private_folder(cache_root());
  return part.empty() ? root : private_folder(root / part);
}

TemporaryFolder::TemporaryFolder(const std::string& parent) {
  const fs::path base = parent.empty() ? temporary_root() : fs::path(parent);
  path_ = base / "heddle-XXXXXX";
  if (mkdtemp(path_.data()) == nullptr) throw file_error("make a folder in", base);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void TemporaryFolder::keep_as(const std::string& path) const {
  if (rename(path_.c_str(), path.c_str()) != 0 && errno != ENOTEMPTY && errno != EEXIST) throw file_error("make", path);
}

}  // namespace heddle

#include "support/files.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

namespace heddle {
namespace {

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

bool write_all(const std::string& path, const char* mode, std::string_view bytes) {
  File file(std::fopen(path.c_str(), mode), std::fclose);
  return file && std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() &&
         std::fclose(file.release()) == 0;
}

}  // namespace

Error file_error(std::string_view verb, const std::string& path) {
  return Error(fmt::format("cannot {} `{}`: {}", verb, path, std::strerror(errno)));
}

std::string read_file(const std::string& path, size_t limit) {
  const File file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) throw file_error("read", path);
  const auto require_at_most_limit = [&](size_t size) {
    if (size > limit) throw Error(fmt::format("`{}` is larger than the limit of {} bytes", path, limit));
  };
  if (struct stat status; fstat(fileno(file.get()), &status) == 0) require_at_most_limit(status.st_size);
  std::string bytes;
  std::array<char, 16384> buffer;
  while (std::feof(file.get()) == 0) {
    bytes.append(buffer.data(), std::fread(buffer.data(), 1, buffer.size(), file.get()));
    if (std::ferror(file.get()) != 0) throw file_error("read", path);
    require_at_most_limit(bytes.size());  // a pipe has no size
  }
  return bytes;
}

void write_file(const std::string& path, std::string_view bytes) {
  struct stat status;
  if (lstat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    if (!write_all(path, "we", bytes)) throw file_error("write", path);
    return;
  }
  const std::string draft = fmt::format("{}.{}.part", path, gettid());
  if (write_all(draft, "we", bytes) && std::rename(draft.c_str(), path.c_str()) == 0) return;
  const int reason = errno;
  unlink(draft.c_str());
  errno = reason;
  throw file_error("write", path);
}

}  // namespace heddle

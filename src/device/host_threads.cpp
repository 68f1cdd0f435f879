#include "device/host_threads.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace heddle::device {

OtherThreads other_threads() {
  OtherThreads others;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    // ID (NAME) STATE ...
    std::string line;
    if (!std::getline(std::ifstream(thread.path() / "stat"), line)) continue;
    const int id = std::stoi(line);
    const bool is_own = id != getpid() && line.substr(line.find('(') + 1).starts_with(kOwnThreadName);
    if (is_own || id == gettid()) continue;
    ++others.count;
    const char state = line[line.rfind(')') + 2];
    others.running += state == 'R' || state == 'D' ? 1 : 0;
  }
  return others;
}

}  // namespace heddle::device

#include "jit/compiler_library.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <pthread.h>
#include <sys/stat.h>

#include <atomic>
#include <fstream>
#include <mutex>

#include "support/error.h"

namespace heddle::jit {
namespace {

std::atomic<bool> loaded = false;

std::string own_path() {
  Dl_info info{};
  dladdr(&loaded, &info);
  return info.dli_fname;
}

std::string library_path() {
  const std::string own = own_path();
  return own.substr(0, own.rfind('/') + 1) + HEDDLE_COMPILER_LIBRARY;
}

std::string stamp_of(const std::string& path) {
  struct stat status{};
  stat(path.c_str(), &status);
  return fmt::format("{} {}.{}\n", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

/// The lines about the first processor that do not change from one moment to the next.
std::string describe_cpu() {
  std::ifstream file("/proc/cpuinfo");
  std::string description;
  for (std::string line; std::getline(file, line) && !line.empty();) {
    if (line.find("MHz") == std::string::npos && line.find("mips") == std::string::npos) description += line;
  }
  return description;
}

template <class Function>
Function exported(const char* name) {
  static void* const library = [] {
    void* handle = dlopen(library_path().c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (handle == nullptr) throw Error(fmt::format("cannot load heddle's compiler: {}", dlerror()));
    loaded = true;
    return handle;
  }();
  return reinterpret_cast<Function>(dlsym(library, name));
}

}  // namespace

Image compile(const Recipe& recipe) {
  Image image;
  exported<Compile>(kCompileSymbol)(recipe, image);
  return image;
}

void warm_up_compiler() {
  // A program may fork before its first CUDA call, and the child must not inherit a half-loaded compiler.
  static auto& warming_up = *new std::mutex;
  const auto unlock = [] { warming_up.unlock(); };
  pthread_atfork([] { warming_up.lock(); }, unlock, unlock);
  const std::scoped_lock lock(warming_up);
  compiler_identity();
  exported<WarmUp>(kWarmUpSymbol)();
}

bool compiler_is_loaded() { return loaded; }

const std::string& compiler_identity() {
  static const auto& identity = *new std::string(stamp_of(own_path()) + stamp_of(library_path()) + describe_cpu());
  return identity;
}

}  // namespace heddle::jit

#include "cli/toolkit.h"

#include <fmt/format.h>
#include <unistd.h>

#include <boost/algorithm/string/erase.hpp>
#include <filesystem>

#include "cli/folders.h"
#include "cli/nvcc_flags.h"
#include "cli/subprocess.h"
#include "report/source_text.h"
#include "support/digest.h"
#include "support/files.h"

namespace heddle {
namespace {

namespace fs = std::filesystem;

/// Stands in a mirror's bin/, and leads to the nvcc that it wraps.
constexpr const char* kWrappedNvcc = "heddle-wrapped-nvcc";

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code error;
  return {fs::directory_iterator(folder, error), fs::directory_iterator()};
}

Words candidates() {
  Words paths = {find_program("nvcc")};
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const std::string root = environment(variable); !root.empty()) paths.push_back(root + "/bin/nvcc");
  }
  // A wheel's dependencies lie in the same environment.
  for (const char* libraries : {"lib", "lib64"}) {
    for (const fs::path& python : entries_of(fs::path(installation_prefix()) / libraries)) {
      if (!python.filename().string().starts_with("python")) continue;
      for (const char* packages : {"site-packages", "dist-packages"})
        paths.push_back(python / packages / "nvidia/cu13/bin/nvcc");
    }
  }
  paths.insert(paths.end(), {"/usr/local/cuda/bin/nvcc", HEDDLE_BUILD_NVCC});
  return paths;
}

void link_entries(const fs::path& from, const fs::path& to) {
  for (const fs::path& entry : entries_of(from)) {
    std::error_code taken;
    fs::create_symlink(entry, to / entry.filename(), taken);
  }
}

void mirror_libraries(const fs::path& from, const fs::path& to) {
  link_entries(from, to);
  for (const fs::path& library : entries_of(from)) {
    std::error_code taken;
    if (library.stem().extension() == ".so") fs::create_symlink(library, to / library.stem(), taken);
  }
}

/// Empty if there is none.
std::string look_for_nvcc() {
  const std::string chosen = environment("CUDACXX");
  for (const fs::path path : chosen.empty() ? candidates() : Words{find_program(chosen)}) {
    if (access(path.c_str(), X_OK) != 0) continue;
    const fs::path wrapped = path.parent_path() / kWrappedNvcc;
    const fs::path real = fs::canonical(fs::exists(wrapped) ? wrapped : path);
    // A link to ccache or the like works only under its own name.
    return real.filename() == "nvcc" ? real : fs::absolute(path);
  }
  return "";
}

}  // namespace

std::string find_ptxas() {
  const fs::path nvcc = look_for_nvcc();
  const fs::path beside = nvcc.parent_path() / "ptxas";
  if (!nvcc.empty() && access(beside.c_str(), X_OK) == 0) return beside;
  const std::string on_path = find_program("ptxas");
  return on_path.empty() ? "" : fs::absolute(on_path).string();
}

std::string find_nvcc() {
  if (std::string nvcc = look_for_nvcc(); !nvcc.empty()) return nvcc;
  if (const std::string chosen = environment("CUDACXX"); !chosen.empty())
    throw Error(fmt::format("CUDACXX names `{}`, which is no program; unset it or name nvcc", chosen));
  throw Error(
      "nvcc was not found; install the CUDA toolkit and put it on PATH, or name it in CUDACXX. No GPU or driver is "
      "needed,\n"
      "and `pip install 'cuda-toolkit[nvcc,cccl]==13.0.*'` in heddle's Python environment is enough");
}

std::string toolkit_mirror(const std::string& nvcc) {
  const fs::path root = fs::path(nvcc).parent_path().parent_path();
  const std::string script =
      fmt::format("#!/bin/sh\nexec {} \"$@\"\n", quoted_command({own_executable(), std::string(kAsNvcc), nvcc}));
  std::error_code error;
  const auto changed = fs::last_write_time(root / "lib", error).time_since_epoch().count();
  std::string mirror = cache_folder("toolkits") + "/" + digest(fmt::format("{}{}", script, changed));
  if (fs::exists(mirror)) {
    const std::string wrapper = mirror + "/bin/nvcc";
    if (access(wrapper.c_str(), X_OK) == 0 && read_file(wrapper) == script && fs::exists(mirror + "/lib64"))
      return mirror;
    fs::remove_all(mirror);  // it is damaged
  }

  const TemporaryFolder draft(cache_folder("toolkits"));
  const fs::path top = draft.path();
  fs::create_directory(top / "bin");
  fs::create_directory(top / "lib64");
  write_file(top / "bin/nvcc", script);
  fs::permissions(top / "bin/nvcc", fs::perms::owner_all);
  fs::create_symlink(nvcc, top / "bin" / kWrappedNvcc);
  // A distribution's own package puts nvcc among everything else in /usr, where the linker finds its libraries anyway.
  if (fs::exists(root / "bin/nvcc.profile")) {
    link_entries(root / "bin", top / "bin");
    mirror_libraries(fs::exists(root / "lib64") ? root / "lib64" : root / "lib", top / "lib64");
  }
  link_entries(root, top);
  draft.keep_as(mirror);
  return mirror;
}

Words search_flags(const std::string& nvcc) {
  Words flags = {"-L" + toolkit_mirror(nvcc) + "/lib64"};
  // Naming /usr/include would hide the C++ library's wrappers of its headers.
  if (installation_prefix() != "/usr") flags.push_back("-I" + installation_prefix() + "/include");
  return flags;
}

std::string linker_path(const std::string& mirror) {
  const std::string users = environment("LIBRARY_PATH");
  return fmt::format("{}{}{}/lib64:{}", users, users.empty() ? "" : ":", mirror, library_folder());
}

int act_as_nvcc(const std::string& nvcc, const Words& arguments) {
  // nvcc would warn of flags that are given twice.
  setenv("NVCC_APPEND_FLAGS", boost::erase_all_copy(environment("NVCC_APPEND_FLAGS"), kAppendedFlags).c_str(), 1);
  Words command = flags_for_build(arguments);
  command.insert(command.begin(), nvcc);
  std::ranges::copy(search_flags(nvcc), std::back_inserter(command));
  execv(nvcc.c_str(), null_terminated(command).data());
  throw file_error("run", nvcc);
}

}  // namespace heddle

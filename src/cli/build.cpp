#include "cli/command.h"
#include "cli/folders.h"
#include "cli/subprocess.h"
#include "cli/toolkit.h"

namespace heddle {
namespace {

/// clang edits its command line as this variable says: # for silence, and + to add a word. Only CUDA is affected.
constexpr const char* kClangEdits = "# +-Qunused-arguments +--cuda-include-ptx=all +-Xarch_device +-gline-tables-only";

int build(const Words& command) {
  if (command.empty()) throw Error("no build command was given; try `heddle build -- make`");
  const std::string mirror = toolkit_mirror(find_nvcc());
  const std::string modules = environment("PYTHONPATH");
  // Without this list, PyTorch's extensions ask a GPU what to compile for, and there may be none.
  const std::string architectures = environment("TORCH_CUDA_ARCH_LIST");
  const std::string clang_edits = kClangEdits + (" " + environment("CCC_OVERRIDE_OPTIONS"));
  return run_subprocess(
             {.command = command,
              .environment = {{"PATH", mirror + "/bin:" + environment("PATH")},
                              {"CUDACXX", mirror + "/bin/nvcc"},
                              {"CCC_OVERRIDE_OPTIONS", clang_edits},
                              {"CUDA_HOME", mirror},
                              {"CUDA_PATH", mirror},
                              {"TORCH_CUDA_ARCH_LIST", architectures.empty() ? "9.0" : architectures},
                              {"PYTHONPATH", library_folder() + "/python" + (modules.empty() ? "" : ":") + modules},
                              {"LIBRARY_PATH", linker_path(mirror)},
                              {"NVCC_APPEND_FLAGS", environment("NVCC_APPEND_FLAGS") + std::string(kAppendedFlags)}}})
      .status;
}

}  // namespace

Command build_command() {
  return {.name = "build",
          .operands = "-- COMMAND...",
          .summary = "Run an unmodified build so that its binaries carry PTX and line info",
          .details =
              "Each call of nvcc also embeds PTX for the architectures that it names, records source lines, and links\n"
              "the shared runtime. Start from a clean tree; with CMake, wrap the first configure too.",
          .examples = {"heddle build -- make -j8", "heddle build -- cmake -B build -DCMAKE_CUDA_ARCHITECTURES=90",
                       "heddle build -- cmake --build build"},
          .wraps_program = true,
          .run = build};
}

}  // namespace heddle

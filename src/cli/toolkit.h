// The user's CUDA toolkit, which heddle needs to compile, and to learn what a kernel needs of a GPU.
#pragma once

#include <string>

#include "cli/command.h"

namespace heddle {

/// An absolute path. Throws Error, saying how to get one.
std::string find_nvcc();
/// An absolute path, or empty if there is none.
std::string find_ptxas();

/// A folder in the cache that mirrors the toolkit by links, with two changes. Its bin/nvcc adds heddle's flags. And its
/// lib64 has the unversioned library names, which NVIDIA's Python packages lack.
std::string toolkit_mirror(const std::string& nvcc);

/// Where heddle's headers and the mirror's libraries are.
Words search_flags(const std::string& nvcc);

/// The user's LIBRARY_PATH, the mirror's libraries, and last heddle's libcuda.so, which NVIDIA's Python packages lack.
std::string linker_path(const std::string& mirror);

/// The mirror's nvcc is a script that runs `heddle --as-nvcc NVCC ARGUMENTS...`.
constexpr std::string_view kAsNvcc = "--as-nvcc";
/// What `heddle build` gives, through NVCC_APPEND_FLAGS, to an nvcc that is called by its full path.
constexpr std::string_view kAppendedFlags = " -cudart=shared -lineinfo -g";
int act_as_nvcc(const std::string& nvcc, const Words& arguments);

}  // namespace heddle

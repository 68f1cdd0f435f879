// Libraries, and the driver's entry points.
#include "cuda/runtime/libraries.h"

#include <cuda.h>
#include <unistd.h>

#include <ranges>

#include "cuda/runtime/api.h"
#include "cuda/runtime/grid_groups.h"
#include "ptx/image.h"
#include "support/files.h"

using namespace heddle;
using namespace heddle::runtime;

namespace {

constexpr char kBetweenUnits = '\f';

Handles<Module>& libraries() {
  static auto& instance = *new Handles<Module>;
  return instance;
}

/// The program may free the image as soon as this returns, so it is parsed at once.
void load(cudaLibrary_t* handle, const void* image, std::string origin, std::span<const cudaJitOption> options,
          void** values) {
  require(handle != nullptr && image != nullptr &&
          (options.empty() || (options.data() != nullptr && values != nullptr)));
  std::vector<std::string> units = units_in(image);
  const auto has_grid_groups = [](const std::string& unit) {
    return unit.find(kGridGroupFunction) != std::string::npos;
  };
  if (std::ranges::any_of(units, has_grid_groups)) units.emplace_back(kGridGroups);
  for (const std::string& unit : units) {
    // Every module of cuTile's declares this variable, and few use it.
    constexpr std::string_view kTileData = "___NV_TILE_LAUNCH_META_DATA___";
    if (unit.find(kTileData) != unit.rfind(kTileData))
      throw Unsupported("a cuTile kernel that reads the launch data that NVIDIA's driver gives it");
  }
  std::vector<const void*> texts;
  for (const std::string& unit : units) texts.push_back(unit.c_str());
  Module& module = machine().modules.add(std::move(texts), std::move(origin));
  module.program();
  module.machine_code.set_image(image, /*copies=*/true);
  if (const auto limit = std::ranges::find(options, cudaJitMaxRegisters); limit != options.end())
    module.machine_code.limit_registers(as_address(values[limit - options.begin()]));
  hand_out(handle, libraries().add({&module, [](Module*) {}}));
}

Function& expose(Module& module, std::string_view name) {
  Function& function = module.function(std::string(name));
  machine().modules.expose(&function, function);
  return function;
}

std::vector<std::string_view> kernels_of(Module& module) {
  std::vector<std::string_view> names;
  for (const auto& unit : module.program()->modules()) {
    for (const ptx::Function& function : unit->functions) {
      const ptx::Symbol* symbol = module.program()->find(function.name);
      if (function.is_kernel && symbol != nullptr && symbol->function == &function) names.push_back(function.name);
    }
  }
  return names;
}

void locate(void** address, size_t* size, cudaLibrary_t library, const char* name, bool managed) {
  require(name != nullptr);
  const Buffer& variable = libraries()[library].variable(name, current_device().ordinal);
  require(!managed || variable.host_can_touch(), Status::not_found);
  if (address != nullptr) *address = as_pointer(variable.address);
  if (size != nullptr) *size = variable.size;
}

}  // namespace

std::string heddle::runtime::read_image(const char* path) {
  require(path != nullptr);
  require(access(path, R_OK) == 0, static_cast<Status>(cudaErrorFileNotFound));
  std::string image = read_file(path);
  // Throws if the file is shorter than its header says; later only its address is passed on.
  ptx::extract_ptx(std::as_bytes(std::span(image)));
  return image;
}

std::vector<std::string> heddle::runtime::units_in(const void* image) {
  std::vector<std::string> units;
  for (const std::string& text : ptx::extract_ptx(ptx::image_at(image), chosen_capability(machine()))) {
    for (const auto unit : std::views::split(text, kBetweenUnits)) units.emplace_back(unit.begin(), unit.end());
  }
  return units;
}

std::string heddle::runtime::join_units(const std::vector<std::string>& units) {
  std::string image;
  for (const std::string& unit : units) image += (image.empty() ? "" : std::string{kBetweenUnits}) + unit;
  return image;
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* image, cudaJitOption* options, void** values,
                                unsigned count, cudaLibraryOption*, void**, unsigned) {
  return api([&] { load(library, image, "a loaded module", {options, count}, values); });
}

cudaError_t cudaLibraryLoadFromFile(cudaLibrary_t* library, const char* path, cudaJitOption* options, void** values,
                                    unsigned count, cudaLibraryOption*, void**, unsigned) {
  return api([&] {
    const std::string image = read_image(path);
    load(library, image.c_str(), path, {options, count}, values);
  });
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
  return api([&] {
    machine().modules.unload(libraries()[library]);
    libraries().remove(library);
  });
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  return api([&] {
    require(name != nullptr);
    Module& module = libraries()[library];
    const ptx::Symbol* symbol = module.program()->find(name);
    require(symbol != nullptr && symbol->function != nullptr && symbol->function->is_kernel, Status::not_found);
    hand_out(kernel, expose(module, name));
  });
}

cudaError_t cudaLibraryGetKernelCount(unsigned* count, cudaLibrary_t library) {
  return api([&] { required(count) = kernels_of(libraries()[library]).size(); });
}

cudaError_t cudaLibraryEnumerateKernels(cudaKernel_t* kernels, unsigned count, cudaLibrary_t library) {
  return api([&] {
    Module& module = libraries()[library];
    const std::vector<std::string_view> names = kernels_of(module);
    for (size_t i = 0; i < count && i < names.size(); ++i) hand_out(kernels + i, expose(module, names[i]));
  });
}

cudaError_t cudaLibraryGetGlobal(void** address, size_t* size, cudaLibrary_t library, const char* name) {
  return api([&] { locate(address, size, library, name, false); });
}

cudaError_t cudaLibraryGetManaged(void** address, size_t* size, cudaLibrary_t library, const char* name) {
  return api([&] { locate(address, size, library, name, true); });
}

cudaError_t cudaKernelSetAttributeForDevice(cudaKernel_t kernel, cudaFuncAttribute attribute, int value, int) {
  return cudaFuncSetAttribute(kernel, attribute, value);
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                             unsigned long long flags, cudaDriverEntryPointQueryResult* outcome) {
  if (flags == cudaEnableDefault && null_stream_is_per_thread) flags = cudaEnablePerThreadDefaultStream;
  return static_cast<cudaError_t>(cuGetProcAddress(name, function, static_cast<int>(version), flags,
                                                   reinterpret_cast<CUdriverProcAddressQueryResult*>(outcome)));
}

cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* outcome) {
  return cudaGetDriverEntryPointByVersion(name, function, CUDA_VERSION, flags, outcome);
}

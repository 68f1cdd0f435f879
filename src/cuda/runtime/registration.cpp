// Symbols. Also the calls by which code from nvcc and clang announces its kernels and variables.
#include <dlfcn.h>
#include <fatbinary_section.h>

#include "cuda/runtime/api.h"
#include "device/findings.h"

using namespace heddle::runtime;

namespace {

struct Variable {
  Module* module;
  const char* name;
};

struct Registry {
  std::unordered_map<const void*, Variable> variables;  // by the address that the host knows
  std::unordered_multimap<const Module*, void**> unset_managed;
};

Registry& registry() {
  static auto& instance = *new Registry;
  return instance;
}

Module& module_of(void** handle) { return *reinterpret_cast<Module*>(handle); }

/// After a device link the wrapper's own image is machine code, and the PTX is in those that were linked.
std::vector<const void*> images_in(const __fatBinC_Wrapper_t& wrapper) {
  if (wrapper.magic != FATBINC_MAGIC) throw heddle::Unsupported("a fat binary of unknown format");
  if (wrapper.version != FATBINC_LINK_VERSION) return {wrapper.data};
  std::vector<const void*> images;
  for (auto* const* image = static_cast<void* const*>(wrapper.filename_or_fatbins); *image != nullptr; ++image) {
    images.push_back(*image);
  }
  return images;
}

}  // namespace

Buffer& heddle::runtime::symbol_of(const void* shadow) {
  const auto found = registry().variables.find(shadow);
  if (found != registry().variables.end()) {
    return found->second.module->variable(found->second.name, current_device().ordinal);
  }
  // The host knows a managed variable by its real address.
  Buffer* managed = machine().memory.find(as_address(shadow));
  require(managed != nullptr && managed->internal && managed->host_can_touch(), Status::invalid_symbol);
  return *managed;
}

void* heddle::runtime::symbol_bytes(const void* shadow, size_t offset, size_t count) {
  const Buffer& variable = symbol_of(shadow);
  if (!variable.contains(variable.address + offset, count)) {
    report_memory_error(machine(), "copy-out-of-bounds", host_site(Role::copy), variable.address + offset, count);
    throw already_reported(Status::invalid_value);
  }
  return as_pointer(variable.address + offset);
}

void** __cudaRegisterFatBinary(void* wrapper) {
  Dl_info binary{};
  dladdr(wrapper, &binary);
  return with_machine([&] {
    const auto& images = *static_cast<const __fatBinC_Wrapper_t*>(wrapper);
    Module& module =
        machine().modules.add(images_in(images), binary.dli_fname != nullptr ? binary.dli_fname : "the program");
    module.is_relocatable = images.version == FATBINC_LINK_VERSION;
    module.machine_code.set_image(images.data, /*copies=*/false);
    return reinterpret_cast<void**>(&module);
  });
}

void __cudaRegisterFatBinaryEnd(void** /*module*/) {}

void __cudaUnregisterFatBinary(void** module) {
  with_machine([&] {
    machine().modules.unload(module_of(module));
    std::erase_if(registry().variables, [&](const auto& entry) { return entry.second.module == &module_of(module); });
    registry().unset_managed.erase(&module_of(module));
  });
}

void __cudaRegisterFunction(void** module, const char* stub, char*, const char* name, int, uint3*, uint3*, dim3*, dim3*,
                            int*) {
  with_machine([&] { machine().modules.expose(stub, module_of(module).function(name)); });
}

void __cudaRegisterVar(void** module, char* shadow, char*, const char* name, int, size_t, int, int) {
  with_machine([&] { registry().variables.emplace(shadow, Variable{&module_of(module), name}); });
}

void __cudaRegisterManagedVar(void** module, void** pointer, char*, const char* name, int, size_t, int, int) {
  with_machine([&] {
    registry().variables.emplace(pointer, Variable{&module_of(module), name});
    registry().unset_managed.emplace(&module_of(module), pointer);
  });
}

/// Host code calls this before it first touches a managed variable.
char __cudaInitModule(void** module) {
  return static_cast<char>(cudaSuccess == api([&] {
                             while (const auto unset = registry().unset_managed.extract(&module_of(module))) {
                               *unset.mapped() = as_pointer(symbol_of(unset.mapped()).address);
                             }
                           }));
}

cudaError_t cudaGetSymbolAddress(void** address, const void* symbol) {
  return api([&] { required(address) = as_pointer(symbol_of(symbol).address); });
}

cudaError_t cudaGetSymbolSize(size_t* size, const void* symbol) {
  return api([&] { required(size) = symbol_of(symbol).size; });
}

#include "device/launches/module.h"

#include <fmt/format.h>

#include <cstring>

#include "decode/decode.h"
#include "device/machine.h"
#include "ptx/image.h"
#include "support/demangle.h"
#include "support/error.h"

namespace heddle::device {
namespace {

constexpr unsigned kOldestCapability = 70, kCapabilityOfH100 = 90;

/// If so, a binary with PTX for several architectures gives that for the device's.
bool ignores_targets = false;

Error no_ptx(const std::string& what) {
  return Error(
      fmt::format("{} has machine code but no PTX, and heddle runs PTX; rebuild it with `heddle build -- COMMAND`, "
                  "or give nvcc -arch=sm_90 (clang: --cuda-include-ptx=all)",
                  what));
}

/// NVIDIA's library for launching from the device, which talks to the driver. heddle supplies its functions instead.
bool is_device_runtime(std::string_view text) { return text.find("cnpGetParameterBufferV2") != std::string_view::npos; }

const ptx::Module& owner_of(const ptx::Program& program, const ptx::Variable& variable) {
  return **std::ranges::find_if(program.modules(), [&](const auto& module) {
    return as_address(&variable) - as_address(module->variables.data()) < std::span(module->variables).size_bytes();
  });
}

Allocation::Kind kind_of(const ptx::Variable& variable) {
  if (variable.managed) return Allocation::Kind::managed;
  return variable.space == ptx::Space::constant ? Allocation::Kind::constant : Allocation::Kind::variable;
}

}  // namespace

const ptx::Symbol& Function::symbol() const {
  const ptx::Symbol* symbol = module->program()->find(name);
  if (symbol == nullptr || symbol->function == nullptr) throw no_ptx("kernel " + demangle(name));
  return *symbol;
}

const std::shared_ptr<const Kernel>& Function::kernel(unsigned device) {
  if (decoded.size() <= device) decoded.resize(device + 1);
  if (!decoded[device]) {
    const auto address_of = [&](const ptx::Variable& variable) { return module->variable(variable, device).address; };
    decoded[device] =
        decode_kernel(module->program(), symbol(), address_of,
                      machine().settings.branch_order.value_or(BranchOrder::then_first), machine().checking());
  }
  return decoded[device];
}

Machine& Function::machine() const { return module->machine(); }

Module::Module(Machine& machine, std::vector<const void*> images, std::string origin)
    : machine_code(machine), machine_(machine), images_(std::move(images)), origin_(std::move(origin)) {}

void Module::load() {
  std::vector<std::shared_ptr<const ptx::Module>> modules;
  const std::optional<unsigned> wanted = ignores_targets ? machine_.modules.capability() : chosen_capability(machine_);
  for (const void* image : std::exchange(images_, {})) {
    for (std::string& text : ptx::extract_ptx(ptx::image_at(image), wanted)) {
      if (!is_device_runtime(text)) modules.push_back(ptx::parse_module(std::move(text), origin_));
    }
  }
  if (!modules.empty()) program_ = std::make_shared<const ptx::Program>(std::move(modules), is_relocatable);
}

bool Module::has_ptx() {
  if (!images_.empty()) load();
  return program_ != nullptr;
}

const std::shared_ptr<const ptx::Program>& Module::program() {
  if (!has_ptx()) throw no_ptx(origin_);
  return program_;
}

Function& Module::function(const std::string& name) {
  return functions_.try_emplace(name, Function{.module = this, .name = name}).first->second;
}

Function* Module::kernel_at(uint64_t address) {
  for (const auto& module : program()->modules()) {
    for (const ptx::Function& candidate : module->functions) {
      if (candidate.is_kernel && function_address(candidate) == address) return &function(std::string(candidate.name));
    }
  }
  return nullptr;
}

Buffer& Module::variable(std::string_view name, unsigned device) {
  const ptx::Symbol* symbol = program()->find(name);
  require(symbol != nullptr && symbol->variable != nullptr, Status::invalid_symbol);
  return variable(*symbol->variable, device);
}

Buffer& Module::variable(const ptx::Variable& definition, unsigned device) {
  const std::pair key{&definition, definition.managed ? kMaxDevices : device};
  if (const auto known = variables_.find(key); known != variables_.end()) return *known->second;
  Buffer& buffer = machine_.memory.allocate({.size = std::max<uint64_t>(definition.size, 1),
                                             .kind = kind_of(definition),
                                             .device = device,
                                             .internal = true,
                                             .name = demangle(std::string(definition.name))});
  // Entered first, because initialisers may refer to each other in a cycle.
  variables_[key] = &buffer;
  std::ranges::copy(definition.initial, buffer.bytes);
  relocate(buffer, definition, device);
  return buffer;
}

void Module::relocate(Buffer& buffer, const ptx::Variable& definition, unsigned device) {
  for (const ptx::Relocation& relocation : definition.relocations) {
    const ptx::Symbol* target = program_->resolve(owner_of(*program_, definition), relocation.symbol);
    // Virtual tables name __cxa_pure_virtual and the like, which nothing defines. Their slots stay null.
    if (target == nullptr) continue;
    const uint64_t base =
        target->function != nullptr ? function_address(*target->function) : variable(*target->variable, device).address;
    const uint64_t value = (base + relocation.addend) >> (8 * relocation.first_byte);
    std::memcpy(buffer.bytes + relocation.offset, &value, relocation.size);
  }
}

void Module::reset(unsigned device) {
  for (auto& [name, function] : functions_) {
    if (device < function.decoded.size()) function.decoded[device].reset();
  }
  std::erase_if(variables_, [&](const auto& entry) {
    if (entry.first.second != device) return false;
    machine_.memory.release(*entry.second, HostStack::here());
    return true;
  });
}

Module& Modules::add(std::vector<const void*> images, std::string origin) {
  all_.push_back(std::make_unique<Module>(machine_, std::move(images), std::move(origin)));
  return *loaded_.emplace_back(all_.back().get());
}

void Modules::unload(Module& module) {
  std::erase(loaded_, &module);
  const auto exposed = handles_.extract(&module);
  if (exposed.empty()) return;
  for (const void* handle : exposed.mapped()) functions_.erase(handle);
}

void Modules::expose(const void* handle, Function& function) {
  function.handle = handle;
  for (const void* name : {handle, static_cast<const void*>(&function)}) {
    if (functions_.emplace(name, &function).second) handles_[function.module].push_back(name);
  }
}

Function& Modules::function(const void* handle) const {
  const auto found = functions_.find(handle);
  require(found != functions_.end(), handle == nullptr ? Status::invalid_function : Status::invalid_handle);
  return *found->second;
}

void Modules::ignore_targets() {
  ignores_targets = true;
  capability_ = chosen_capability(machine_).value_or(kCapabilityOfH100);
}

unsigned Modules::capability() {
  if (!capability_) capability_ = chosen_capability(machine_);
  if (!capability_) {
    const auto first = std::ranges::find_if(loaded_, &Module::has_ptx);
    capability_ = first == loaded_.end() ? kCapabilityOfH100
                                         : std::max((*first)->program()->modules()[0]->target, kOldestCapability);
  }
  return *capability_;
}

void Modules::reset(unsigned device) {
  for (const auto& module : all_) module->reset(device);
}

}  // namespace heddle::device

#include "device/launches/machine_code.h"

#include <fmt/format.h>

#include <ranges>

#include "device/launches/ptxas.h"
#include "device/machine.h"
#include "ptx/cubin.h"

namespace heddle::device {
namespace {

constexpr unsigned kOldestForPtxas = 75;

}  // namespace

void MachineCode::set_image(const void* image, bool copies) {
  image_ = image;
  if (!copies) return;
  const std::span<const std::byte> bytes = ptx::image_at(image);
  if (!ptx::is_text(bytes)) copy_.assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  image_ = copy_.empty() ? nullptr : copy_.data();
}

MachineCode::ForGpu& MachineCode::for_gpu(unsigned capability) {
  const auto [entry, added] = by_capability_.try_emplace(capability);
  ForGpu& code = entry->second;
  if (!added || image_ == nullptr) return code;
  code.loadable = ptx::loadable_in(ptx::image_at(image_), capability);
  const std::string cubin = std::exchange(code.loadable.cubin, {});
  if (!cubin.empty()) code.in_cubin = ptx::read_resources(std::as_bytes(std::span(cubin)));
  return code;
}

bool MachineCode::runs_on(const Kernel& kernel, unsigned capability) {
  if (image_ != nullptr) return for_gpu(capability).loadable.runs;
  return kernel.module->arch_specific ? kernel.module->target == capability : kernel.module->target <= capability;
}

const ptx::ResourceTable& MachineCode::from_ptxas(const Kernel& kernel, unsigned capability) {
  ForGpu& code = for_gpu(capability);
  const auto [entry, added] = code.from_ptxas.try_emplace(kernel.function);
  if (!added) return entry->second;
  std::vector<std::string> options;
  for (const auto word : std::views::split(code.loadable.ptxas_options, ' ')) {
    if (!word.empty()) options.emplace_back(word.begin(), word.end());
  }
  const ptx::Module& module = *kernel.module;
  options.push_back(module.arch_specific     ? fmt::format("-arch=sm_{}a", module.target)
                    : module.family_specific ? fmt::format("-arch=sm_{}f", module.target)
                                             : fmt::format("-arch=sm_{}", std::max(capability, kOldestForPtxas)));
  options.push_back(kernel.program->is_relocatable() ? "-c" : fmt::format("-e={}", kernel.function->name));
  if (module.debug) options.emplace_back("-g");
  if (most_registers_) options.push_back(fmt::format("-maxrregcount={}", *most_registers_));
  return entry->second = ask_ptxas(machine_.settings, module.text, std::move(options));
}

const ptx::Resources* MachineCode::resources(const Kernel& kernel, unsigned capability) {
  const ptx::ResourceTable& in_cubin = for_gpu(capability).in_cubin;
  const ptx::ResourceTable& table =
      in_cubin.contains(kernel.function->name) ? in_cubin : from_ptxas(kernel, capability);
  const auto found = table.find(kernel.function->name);
  return found == table.end() ? nullptr : &found->second;
}

const ptx::ResourceTable& MachineCode::frames(const Kernel& kernel, unsigned capability) {
  // Otherwise ptxas makes each function part of its kernels, and the cubin has only their frames.
  const bool keeps_functions = kernel.module->debug || kernel.program->is_relocatable();
  const ptx::ResourceTable& in_cubin = for_gpu(capability).in_cubin;
  return keeps_functions && in_cubin.contains(kernel.function->name) ? in_cubin : from_ptxas(kernel, capability);
}

}  // namespace heddle::device

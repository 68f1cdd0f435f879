// The arithmetic of registers is that of the toolkit's cuda_occupancy.h.
#include "device/launches/resources.h"

#include <fmt/format.h>

#include "device/launches/launch.h"
#include "device/machine.h"
#include "engine/local_memory.h"

namespace heddle::device {
namespace {

constexpr uint32_t kRegisterGranule = 8, kMostRegistersPerThread = 256;
/// A multiprocessor has four schedulers, each with its own share of the registers.
constexpr uint32_t kSchedulers = 4;
/// This many never limit a launch.
constexpr uint32_t kGuessedRegisters = 32;
/// For a guess: what machine code may need beyond the values that PTX keeps alive.
constexpr uint32_t kSpareRegisters = 16;
constexpr uint32_t kLeastDynamicStack = 8192;
/// How many times larger than a GPU's heddle's frames may be before it runs out of room.
constexpr uint32_t kMostFrameRatio = 16;

unsigned capability_of(const Function& function) {
  const unsigned own = function.machine().modules.capability();
  return function.machine().settings.gpu ? own : std::max(own, function.symbol().module->target);
}

const ptx::Resources* known_resources(Function& function, unsigned device) {
  return function.module->machine_code.resources(*function.kernel(device), capability_of(function));
}

void report_unknown(Machine& machine, const Kernel& kernel, std::string_view what) {
  if (!machine.checking()) return;
  machine.journal.incomplete(fmt::format(
      "{} of {} went unchecked, because {}", what, kernel.name,
      machine.settings.ptxas.empty() ? "ptxas was not found; put the CUDA toolkit's nvcc on PATH, or name it in CUDACXX"
                                     : "ptxas rejects its PTX; use a toolkit as new as the one that compiled it"));
}

uint32_t warps_per_multiprocessor(uint32_t registers) {
  const uint64_t per_warp = round_up(std::max(registers, 1U), kRegisterGranule) * kWarpSize;
  return kRegistersPerMultiprocessor / kSchedulers / per_warp * kSchedulers;
}

uint64_t warps_of(uint64_t threads) { return round_up(threads, kWarpSize) / kWarpSize; }

void grant_stack(Function& function, Launch& launch) {
  const Kernel& kernel = *launch.kernel;
  const ptx::ResourceTable& frames = function.module->machine_code.frames(kernel, capability_of(function));
  if (frames.empty()) report_unknown(function.machine(), kernel, "the stack");
  const auto frame_of = [&](const ptx::Function* callee) {
    const auto found = frames.find(callee->name);
    return found == frames.end() ? 0 : found->second.frame_bytes;
  };
  // The driver raises the limit to what the kernel is known to need, which leaves nothing for recursion.
  uint64_t limit = function.machine().devices[launch.device].limit(Limit::stack_bytes);
  if (const auto own = frames.find(kernel.function->name); own != frames.end())
    limit = std::max<uint64_t>({limit, own->second.frame_bytes, own->second.stack_bytes});
  auto budget = std::make_shared<StackBudget>(std::min<uint64_t>(limit, kMostLocalBytes));
  for (const Source& source : kernel.sources) {
    if (!budget->frames.contains(source.function)) budget->frames[source.function] = frame_of(source.function);
  }
  uint32_t ratio = frames.empty() ? kMostFrameRatio : 1;
  for (const Instruction& instruction : kernel.code) {
    if (instruction.op != Op::call) continue;
    for (const CallSite::Callee& callee : instruction.detail_as<CallSite>().callees) {
      if (const uint32_t own = budget->frames[callee.function]; own != 0)
        ratio = std::max(ratio, (callee.frame_bytes + own - 1) / own);
    }
  }
  launch.stack_bytes += std::max(kLeastDynamicStack, budget->limit * std::min(ratio, kMostFrameRatio));
  if (!frames.empty()) launch.stack_budget = std::move(budget);
}

}  // namespace

const Gpu& gpu_of(const Function& function) {
  return function.machine().settings.gpu ? gpu(function.machine()) : gpu_for(capability_of(function));
}

bool has_code_for_gpu(Function& function, unsigned device) {
  return !function.machine().settings.gpu ||
         function.module->machine_code.runs_on(*function.kernel(device), capability_of(function));
}

ptx::Resources resources_of(Function& function, unsigned device) {
  if (const ptx::Resources* known = known_resources(function, device)) return *known;
  const Kernel& kernel = *function.kernel(device);
  return {std::min(kGuessedRegisters, kernel.function->max_registers.value_or(kGuessedRegisters)), kernel.local_bytes};
}

uint32_t max_threads_per_block(Function& function, unsigned device) {
  const ptx::Function& source = *function.symbol().function;
  const auto bound = source.required_threads ? source.required_threads : source.max_threads;
  return std::min<uint64_t>({bound ? bound->count() : kMaxThreadsPerBlock, kMaxThreadsPerBlock,
                             uint64_t{warps_per_multiprocessor(resources_of(function, device).registers)} * kWarpSize});
}

uint32_t most_blocks_per_multiprocessor(Function& function, unsigned device, uint64_t threads,
                                        uint64_t dynamic_shared) {
  if (threads == 0 || threads > kMaxThreadsPerBlock || dynamic_shared > max_dynamic_shared_bytes(function, device)) {
    return 0;
  }
  const Gpu& card = gpu_of(function);
  const uint64_t shared = function.kernel(device)->static_shared_bytes + dynamic_shared + card.reserved_shared_bytes();
  return std::min({uint64_t{card.blocks}, card.threads / round_up(threads, kWarpSize),
                   card.shared_bytes() / round_up(std::max<uint64_t>(shared, 1), card.shared_granule())});
}

uint32_t blocks_per_multiprocessor(Function& function, unsigned device, uint64_t threads, uint64_t dynamic_shared) {
  const uint32_t most = most_blocks_per_multiprocessor(function, device, threads, dynamic_shared);
  if (most == 0) return 0;
  return std::min<uint64_t>(most,
                            warps_per_multiprocessor(resources_of(function, device).registers) / warps_of(threads));
}

bool has_registers_for(Function& function, unsigned device, uint64_t threads) {
  const Kernel& kernel = *function.kernel(device);
  const ptx::Function& source = *kernel.function;
  const auto fit = [&](uint32_t registers) { return warps_of(threads) <= warps_per_multiprocessor(registers); };
  // ptxas keeps to a kernel's bounds.
  if (source.max_registers ? fit(*source.max_registers)
                           : source.max_threads || source.required_threads || fit(kMostRegistersPerThread)) {
    return true;
  }
  if (const ptx::Resources* known = known_resources(function, device)) return fit(known->registers);
  if (!fit(kernel.register_slots + kSpareRegisters))
    report_unknown(function.machine(), kernel, "the number of registers");
  return true;
}

void read_cubin(Function& function, unsigned device) {
  function.module->machine_code.runs_on(*function.kernel(device), capability_of(function));
}

KernelResources describe_resources(Function& function, const Launch& launch) {
  const Kernel& kernel = *launch.kernel;
  const Gpu& card = gpu_of(function);
  const auto threads = static_cast<uint32_t>(launch.block.count());
  KernelResources result{.gpu = std::string(card.name),
                         .threads = threads,
                         .shared_bytes = kernel.static_shared_bytes + launch.dynamic_shared_bytes};
  if (const ptx::Resources* known = known_resources(function, launch.device)) {
    result.knows_registers = true;
    result.registers = known->registers;
    result.stack_bytes = known->frame_bytes;
    // Without a frame there is nowhere to spill to, and ptxas need not run.
    result.knows_spills = known->frame_bytes == 0;
  }
  if (!result.knows_spills) {
    for (const auto& [name, part] : function.module->machine_code.from_ptxas(kernel, capability_of(function))) {
      if (name != kernel.function->name) continue;
      result.knows_spills = true;
      result.spill_store_bytes = part.spill_store_bytes;
      result.spill_load_bytes = part.spill_load_bytes;
    }
  }
  const uint32_t most = most_blocks_per_multiprocessor(function, launch.device, threads, launch.dynamic_shared_bytes);
  result.blocks = blocks_per_multiprocessor(function, launch.device, threads, launch.dynamic_shared_bytes);
  result.warps = result.blocks * warps_of(threads);
  result.most_warps = card.threads / kWarpSize;
  result.limit = result.warps + warps_of(threads) > result.most_warps ? "threads"
                 : result.blocks == card.blocks                       ? "blocks"
                 : result.blocks < most                               ? "registers"
                                                                      : "shared memory";
  return result;
}

void grant_resources(Function& function, Launch& launch) {
  const Kernel& kernel = *launch.kernel;
  launch.stack_bytes = kernel.call_bytes;
  if (kernel.has_dynamic_stack) grant_stack(function, launch);
  launch.stack_bytes = std::min(launch.stack_bytes, kMostLocalBytes - kernel.local_bytes - kWarpSize);
  // A pool of registers is no part of the states that `explore` compares.
  if (!kernel.sets_register_counts || function.machine().settings.mode == Mode::explore) return;
  const ptx::Resources* known = known_resources(function, launch.device);
  if (known == nullptr) report_unknown(function.machine(), kernel, "`setmaxnreg`");
  if (known != nullptr && known->sets_register_counts)
    launch.registers_per_thread = round_up(known->registers, kRegisterGranule);
}

}  // namespace heddle::device

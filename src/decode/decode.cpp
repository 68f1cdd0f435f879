#include "decode/decode.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "decode/layout.h"
#include "decode/lowering.h"
#include "decode/passes.h"
#include "engine/async.h"
#include "support/demangle.h"
#include "support/error.h"

namespace heddle {
namespace {

constexpr uint64_t kMostParameterBytes = 32764;  // CUDA's limit

void place_parameters(Kernel& kernel) {
  for (const ptx::Variable& parameter : kernel.function->parameters) {
    const uint64_t offset = align_up(kernel.parameter_bytes, parameter.align);
    if (offset + parameter.size > kMostParameterBytes)
      throw Error("the parameters of " + kernel.name + " exceed 32,764 bytes");
    kernel.parameters.push_back({static_cast<uint32_t>(offset), static_cast<uint32_t>(parameter.size)});
    kernel.parameter_bytes = offset + parameter.size;
  }
}

void link_calls(Draft& draft) {
  std::unordered_map<uint64_t, const Routine*> by_address;
  for (const Routine& routine : draft.routines) by_address[function_address(*routine.symbol.function)] = &routine;
  for (CallSite* call : draft.calls) {
    for (CallSite::Callee& callee : call->callees) {
      const Routine& routine = *by_address.at(callee.address);
      callee = {callee.address, routine.entry, routine.frame, routine.frame_bytes};
    }
  }
  draft.kernel.calls = !draft.calls.empty();
}

void number_sites(Kernel& kernel) {
  for (Instruction& instruction : kernel.code) {
    const Op op = instruction.op;
    // A texture or surface instruction keeps its object in a second site.
    const unsigned count = instruction.pipelines ? Transfer::kOperands : op == Op::other ? 2 : 1;
    if (op == Op::load || op == Op::store || op == Op::atomic || op == Op::collective || op == Op::other)
      instruction.site = std::exchange(kernel.sites, kernel.sites + count);
  }
}

}  // namespace

std::shared_ptr<const Kernel> decode_kernel(std::shared_ptr<const ptx::Program> program, const ptx::Symbol& symbol,
                                            const VariableAddress& address_of, BranchOrder branch_order) {
  static std::atomic<uint64_t> decoded = 0;
  auto kernel = std::make_shared<Kernel>();
  kernel->program = std::move(program);
  kernel->function = symbol.function;
  kernel->module = symbol.module;
  kernel->name = demangle(std::string(symbol.function->name));
  kernel->serial = ++decoded;
  place_parameters(*kernel);

  Draft draft(*kernel, address_of);
  const Routine& main = draft.routine_for(symbol);
  // Lowering one routine may add more.
  for (size_t lowered = 0; lowered < draft.routines.size();) lower_routine(draft, draft.routines[lowered++]);
  draft.finish_shared_memory();
  // Callees come first, so that lanes inside a call catch up before their callers go on.
  std::for_each(draft.routines.rbegin(), draft.routines.rend(),
                [&](Routine& routine) { lay_out(*kernel, routine, branch_order); });
  kernel->entry = main.entry;
  kernel->local_bytes = main.frame_bytes;
  link_calls(draft);

  find_rejoin_points(*kernel);
  find_live_registers(draft);
  classify_synchronization(draft);
  if (kernel->is_pipelined) follow_wgmma_registers(draft);
  assign_slots(draft);
  number_sites(*kernel);
  return kernel;
}

}  // namespace heddle

#include "engine/vendor_idioms.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "engine/special_registers.h"

namespace heddle {
namespace {

using Written = ptx::Instruction;
using OperandKind = ptx::Operand::Kind;

const Written& written(const Kernel& kernel, uint32_t pc) {
  return *kernel.sources[kernel.code[pc].source].instruction;
}

/// The text of the same PTX function, from the instruction away.
auto written_before(const Kernel& kernel, uint32_t pc) {
  const Source& source = kernel.sources[kernel.code[pc].source];
  return std::span(source.body->instructions.data(), source.instruction) | std::views::reverse;
}

std::span<const Written> written_after(const Kernel& kernel, uint32_t pc) {
  const Source& source = kernel.sources[kernel.code[pc].source];
  return {source.instruction + 1, source.body->instructions.data() + source.body->instructions.size()};
}

bool has(const Written& instruction, std::string_view modifier) {
  return std::ranges::find(instruction.modifiers, modifier) != instruction.modifiers.end();
}

bool is_barrier(const Written& instruction) { return instruction.opcode == "bar" || instruction.opcode == "barrier"; }

template <class Wanted>
bool loop_has(const Kernel& kernel, uint32_t pc, Wanted wanted) {
  return std::ranges::any_of(loop_around(kernel, pc), [&](const Instruction& instruction) {
    // A debug build may leave the idiom behind a call.
    return wanted(written(kernel, instruction.pc)) || (kernel.module->debug && instruction.op == Op::call);
  });
}

}  // namespace

std::span<const Instruction> loop_around(const Kernel& kernel, uint32_t pc) {
  const uint32_t index = kernel.blocks[kernel.block_of[pc]].loop;
  if (index == kNone) return {};
  const Loop& loop = kernel.loops[index];
  return {kernel.code.data() + kernel.blocks[loop.first].first, kernel.code.data() + kernel.blocks[loop.end - 1].end};
}

bool is_loop_with_vote(const Kernel& kernel, uint32_t pc) {
  return loop_has(kernel, pc, [](const Written& it) { return it.opcode == "vote"; });
}

bool is_loop_with_barrier_vote(const Kernel& kernel, uint32_t pc) {
  return loop_has(kernel, pc, [](const Written& it) { return is_barrier(it) && has(it, "red"); });
}

bool has_rounded_address(const Kernel& kernel, uint32_t pc) {
  const Written& access = written(kernel, pc);
  const bool names_order =
      has(access, "relaxed") || has(access, "acquire") || has(access, "release") || has(access, "acq_rel");
  if (!names_order || (access.opcode != "ld" && !has(access, "cas"))) return false;
  const ptx::Operand& address = access.operands[1];
  if (address.offset != 0 || address.items.empty() || address.items[0].kind != OperandKind::reg) return false;
  for (const Written& it : written_before(kernel, pc)) {
    if (it.operands.empty() || it.operands[0].kind != OperandKind::reg) continue;
    if (it.operands[0].index != address.items[0].index) continue;
    return it.opcode == "and" && it.operands[2].kind == OperandKind::integer &&
           it.operands[2].bits == -uint64_t{kernel.code[pc].memory.size()};
  }
  return false;
}

bool follows_election(const Kernel& kernel, uint32_t pc) {
  bool counted = false;
  for (const Written& it : written_before(kernel, pc)) {
    if (is_barrier(it)) return false;
    if (it.opcode == "match") return counted;
    counted |= it.opcode == "atom";
  }
  return false;
}

bool precedes_bare_expect_tx(const Kernel& kernel, uint32_t pc) {
  const std::span<const Written> rest = written_after(kernel, pc);
  const auto next = std::ranges::find(rest, "mbarrier", &Written::opcode);
  return has(written(kernel, pc), "bulk") && !has(written(kernel, pc), "tensor") && next != rest.end() &&
         has(*next, "expect_tx") && !has(*next, "arrive");
}

bool guards_shuffle(const Kernel& kernel, uint32_t pc) {
  bool matched = false;
  for (const Written& it : written_after(kernel, pc)) {
    if (it.opcode == "shfl") return matched && kernel.module->function_index.contains("__assertfail");
    if (it.opcode == "match" && has(it, "all") && !std::exchange(matched, true)) continue;
    if (it.opcode == "match" || it.opcode == "vote" || is_barrier(it)) return false;
  }
  return false;
}

bool publishes_map_by_multiprocessor(const Kernel& kernel, uint32_t pc) {
  return has(written(kernel, pc), "cp_fenceproxy") && reads_multiprocessor(kernel);
}

bool has_tritons_shared_memory(const Kernel& kernel, uint32_t /*pc*/) {
  return kernel.shared_variables.size() == 1 && kernel.shared_variables[0].name == kTritonsSharedMemory;
}

}  // namespace heddle

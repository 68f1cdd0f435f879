#include "decode/draft.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "support/demangle.h"
#include "support/error.h"

namespace heddle {
namespace {

constexpr uint32_t kDynamicSharedAlignment = 1024;  // swizzled tiles rely on it
constexpr uint64_t kMostStaticShared = 1 << 20;

/// `tile` for `kernel(int*)::tile`.
std::string plain_name(std::string_view symbol) {
  const std::string name = demangle(std::string(symbol));
  const size_t scope = name.rfind("::");
  return scope == std::string::npos || name.back() == '>' ? name : name.substr(scope + 2);
}

}  // namespace

Draft::Draft(Kernel& kernel, const VariableAddress& address_of)
    : kernel(kernel), address_of(address_of), operands_(keep_in<std::pmr::monotonic_buffer_resource>(kernel)) {}

Operand Draft::new_register(Width width) {
  registers.push_back(width);
  return {static_cast<uint32_t>(registers.size() - 1), Operand::Kind::reg, width, bits_of(width)};
}

void Draft::fill(const Operand& constant, uint64_t bits) {
  auto* bytes = reinterpret_cast<std::byte*>(kernel.constants.data()) + constant.offset;
  if (constant.width == Width::pred) bits = bits != 0 ? kAllLanes : 0;
  const size_t size = constant.width == Width::b64 ? 8 : 4;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) std::memcpy(bytes + (lane * size), &bits, size);
}

Operand Draft::add_constant(uint64_t bits, Width width, Operand::Kind kind) {
  const Operand constant{static_cast<uint32_t>(kernel.constants.size() * kSlotBytes), kind, width, bits_of(width)};
  kernel.constants.resize(kernel.constants.size() + (width == Width::b64 ? 2 : 1));
  fill(constant, bits);
  return constant;
}

Operand Draft::constant(uint64_t bits, Width width, Operand::Kind kind) {
  const auto [entry, added] =
      constants_.try_emplace({width == Width::b64 ? bits : static_cast<uint32_t>(bits), width, kind});
  if (added) entry->second = add_constant(bits, width, kind);
  return entry->second;
}

Operand* Draft::copy_operands(std::span<const Operand> results, std::span<const Operand> inputs) {
  auto* operands = std::pmr::polymorphic_allocator<Operand>(&operands_).allocate(results.size() + inputs.size() + 1);
  std::ranges::copy(inputs, std::ranges::copy(results, operands).out);
  return operands;
}

const ptx::Body& Draft::body_of(const ptx::Symbol& function) {
  const ptx::Body*& body = bodies_[function.function];
  if (body == nullptr) body = &keep_in<ptx::Body>(kernel, ptx::parse_body(*function.module, *function.function));
  return *body;
}

Routine& Draft::routine_for(const ptx::Symbol& function) {
  Routine*& routine = routine_of_[function.function];
  if (routine == nullptr) routine = &routines.emplace_back(function);
  return *routine;
}

const std::vector<ptx::Symbol>& Draft::indirect_targets() {
  if (indirect_targets_) return *indirect_targets_;
  std::vector<ptx::Symbol>& targets = indirect_targets_.emplace();
  std::set<const ptx::Function*> known;
  const auto note = [&](const ptx::Module& module, std::string_view name) {
    const ptx::Symbol* symbol = kernel.program->resolve(module, name);
    if (symbol != nullptr && symbol->function != nullptr && !symbol->function->is_kernel &&
        known.insert(symbol->function).second) {
      targets.push_back(*symbol);
    }
  };
  for (const auto& module : kernel.program->modules()) {
    for (const ptx::Variable& variable : module->variables) {
      for (const ptx::Relocation& relocation : variable.relocations) note(*module, relocation.symbol);
    }
    for (const ptx::Function& function : module->functions) {
      if (!function.defined) continue;
      for (const ptx::Instruction& instruction : ptx::parse_body(*module, function).instructions) {
        if (instruction.opcode == "mov" && !instruction.operands.empty() &&
            instruction.operands.back().kind == ptx::Operand::Kind::symbol) {
          note(*module, instruction.operands.back().name);
        }
      }
    }
  }
  return targets;
}

Operand Draft::shared_address(const ptx::Variable& variable, Width width) {
  if (variable.size == 0) {
    if (dynamic_name_.empty()) dynamic_name_ = plain_name(variable.name);
    const auto [entry, added] = dynamic_shared_.try_emplace(width);
    if (added) entry->second = add_constant(0, width, Operand::Kind::constant);
    return entry->second;
  }
  const auto [entry, added] = shared_offsets_.try_emplace(&variable);
  if (added) {
    if (shared_end_ + variable.size > kMostStaticShared)
      throw Error("the kernel declares more than 1 MiB of shared memory");
    const auto size = static_cast<uint32_t>(variable.size);
    entry->second = align_up(shared_end_, std::max(variable.align, kSlotBytes));
    kernel.shared_variables.push_back({plain_name(variable.name), entry->second, size});
    kernel.static_shared_bytes = align_up(kernel.static_shared_bytes, variable.align) + size;
    shared_end_ = entry->second + size + kSharedGap;
  }
  return constant(entry->second, width);
}

void Draft::finish_shared_memory() {
  kernel.dynamic_shared_offset = dynamic_shared_.empty() ? shared_end_ : align_up(shared_end_, kDynamicSharedAlignment);
  for (const auto& [width, constant] : dynamic_shared_) fill(constant, kernel.dynamic_shared_offset);
  if (!dynamic_shared_.empty())
    kernel.shared_variables.push_back({dynamic_name_, kernel.dynamic_shared_offset, 0, true});
}

}  // namespace heddle

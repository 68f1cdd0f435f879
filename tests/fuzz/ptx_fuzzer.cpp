// Any text either parses, with every index in range, or is refused with an Error.
#include <cstdint>
#include <cstdlib>

#include "ptx/module.h"
#include "ptx/program.h"
#include "support/error.h"

namespace heddle::ptx {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

void check(const Body& body, const Operand& operand) {
  require(operand.kind != Operand::Kind::reg || operand.index < body.registers.size());
  require(operand.kind != Operand::Kind::local || operand.index < body.variables.size());
  require(operand.kind != Operand::Kind::label || operand.index < body.labels.size());
  require(operand.kind != Operand::Kind::targets || operand.index < body.branch_targets.size());
  for (const Operand& item : operand.items) check(body, item);
}

void check(const Body& body) {
  for (const Instruction& instruction : body.instructions)
    for (const Operand& operand : instruction.operands) check(body, operand);
  for (const uint32_t label : body.labels) require(label <= body.instructions.size());
  for (size_t i = 0; i < body.locations.size(); ++i)
    require(body.locations[i].inlined_at == Location::none || body.locations[i].inlined_at < i);
}

void check(const Module& module) {
  for (const Variable& variable : module.variables) {
    require(variable.initial.size() <= variable.size);
    for (const Relocation& relocation : variable.relocations)
      require(relocation.offset + relocation.size <= variable.size);
  }
  for (const Function& function : module.functions)
    if (function.defined) check(parse_body(module, function));
}

}  // namespace
}  // namespace heddle::ptx

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  const heddle::ptx::Program program({heddle::ptx::parse_module({data, data + size}, "fuzz.ptx")});
  heddle::ptx::check(*program.modules().front());
  return 0;
} catch (const heddle::Error&) {
  return 0;
}

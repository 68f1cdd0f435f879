// Lowers `call`. A function that may be inlined is lowered again in the caller, so the analyses and the JIT see one
// body. A function that heddle provides, such as `vprintf`, is an external. The rest are routines, called at run time
// with a stack (engine/calls.h).
#include <fmt/core.h>

#include <algorithm>

#include "decode/lowering.h"
#include "engine/calls.h"
#include "isa/control/externals.h"
#include "isa/lanewise.h"
#include "support/demangle.h"
#include "support/error.h"

namespace heddle {
namespace {

using Written = ptx::Operand::Kind;

constexpr size_t kInliningBudget = 60'000;  // instructions in the whole kernel
constexpr unsigned kDeepestInlining = 48;

template <class Arguments>
bool fits(const std::vector<ptx::Variable>& declared, const Arguments& given) {
  // Scalars below 32 bits are passed widened.
  return std::ranges::equal(declared, given, [](const ptx::Variable& variable, const auto& argument) {
    return std::max<uint64_t>(variable.size, 4) == std::max<uint64_t>(argument.size, 4);
  });
}

}  // namespace

std::vector<Statement::Argument> Statement::arguments_in(const ptx::Operand& list, bool receives) {
  std::vector<Argument> arguments;
  for (const ptx::Operand& item : list.items) {
    if (item.kind == Written::local) {
      const ptx::Variable& variable = instance_.body.variables[item.index];
      if (instance_.homes[item.index].space != Space::local) throw Error("only call parameters can be passed");
      arguments.push_back({instance_.homes[item.index], static_cast<uint32_t>(variable.size), variable.align});
      continue;
    }
    const Type type = item.kind == Written::reg   ? declared_type(item)
                      : item.kind == Written::f64 ? Type::f64
                                                  : Type::b32;
    if (type == Type::pred) throw Unsupported("passing a predicate to a function");
    const Operand value = receives ? result(item, type) : input(item, type);
    const uint32_t size = value.width == Width::b64 ? 8 : 4;
    arguments.push_back({{.promoted = value}, size, size});
  }
  return arguments;
}

Operand Statement::fetch(const Argument& argument) {
  if (argument.home.promoted) return argument.home.promoted;
  if (!std::has_single_bit(argument.size) || argument.size > 8) throw Error("a scalar argument is expected");
  const Operand value = temporary(argument.size == 8 ? Type::b64 : Type::b32);
  emit_load({.space = Space::local, .element_size = static_cast<uint8_t>(argument.size)},
            {instance_.routine.frame, argument.home.offset}, {&value, 1});
  return value;
}

void Statement::give(const Argument& argument, Operand value) {
  if (argument.home.promoted) {
    emit_resize(*this, argument.home.promoted, value, false);
    return;
  }
  if (!std::has_single_bit(argument.size) || argument.size > 8) throw Error("a scalar argument is expected");
  emit_store({.space = Space::local, .element_size = static_cast<uint8_t>(argument.size)},
             {instance_.routine.frame, argument.home.offset}, {&value, 1});
}

void Statement::copy(const Argument& to, const Argument& from) {
  if (to.home.promoted || from.home.promoted) {
    give(to, fetch(from));
    return;
  }
  const uint32_t size = std::min(to.size, from.size);
  const uint32_t piece = 1U << std::countr_zero(size | to.align | from.align | 8);
  for (uint32_t done = 0; done < size; done += piece) {
    give({{Space::local, to.home.offset + done}, piece}, fetch({{Space::local, from.home.offset + done}, piece}));
  }
}

bool Statement::may_inline(const ptx::Symbol& callee) const {
  unsigned depth = 0;
  for (const Instance* outer = &instance_; outer != nullptr; outer = outer->caller) {
    if (outer->symbol.function == callee.function || ++depth > kDeepestInlining) return false;
  }
  // What `alloca` gives lasts until the function returns.
  const std::vector<ptx::Instruction>& code = draft_.body_of(callee).instructions;
  return draft_.instructions < kInliningBudget && std::ranges::count(code, "alloca", &ptx::Instruction::opcode) == 0;
}

void Statement::call_inline(const ptx::Symbol& callee, std::span<const Argument> results,
                            std::span<const Argument> arguments) {
  const ptx::Body& body = draft_.body_of(callee);
  const std::vector<bool> in_memory = needing_memory(body);
  uint32_t end = instance_.frame_end;
  std::vector<Argument> own;
  std::vector<Home> homes;
  for (size_t index = 0; index < results.size() + arguments.size(); ++index) {
    const ptx::Variable& variable = body.variables[index];
    const bool is_result = index < results.size();
    const Argument& given = is_result ? results[index] : arguments[index - results.size()];
    Argument& formal = own.emplace_back(Home{}, static_cast<uint32_t>(variable.size), variable.align);
    if (in_memory[index] && !given.home.promoted) {
      formal = given;
    } else if (in_memory[index]) {
      formal.home.offset = align_up(end, variable.align);
      end = formal.home.offset + formal.size;
    } else {
      formal.home.promoted = draft_.new_register(variable.size == 8 ? Width::b64 : Width::b32);
    }
    homes.push_back(formal.home);
    if (!is_result && (formal.home.promoted || given.home.promoted)) copy(formal, given);
  }
  if (std::ranges::count(body.variables, Space::local, &ptx::Variable::space) != 0)
    emit(Op::assume, run_inlined_call, {}, {}).detail = callee.function;
  lower_function(draft_, instance_.routine, callee, std::move(homes), end, &instance_, source_);
  for (size_t index = 0; index < results.size(); ++index) {
    if (own[index].home.promoted || results[index].home.promoted) copy(results[index], own[index]);
  }
}

void Statement::call_external(std::string_view name, std::span<const Argument> results,
                              std::span<const Argument> arguments) {
  const External* external = find_external(name);
  if (external == nullptr) throw Unsupported(fmt::format("the device function `{}`", demangle(std::string(name))));
  if (arguments.size() != external->arguments) throw Error("the call has the wrong number of arguments");
  std::vector<Operand> inputs;
  for (const Argument& argument : arguments) {
    const uint32_t piece = argument.size > sizeof(uint64_t) ? sizeof(uint32_t) : argument.size;
    for (Argument part{argument.home, piece}; part.home.offset < argument.home.offset + argument.size;
         part.home.offset += piece) {
      inputs.push_back(fit(fetch(part), Type::u64));
    }
  }
  std::vector<Operand> values{temporary(Type::u64)};
  if (external->stores) values.push_back(temporary(Type::u64));
  emit(Op::other, external->run, values, inputs);
  if (external->stores) emit_store({.element_size = sizeof(uint64_t)}, {inputs[0], 0}, {values.data(), 1});
  if (!results.empty()) give(results[0], values.back());
}

void Statement::call_routine(Operand target, std::span<const ptx::Symbol> callees, std::span<const Argument> results,
                             std::span<const Argument> arguments) {
  // The largest alignment that a callee's variable may ask for.
  constexpr uint32_t kCalleeAlignment = 32;
  const auto start = static_cast<uint32_t>(align_up(instance_.frame_end + 1, kCalleeAlignment));
  uint32_t end = start;
  const auto place = [&](const Argument& given) {
    return Argument{
        {Space::local, std::exchange(end, align_up(end + given.size, kFrameAlignment))}, given.size, kFrameAlignment};
  };
  std::vector<Argument> returned;
  std::ranges::transform(results, std::back_inserter(returned), place);
  for (const Argument& argument : arguments) copy(place(argument), argument);
  instance_.routine.frame_bytes = std::max(instance_.routine.frame_bytes, end);

  auto& call = keep_in<CallSite>(draft_.kernel);
  for (const ptx::Symbol& callee : callees) {
    instance_.routine.callees.push_back(&draft_.routine_for(callee));
    call.callees.push_back({function_address(*callee.function)});
  }
  draft_.calls.push_back(&call);
  const std::array inputs = {target, emit_offset(*this, instance_.routine.frame, start)};
  emit(Op::call, run_call, {}, inputs).detail = &call;
  for (size_t index = 0; index < results.size(); ++index) copy(results[index], returned[index]);
}

void Statement::call_by_operand(const ptx::Operand& target, std::span<const Argument> results,
                                std::span<const Argument> arguments) {
  const auto accepts = [&](const ptx::Symbol& callee) {
    return fits(callee.function->results, results) && fits(callee.function->parameters, arguments);
  };
  if (target.kind != Written::symbol) {
    std::vector<ptx::Symbol> callees;
    std::ranges::copy_if(draft_.indirect_targets(), std::back_inserter(callees), accepts);
    call_routine(input(target, Type::u64), callees, results, arguments);
    return;
  }
  const ptx::Symbol* callee = draft_.kernel.program->resolve(*instance_.symbol.module, target.name);
  if (callee == nullptr || find_external(target.name) != nullptr) {
    call_external(target.name, results, arguments);
  } else if (callee->function == nullptr || callee->function->is_kernel || !accepts(*callee)) {
    throw Error("the call does not match the function's declaration");
  } else if (may_inline(*callee)) {
    call_inline(*callee, results, arguments);
  } else {
    call_routine(input(target, Type::u64), {callee, 1}, results, arguments);
  }
}

void Statement::lower_call() {
  Routine& routine = instance_.routine;
  const size_t after = routine.labels.size();
  routine.labels.emplace_back();
  if (guard_) {
    guard_negated_ = !guard_negated_;
    lower_branch(after);
    guard_ = {};
    guard_negated_ = false;
  }
  const size_t target = operand(0).kind == Written::list ? 1 : 0;
  const ptx::Operand none;
  try {
    const std::vector<Argument> results = arguments_in(target == 1 ? operand(0) : none, true);
    call_by_operand(operand(target), results,
                    arguments_in(target + 1 < ptx().operands.size() ? operand(target + 1) : none, false));
  } catch (const Unsupported& gap) {
    lower_unsupported(gap.what());
  }
  routine.labels[after] = routine.code.size();
}

}  // namespace heddle

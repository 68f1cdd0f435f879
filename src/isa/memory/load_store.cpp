#include "engine/load_store.h"

#include "isa/async/async.h"
#include "isa/families.h"
#include "isa/lanewise.h"
#include "isa/memory/modifiers.h"
#include "support/error.h"

namespace heddle {
namespace {

MemoryForm take_form(Decoding& decoding) {
  MemoryForm form;
  form.space = take_space(decoding);
  form.is_volatile = decoding.take("volatile");
  decoding.take("mmio");
  form.order = take_order(decoding).value_or(form.is_volatile ? Order::relaxed : Order::weak);
  form.scope = take_scope(decoding).value_or(Scope::sys);
  drop_cache_hints(decoding);
  return form;
}

/// No other thread can see local memory, so nothing there is strong.
Address take_address(Decoding& decoding, size_t index, MemoryForm& form) {
  const Address address = decoding.address(decoding.operand(index), form.space);
  if (form.space == Space::local) form.order = Order::weak;
  return address;
}

void ld(Decoding& decoding) {
  MemoryForm form = take_form(decoding);
  form.non_coherent = decoding.take("nc") || decoding.ptx().opcode == "ldu";
  const Type type = take_shape(decoding, form);
  const Address address = take_address(decoding, 1, form);
  const std::vector<Operand> values = decoding.results(decoding.operand(0), type);
  if (form.space != Space::param || address.base.is_register() || values.size() != form.elements) {
    decoding.emit_load(form, address, values);
    return;
  }
  form.offset = address.offset;
  decoding.emit(Op::parameter, run_parameter, values, {}).memory = form;
}

void st(Decoding& decoding) {
  if (decoding.take("async")) return async_store(decoding);
  MemoryForm form = take_form(decoding);
  const Type type = take_shape(decoding, form);
  const Address address = take_address(decoding, 0, form);
  decoding.emit_store(form, address, decoding.inputs(decoding.operand(1), type));
}

/// Prefetching and cache policies have no effect that a program can see.
void hint(Decoding& decoding) {
  while (decoding.take_prefixed("")) {
  }
}

void createpolicy(Decoding& decoding) {
  hint(decoding);
  emit_copy(decoding, decoding.result(0, Type::b64), decoding.constant(0, Type::b64));
}

}  // namespace

void add_loads_and_stores(InstructionSet& set) {
  set.insert({{"ld", ld}, {"ldu", ld}, {"st", st}, {"createpolicy", createpolicy}});
  set.insert({{"prefetch", hint}, {"prefetchu", hint}, {"applypriority", hint}, {"discard", hint}});
}

}  // namespace heddle

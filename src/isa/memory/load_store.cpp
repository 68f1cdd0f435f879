#include "engine/load_store.h"

#include "engine/access.h"
#include "engine/taint.h"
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
  if (decoding.take("bulk")) return bulk_store(decoding);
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

constexpr unsigned kDiscardedBytes = 128, kPieceBytes = 32;

Flow run_forget(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const PerLane<uint64_t> addresses = generic_addresses(warp, instruction.input(0), instruction.memory);
  for (const unsigned lane : EachLane{warp.block->worker->rules.tracks_definedness ? lanes : 0}) {
    Allocation* allocation = warp.block->launch->memory->find(addresses[lane]);
    if (allocation == nullptr || !allocation->contains(addresses[lane], kDiscardedBytes)) continue;
    const OriginId origin = origin_at(warp, instruction, lane, Undefined::unwritten_memory, allocation,
                                      addresses[lane] - allocation->address);
    for (unsigned done = 0; done < kDiscardedBytes; done += kPieceBytes)
      allocation->definedness.spoil(addresses[lane] - allocation->address + done, ~0U, origin);
  }
  return Flow::next;
}

/// It is a weak write of undefined bytes.
void discard(Decoding& decoding) {
  hint(decoding);
  Space space = Space::global;
  const Address line = decoding.address(decoding.operand(0), space);
  const std::vector<Operand> zeros(kPieceBytes / sizeof(uint64_t), decoding.constant(0, Type::b64));
  for (unsigned done = 0; done < kDiscardedBytes; done += kPieceBytes) {
    decoding.emit_store(
        {.offset = done, .space = space, .element_size = sizeof(uint64_t), .elements = kPieceBytes / sizeof(uint64_t)},
        line, zeros);
  }
  decoding.emit(Op::other, run_forget, {}, {&line.base, 1}).memory = {.offset = line.offset, .space = space};
}

void createpolicy(Decoding& decoding) {
  hint(decoding);
  emit_copy(decoding, decoding.result(0, Type::b64), decoding.constant(0, Type::b64));
}

}  // namespace

void add_loads_and_stores(InstructionSet& set) {
  set.insert({{"ld", ld}, {"ldu", ld}, {"st", st}, {"createpolicy", createpolicy}});
  set.insert({{"prefetch", hint}, {"prefetchu", hint}, {"applypriority", hint}, {"discard", discard}});
}

}  // namespace heddle

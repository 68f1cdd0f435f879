// Barriers and fences.
#include "engine/barriers.h"
#include "engine/load_store.h"
#include "isa/async/async.h"
#include "isa/families.h"
#include "isa/lanewise.h"
#include "isa/memory/modifiers.h"

namespace heddle {
namespace {

constexpr Collective kWarpSync = {.kind = Collective::Kind::sync};

BarrierForm::Kind take_barrier_kind(Decoding& decoding) {
  if (decoding.take("sync")) return BarrierForm::Kind::sync;
  if (decoding.take("arrive")) return BarrierForm::Kind::arrive;
  const auto reduction = decoding.take("red") ? decoding.take_one_of({"popc", "and", "or"}) : std::nullopt;
  if (!reduction) decoding.unsupported();
  return static_cast<BarrierForm::Kind>(static_cast<unsigned>(BarrierForm::Kind::popc) + *reduction);
}

void barrier(Decoding& decoding) {
  if (decoding.take("cluster")) return cluster_barrier(decoding);
  if (decoding.take("warp") && decoding.take("sync")) {
    decoding.emit_collective(kWarpSync, {}, {}, decoding.input(0, Type::b32));
    return;
  }
  decoding.take("cta");
  const BarrierForm form{take_barrier_kind(decoding), decoding.take("aligned") || decoding.ptx().opcode == "bar"};
  const bool reduces = form.kind >= BarrierForm::Kind::popc;
  const size_t operands = decoding.ptx().operands.size();
  const size_t number = reduces ? 1 : 0;
  const bool counted = operands == (reduces ? 4 : 2);
  std::vector<Operand> inputs{decoding.input(number, Type::u32),
                              counted ? decoding.input(number + 1, Type::u32) : decoding.constant(0, Type::u32)};
  std::vector<Operand> results;
  if (reduces) {
    inputs.push_back(decoding.input(operands - 1, Type::pred));
    results.push_back(decoding.temporary(decoding.take_type()));
  }
  const BarrierForm* kept = decoding.keep(form);
  decoding.emit(Op::barrier, run_barrier, results, inputs).detail = kept;
  // The result arrives while the lanes wait, so it goes through a register that nothing else writes.
  if (reduces)
    emit_copy(decoding, decoding.result(0, results[0].width == Width::pred ? Type::pred : Type::u32), results[0]);
}

void emit_fence(Decoding& decoding, Order order, std::optional<Scope> scope) {
  if (!scope) decoding.unsupported();
  decoding.emit(Op::fence, run_fence, {}, {}).memory = {.order = order, .scope = *scope};
}

void fence(Decoding& decoding) {
  if (decoding.take("proxy")) return proxy_fence(decoding);
  if (decoding.take("mbarrier_init")) return mbarrier_init_fence(decoding);
  // Taken as a fence on all memory, which can hide a race on global memory that it leaves out.
  decoding.take_prefixed("sync_restrict::");
  emit_fence(decoding, take_order(decoding).value_or(Order::acq_rel), take_scope(decoding));
}

void membar(Decoding& decoding) {
  if (decoding.take("proxy")) return proxy_fence(decoding);
  emit_fence(decoding, Order::sc, decoding.take("gl") ? Scope::gpu : take_scope(decoding));
}

}  // namespace

void add_synchronization(InstructionSet& set) {
  set.insert({{"bar", barrier}, {"barrier", barrier}, {"fence", fence}, {"membar", membar}});
}

}  // namespace heddle

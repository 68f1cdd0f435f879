// Shuffles, votes and __syncwarp, where the lanes that the instruction names are exactly those that run it.
#include "jit/compiler/permute.h"

namespace heddle::jit {
namespace {

void require_all_members(Emitter& emitter, const Step& step, const StepPlan& plan, Value* lanes) {
  Builder& builder = emitter.builder;
  const NodeId members = step.inputs.back();
  Value* agree = nullptr;
  if (emitter.shapes.nodes[members].is_uniform()) {
    agree = builder.CreateICmpEQ(emitter.base_of(members), lanes);
  } else {
    Value* differ = emitter.mask_of(builder.CreateICmpNE(emitter.vector_of(members), emitter.splat(lanes)));
    agree = builder.CreateIsNull(builder.CreateAnd(differ, lanes));
  }
  emitter.require(agree, plan.checkpoint, step.instruction->pc);
}

Value* emit_vote(Emitter& emitter, const Step& step, Value* lanes) {
  Builder& builder = emitter.builder;
  Value* yes = emitter.lanes_where(step.inputs[0], false, lanes);
  Value* all = builder.CreateICmpEQ(yes, lanes);
  const std::array outcomes = {all, builder.CreateIsNotNull(yes), builder.CreateOr(all, builder.CreateIsNull(yes)),
                               yes};
  return builder.CreateZExt(outcomes.at(step.instruction->argument),
                            emitter.type_of(emitter.graph.nodes[step.results[0]].type));
}

void require_sources_present(Emitter& emitter, const Step& step, const StepPlan& plan, Value* lanes) {
  Builder& builder = emitter.builder;
  if (lanes == builder.getInt32(kAllLanes)) return;
  Value* sources = builder.CreateAnd(emitter.vector_of(step.source), kWarpSize - 1);
  Value* absent = builder.CreateIsNull(builder.CreateAnd(builder.CreateLShr(emitter.splat(lanes), sources), 1));
  emitter.require(builder.CreateIsNull(builder.CreateAnd(emitter.mask_of(absent), lanes)), plan.checkpoint,
                  step.instruction->pc);
}

Values emit_shuffle(Emitter& emitter, const Step& step) {
  Builder& builder = emitter.builder;
  const bool from_one_lane = emitter.shapes.nodes[step.source].is_uniform();
  Value* source = from_one_lane ? emitter.base_of(step.source) : emitter.vector_of(step.source);
  Value* in_range = builder.CreateICmpULT(source, llvm::ConstantInt::get(source->getType(), kWarpSize));
  source = builder.CreateAnd(source, kWarpSize - 1);
  if (emitter.shapes.nodes[step.inputs[0]].is_uniform()) return {emitter.base_of(step.inputs[0]), in_range};
  Value* values = emitter.vector_of(step.inputs[0]);
  return {from_one_lane ? builder.CreateExtractElement(values, source) : pick_lanes(emitter, values, source), in_range};
}

}  // namespace

Values emit_collective(Emitter& emitter, const Step& step, const StepPlan& plan, Value* lanes) {
  require_all_members(emitter, step, plan, lanes);
  const Collective::Kind kind = step.instruction->detail_as<Collective>().kind;
  if (kind == Collective::Kind::sync) return {};
  if (kind == Collective::Kind::vote) return {emit_vote(emitter, step, lanes)};
  require_sources_present(emitter, step, plan, lanes);
  Values values = emit_shuffle(emitter, step);
  values.resize(step.results.size());
  return values;
}

}  // namespace heddle::jit

#include "jit/compiler/permute.h"

#include <llvm/Analysis/VectorUtils.h>

namespace heddle::jit {
namespace {

unsigned length_of(const Value* vector) {
  return llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements();
}

unsigned elements_in_register(const Emitter& emitter, const Value* value, unsigned limit) {
  return std::min(limit, emitter.unit.bytes * 8 / value->getType()->getScalarSizeInBits());
}

/// Sets those elements of `result` that pick from one source.
Value* blend(Builder& builder, Value* result, Value* source, int index, llvm::ArrayRef<Pick> picks) {
  const auto is_picked = [&](const Pick& pick) { return pick.source == index; };
  const bool is_scalar = !source->getType()->isVectorTy();
  if (is_scalar && llvm::count_if(picks, is_picked) == 1) {
    return builder.CreateInsertElement(result, source, llvm::find_if(picks, is_picked) - picks.begin());
  }
  const auto length = static_cast<int>(picks.size());
  llvm::SmallVector<int, kWarpSize> gathered;
  llvm::SmallVector<int, kWarpSize> blended;
  for (int i = 0; i < length; ++i) {
    gathered.push_back(is_picked(picks[i]) ? picks[i].position : llvm::PoisonMaskElem);
    blended.push_back(is_picked(picks[i]) ? length + i : i);
  }
  Value* placed = is_scalar ? builder.CreateVectorSplat(length, source) : builder.CreateShuffleVector(source, gathered);
  return builder.CreateShuffleVector(result, placed, blended);
}

}  // namespace

Value* permute(Emitter& emitter, llvm::ArrayRef<Value*> sources, llvm::ArrayRef<Pick> picks) {
  const unsigned length = elements_in_register(emitter, sources[0], picks.size());
  auto* type = llvm::FixedVectorType::get(sources[0]->getType()->getScalarType(), length);
  Values parts;
  for (size_t first = 0; first < picks.size(); first += length) {
    const llvm::ArrayRef<Pick> some = picks.slice(first, length);
    llvm::SmallVector<int> used;
    Value* part = llvm::Constant::getNullValue(type);
    for (const Pick& pick : some) {
      if (!pick || llvm::is_contained(used, pick.source)) continue;
      used.push_back(pick.source);
      part = blend(emitter.builder, part, sources[pick.source], pick.source, some);
    }
    parts.push_back(part);
  }
  return parts.size() == 1 ? parts[0] : llvm::concatenateVectors(emitter.builder, parts);
}

Value* pick_lanes(Emitter& emitter, Value* values, Value* indices) {
  Builder& builder = emitter.builder;
  Values sources;
  const unsigned length = split_into_registers(emitter, values, sources);
  if (const auto* known = llvm::dyn_cast<llvm::Constant>(indices)) {
    PerLane<Pick> picks;
    for (const unsigned lane : EachLane{kAllLanes}) {
      const auto* index = llvm::dyn_cast<llvm::ConstantInt>(known->getAggregateElement(lane));
      if (index != nullptr) picks[lane] = {int(index->getZExtValue() / length), int(index->getZExtValue() % length)};
    }
    return permute(emitter, sources, picks);
  }
  Values parts;
  split_into_registers(emitter, indices, parts);
  for (Value*& part : parts) {
    Value* positions = builder.CreateAnd(part, length - 1);
    Value* result = nullptr;
    for (const auto [number, source] : llvm::enumerate(sources)) {
      // LLVM knows this as one permutation, where the machine has it.
      Value* picked = llvm::PoisonValue::get(source->getType());
      for (unsigned i = 0; i < length; ++i) {
        picked = builder.CreateInsertElement(
            picked, builder.CreateExtractElement(source, builder.CreateExtractElement(positions, i)), i);
      }
      Value* is_here = builder.CreateICmpUGE(part, llvm::ConstantInt::get(part->getType(), number * length));
      result = result == nullptr ? picked : builder.CreateSelect(is_here, picked, result);
    }
    part = result;
  }
  return llvm::concatenateVectors(builder, parts);
}

unsigned split_into_registers(Emitter& emitter, Value* vector, Values& parts) {
  const unsigned length = elements_in_register(emitter, vector, length_of(vector));
  for (unsigned first = 0; first < length_of(vector); first += length) {
    parts.push_back(emitter.builder.CreateShuffleVector(vector, llvm::createSequentialMask(first, length, 0)));
  }
  return length;
}

}  // namespace heddle::jit

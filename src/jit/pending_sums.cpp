#include "jit/pending_sums.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "engine/load_store.h"

namespace heddle::jit {
namespace {

constexpr uint64_t kLargestRegion = 1 << 20;  // in a larger one, workers seldom meet

}  // namespace

bool PendingSums::may_delay(const Kernel& kernel, const Instruction& instruction) {
  const MemoryForm& form = instruction.memory;
  return instruction.op == Op::atomic && instruction.result_count == 0 && form.order == Order::relaxed &&
         form.size() == sizeof(uint32_t) && instruction.detail_as<AtomicForm>().kind == AtomicForm::Kind::add &&
         !kernel.block_order_matters;
}

bool PendingSums::suits(const Region& region) {
  if (region.space != Space::global || region.size > kLargestRegion) return false;
  const Allocation::Kind kind = static_cast<const Allocation&>(region).kind;
  return kind == Allocation::Kind::device || kind == Allocation::Kind::variable;
}

void PendingSums::serve(Region* region) {
  region_ = region;
  if (region != nullptr) sums_.resize((region->size / sizeof(uint32_t)) + 1);
}

void PendingSums::note(uint64_t offset) {
  if (words_.size() == sums_.size()) flush();
  words_.push_back(offset / sizeof(uint32_t));
}

void PendingSums::flush() {
  for (const uint32_t word : words_) {
    if (const uint32_t sum = std::exchange(sums_[word], 0); sum != 0)
      std::atomic_ref(reinterpret_cast<uint32_t*>(region_->bytes)[word]).fetch_add(sum, std::memory_order_relaxed);
  }
  words_.clear();
}

}  // namespace heddle::jit

// A lane's call stack holds a Record for each call and each `alloca`. Below a call's lie three words for each saved
// register: value, undefined bits and origin. Frames grow upwards in local memory, and `alloca` takes from its end.
//
// heddle's frames are not a GPU's, so a stack overflows when the frames that ptxas made would, and not when these do.
#include "engine/calls.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "engine/fault.h"
#include "engine/local_memory.h"
#include "engine/taint.h"
#include "support/error.h"

namespace heddle {
namespace {

constexpr size_t kWordsPerRegister = 3;

using Stack = std::vector<uint64_t>;

struct Record {
  uint32_t pc = 0;
  uint32_t address = 0;  // of the frame, or of what `alloca` gave
  uint32_t detail = 0;   // which of the site's callees, or how many bytes
  // With this and all below it:
  uint32_t next_tag = 0;
  uint32_t bytes_on_gpu = 0;
  uint32_t free_end = 0;  // where the memory from `alloca` starts
};
constexpr size_t kWordsPerRecord = sizeof(Record) / sizeof(uint64_t);
static_assert(sizeof(Record) % sizeof(uint64_t) == 0);

const Kernel& kernel_of(const Warp& warp) { return *warp.block->launch->kernel; }

Record record_below(const Stack& stack, size_t top) {
  Record record;
  std::memcpy(static_cast<void*>(&record), &stack[top - kWordsPerRecord], sizeof record);
  return record;
}

void push(Stack& stack, const Record& record) {
  std::ranges::copy(std::bit_cast<std::array<uint64_t, kWordsPerRecord>>(record), std::back_inserter(stack));
}

/// Null for an `alloca`.
const CallSite* call_of(const Kernel& kernel, const Record& record) {
  const Instruction& instruction = kernel.code[record.pc];
  return instruction.op == Op::call ? &instruction.detail_as<CallSite>() : nullptr;
}

/// From the top, for as long as `visit` returns true.
template <class Visit>
void for_each_record(const Warp& warp, unsigned lane, Visit visit) {
  if (lane >= warp.call_stacks.size()) return;
  const Stack& stack = warp.call_stacks[lane];
  for (size_t top = stack.size(); top != 0;) {
    const Record record = record_below(stack, top);
    const CallSite* call = call_of(kernel_of(warp), record);
    if (!visit(record, call)) return;
    top -= kWordsPerRecord + (call == nullptr ? 0 : call->saved.size() * kWordsPerRegister);
  }
}

void pop_allocations(const Kernel& kernel, Stack& stack, size_t down_to) {
  while (stack.size() > down_to && call_of(kernel, record_below(stack, stack.size())) == nullptr)
    stack.resize(stack.size() - kWordsPerRecord);
}

uint32_t frame_on_gpu(const Launch& launch, const ptx::Function* function) {
  if (!launch.stack_budget) return 0;
  const auto found = launch.stack_budget->frames.find(function);
  return found == launch.stack_budget->frames.end() ? 0 : found->second;
}

/// A GPU has frames for the functions around an instruction that only heddle has inlined.
uint32_t inlined_frames_on_gpu(const Launch& launch, const Instruction& instruction) {
  uint32_t bytes = 0;
  const std::vector<Source>& sources = launch.kernel->sources;
  for (uint32_t at = instruction.source; launch.stack_budget && sources[at].caller != kNone; at = sources[at].caller)
    bytes += frame_on_gpu(launch, sources[at].function);
  return bytes;
}

Record top_of(const Warp& warp, const Stack& stack) {
  if (!stack.empty()) return record_below(stack, stack.size());
  const Kernel& kernel = kernel_of(warp);
  return {.address = 0,
          .next_tag = static_cast<uint32_t>(kernel.local_variables.size()),
          .bytes_on_gpu = frame_on_gpu(*warp.block->launch, kernel.function),
          .free_end = warp.local_stride};
}

/// Gives the record an address with the next free tags.
void take_tags(Record& record, uint32_t offset, size_t count) {
  const uint32_t tag = record.next_tag < kLocalTags ? record.next_tag : 1;
  record.address = local_address(tag, offset);
  record.next_tag = tag + count;
}

uint32_t offset_of(uint32_t address) { return address - local_address(local_tag(address), 0); }

[[noreturn]] void fail(const Warp& warp, const Instruction& instruction, unsigned lane, Cause cause,
                       decltype(Finding::facts) facts = {}) {
  Finding finding = make_finding(*warp.block->launch, Kind::memory_error, cause,
                                 {site_of(warp, instruction.pc, lane_bit(lane), Role::fault)});
  finding.facts = std::move(facts);
  throw Fault{Failure::illegal_address, std::move(finding)};
}

void require_room(const Warp& warp, const Instruction& instruction, unsigned lane, uint64_t bytes_on_gpu, bool fits) {
  const Launch& launch = *warp.block->launch;
  if (launch.stack_budget && bytes_on_gpu > launch.stack_budget->limit)
    fail(warp, instruction, lane, "stack-overflow", {{"limit", std::to_string(launch.stack_budget->limit)}});
  if (!fits) {
    throw Error("the calls of " + launch.kernel->name + " nest deeper than heddle has room for, which is " +
                std::to_string(launch.stack_bytes) + " bytes of its own frames; it gets more with cudaLimitStackSize");
  }
}

/// Sends neighbouring lanes with one target on together.
class Departures {
 public:
  explicit Departures(Warp& warp) : warp_(warp) {}

  void add(unsigned lane, uint32_t target) {
    if (target != target_) send();
    target_ = target;
    lanes_ |= lane_bit(lane);
  }
  void send() { warp_.send(std::exchange(lanes_, 0), target_); }

 private:
  Warp& warp_;
  uint32_t target_ = 0;
  LaneMask lanes_ = 0;
};

}  // namespace

Flow run_call(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const Launch& launch = *warp.block->launch;
  const auto& call = instruction.detail_as<CallSite>();
  const uint32_t inlined = inlined_frames_on_gpu(launch, instruction);
  warp.call_stacks.resize(kWarpSize);
  Departures departures(warp);
  for (const unsigned lane : EachLane{lanes}) {
    const auto callee =
        std::ranges::find(call.callees, warp.value(instruction.input(0), lane), &CallSite::Callee::address);
    if (callee == call.callees.end()) fail(warp, instruction, lane, "bad-function-pointer");
    Stack& stack = warp.call_stacks[lane];
    const uint32_t offset = offset_of(warp.value(instruction.input(1), lane));
    Record record = top_of(warp, stack);
    record.pc = instruction.pc;
    record.detail = callee - call.callees.begin();
    record.bytes_on_gpu += inlined + frame_on_gpu(launch, callee->function);
    take_tags(record, offset, callee->variables->size());
    require_room(warp, instruction, lane, record.bytes_on_gpu, offset + callee->frame_bytes <= record.free_end);
    for (const Operand& saved : call.saved) {
      const LaneTaint taint = warp.tainted ? taint_of(warp, saved, lane) : LaneTaint{};
      stack.push_back(warp.value(saved, lane));
      stack.push_back(taint.bits);
      stack.push_back(std::bit_cast<uint32_t>(taint.origin));
    }
    push(stack, record);
    if (callee->frame) {
      warp.set_value(callee->frame, lane, record.address);
      if (warp.tainted) set_taint(warp, callee->frame, lane, {});
    }
    departures.add(lane, callee->entry);
  }
  departures.send();
  return Flow::regroup;
}

Flow run_return(Warp& warp, const Instruction& /*instruction*/, LaneMask lanes) {
  const Kernel& kernel = *warp.block->launch->kernel;
  Departures departures(warp);
  for (const unsigned lane : EachLane{lanes}) {
    Stack& stack = warp.call_stacks[lane];
    pop_allocations(kernel, stack, 0);
    const uint32_t call = record_below(stack, stack.size()).pc;
    const std::vector<Operand>& registers = kernel.code[call].detail_as<CallSite>().saved;
    const size_t first = stack.size() - kWordsPerRecord - (registers.size() * kWordsPerRegister);
    const uint64_t* word = &stack[first];
    for (const Operand& saved : registers) {
      warp.set_value(saved, lane, word[0]);
      if (warp.tainted || word[1] != 0)
        set_taint(warp, saved, lane, {word[1], std::bit_cast<OriginId>(static_cast<uint32_t>(word[2]))});
      word += kWordsPerRegister;
    }
    stack.resize(first);
    departures.add(lane, call + 1);
  }
  departures.send();
  return Flow::regroup;
}

Flow run_inlined_call(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const Launch& launch = *warp.block->launch;
  const uint64_t bytes =
      inlined_frames_on_gpu(launch, instruction) + frame_on_gpu(launch, &instruction.detail_as<ptx::Function>());
  warp.call_stacks.resize(kWarpSize);
  for (const unsigned lane : EachLane{lanes})
    require_room(warp, instruction, lane, top_of(warp, warp.call_stacks[lane]).bytes_on_gpu + bytes, true);
  return Flow::next;
}

Flow run_alloca(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const uint32_t align = instruction.argument;
  warp.call_stacks.resize(kWarpSize);
  for (const unsigned lane : EachLane{lanes}) {
    uint32_t frames_end = kernel_of(warp).local_bytes;
    for_each_record(warp, lane, [&](const Record& record, const CallSite* call) {
      if (call != nullptr) frames_end = offset_of(record.address) + call->callees[record.detail].frame_bytes;
      return call == nullptr;
    });
    Stack& stack = warp.call_stacks[lane];
    const uint64_t size = std::min<uint64_t>(warp.value(instruction.input(0), lane), kMostLocalBytes);
    const uint64_t padded = (size + align - 1) / align * align;
    Record record = top_of(warp, stack);
    record.free_end = record.free_end / align * align;
    require_room(warp, instruction, lane, record.bytes_on_gpu + padded, frames_end + padded <= record.free_end);
    record.pc = instruction.pc;
    record.detail = size;
    record.bytes_on_gpu += padded;
    record.free_end -= padded;
    take_tags(record, record.free_end, 1);
    push(stack, record);
    warp.set_value(instruction.result(), lane, record.address);
  }
  return Flow::next;
}

Flow run_stack_save(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  warp.call_stacks.resize(kWarpSize);
  for (const unsigned lane : EachLane{lanes}) warp.set_value(instruction.result(), lane, warp.call_stacks[lane].size());
  return Flow::next;
}

Flow run_stack_restore(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  warp.call_stacks.resize(kWarpSize);
  for (const unsigned lane : EachLane{lanes})
    pop_allocations(kernel_of(warp), warp.call_stacks[lane], warp.value(instruction.input(0), lane));
  return Flow::next;
}

std::optional<LocalBounds> bounds_on_stack(const Warp& warp, unsigned lane, uint32_t address) {
  const uint32_t tag = local_tag(address);
  std::optional<LocalBounds> found;
  for_each_record(warp, lane, [&](const Record& record, const CallSite* call) {
    const uint32_t index = tag - local_tag(record.address);
    if (index >= record.next_tag - local_tag(record.address)) return true;
    const LocalBounds bounds =
        bounds_of(warp, tag, offset_of(record.address),
                  call == nullptr ? LocalVariable{0, record.detail} : (*call->callees[record.detail].variables)[index]);
    if (!found || bounds.contains(address)) found = bounds;
    return !bounds.contains(address);
  });
  return found;
}

std::vector<uint32_t> calls_in_progress(const Warp& warp, unsigned lane) {
  std::vector<uint32_t> calls;
  for_each_record(warp, lane, [&](const Record& record, const CallSite* call) {
    if (call != nullptr) calls.push_back(record.pc);
    return true;
  });
  return calls;
}

}  // namespace heddle

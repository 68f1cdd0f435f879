// A lane's call stack holds, for each call, three words for each saved register (value, undefined bits, origin) and
// then the call's pc.
#include "engine/calls.h"

#include <algorithm>
#include <utility>

#include "engine/fault.h"
#include "engine/taint.h"

namespace heddle {
namespace {

constexpr size_t kWordsPerRegister = 3;

[[noreturn]] void fail(const Warp& warp, const Instruction& instruction, unsigned lane, const char* cause) {
  const Launch& launch = *warp.block->launch;
  Finding finding =
      make_finding(launch, Kind::memory_error, cause, {site_of(warp, instruction.pc, lane_bit(lane), Role::fault)});
  finding.facts["limit"] = std::to_string(launch.stack_bytes);
  throw Fault{Failure::illegal_address, std::move(finding)};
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
  const auto& call = instruction.detail_as<CallSite>();
  warp.call_stacks.resize(kWarpSize);
  Departures departures(warp);
  for (const unsigned lane : EachLane{lanes}) {
    const auto callee =
        std::ranges::find(call.callees, warp.value(instruction.input(0), lane), &CallSite::Callee::address);
    if (callee == call.callees.end()) fail(warp, instruction, lane, "bad-function-pointer");
    const uint64_t frame = warp.value(instruction.input(1), lane);
    if (frame + callee->frame_bytes > warp.local_stride) fail(warp, instruction, lane, "stack-overflow");
    std::vector<uint64_t>& stack = warp.call_stacks[lane];
    for (const Operand& saved : call.saved) {
      const LaneTaint taint = warp.tainted ? taint_of(warp, saved, lane) : LaneTaint{};
      stack.push_back(warp.value(saved, lane));
      stack.push_back(taint.bits);
      stack.push_back(std::bit_cast<uint32_t>(taint.origin));
    }
    stack.push_back(instruction.pc);
    if (callee->frame) {
      warp.set_value(callee->frame, lane, frame);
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
    std::vector<uint64_t>& stack = warp.call_stacks[lane];
    const auto call = static_cast<uint32_t>(stack.back());
    const std::vector<Operand>& registers = kernel.code[call].detail_as<CallSite>().saved;
    const size_t first = stack.size() - 1 - (registers.size() * kWordsPerRegister);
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

std::vector<uint32_t> calls_in_progress(const Warp& warp, unsigned lane) {
  std::vector<uint32_t> calls;
  if (lane >= warp.call_stacks.size()) return calls;
  const std::vector<uint64_t>& stack = warp.call_stacks[lane];
  for (size_t top = stack.size(); top != 0;) {
    calls.push_back(static_cast<uint32_t>(stack[top - 1]));
    top -= 1 + (warp.block->launch->kernel->code[calls.back()].detail_as<CallSite>().saved.size() * kWordsPerRegister);
  }
  return calls;
}

}  // namespace heddle

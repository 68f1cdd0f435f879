// A `wgmma` owns its registers from its issue to the wait that covers it. Watching every instruction for that would be
// slow, so a flow analysis finds the few that may touch such a register, and only those tell the checks when they run.
//
// The compiler's PTX copies accumulators from register to register at every join, which ptxas then undoes. So a `mov`
// is no use of a register: it hands the ownership on.
#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <map>
#include <set>
#include <unordered_set>

#include "decode/passes.h"
#include "engine/async.h"

namespace heddle {
namespace {

constexpr uint32_t kOldest = 16;  // in groups; no wait leaves that many pending

struct Hold {
  uint32_t age = 0;  // how many groups have been committed since the issue
  uint32_t issue = 0;
  bool is_accumulator = false;
  bool operator==(const Hold&) const = default;
};

/// A register has one for each `wgmma` that may have been the last to take it, by ascending `issue`.
using Holds = boost::container::small_vector<Hold, 1>;

struct State {
  std::map<uint32_t, Holds> held;  // by register
  bool written = false;            // something that a `wgmma` will read, since the last fence
  bool operator==(const State&) const = default;

  void merge(const State& other) {
    written |= other.written;
    for (const auto& [reg, holds] : other.held) {
      Holds& own = held[reg];
      for (const Hold& hold : holds) {
        const auto place = std::ranges::lower_bound(own, hold.issue, {}, &Hold::issue);
        if (place == own.end() || place->issue != hold.issue) {
          own.insert(place, hold);
        } else {
          *place = {std::min(place->age, hold.age), hold.issue, place->is_accumulator || hold.is_accumulator};
        }
      }
    }
  }
};

/// The original of an instruction that has been wrapped, to announce that it touches a `wgmma`'s register.
struct Watched {
  Handler run;
  const void* detail;
  Op op;
  std::set<uint32_t> issues;
};

Flow run_watched(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const auto& watched = instruction.detail_as<Watched>();
  for (const uint32_t issue : watched.issues)
    announce({AsyncEvent::Kind::accumulator_use, warp, instruction, lanes, Channel::wgmma, issue});
  Instruction plain = instruction;
  plain.run = watched.run;
  plain.detail = watched.detail;
  plain.op = watched.op;
  return plain.run(warp, plain, lanes);
}

class RegisterAnalysis {
 public:
  explicit RegisterAnalysis(Kernel& kernel) : kernel_(kernel) {}

  void run() {
    for (Instruction& instruction : kernel_.code) {
      if (!is_wgmma(instruction, "mma_async")) continue;
      instruction.pipelines |= instruction.op == Op::load;
      for (const Operand& input : instruction.inputs()) {
        if (input.is_register() && input.width == Width::b32 && !input.temporary) operands_.insert(input.offset);
      }
    }
    if (operands_.empty()) return;
    find_copied_operands();
    solve();
    for (const auto& [pc, issues] : early_) watch(kernel_.code[pc], issues);
  }

 private:
  const ptx::Instruction& written_as(const Instruction& instruction) const {
    return *kernel_.sources[instruction.source].instruction;
  }
  bool is_wgmma(const Instruction& instruction, std::string_view which) const {
    const ptx::Instruction& written = written_as(instruction);
    return written.opcode == "wgmma" && std::ranges::count(written.modifiers, which) != 0;
  }
  bool only_moves(const Instruction& instruction) const {
    return written_as(instruction).opcode == "mov" || instruction.op == Op::collective;
  }

  void find_copied_operands() {
    for (size_t before = 0; before != operands_.size();) {
      before = operands_.size();
      for (auto move = kernel_.code.rbegin(); move != kernel_.code.rend(); ++move) {
        if (written_as(*move).opcode != "mov" || !writes_operand(*move)) continue;
        for (const Operand& input : move->inputs()) {
          if (input.is_register()) operands_.insert(input.offset);
        }
      }
    }
  }

  bool writes_operand(const Instruction& instruction) const {
    return std::ranges::any_of(instruction.results(), [&](const Operand& it) { return operands_.contains(it.offset); });
  }

  void solve() {
    std::vector<State> before(kernel_.blocks.size());
    for (bool changed = true; changed;) {
      changed = false;
      for (size_t index = 0; index < kernel_.blocks.size(); ++index) {
        const BasicBlock& block = kernel_.blocks[index];
        State state = before[index];
        for (uint32_t pc = block.first; pc < block.end; ++pc) step(state, kernel_.code[pc]);
        for (const uint32_t successor : block.successors) {
          const State old = before[successor];
          before[successor].merge(state);
          changed |= successor <= index && before[successor] != old;
        }
      }
    }
  }

  void step(State& state, Instruction& instruction) {
    if (instruction.op == Op::branch) return;
    if (is_wgmma(instruction, "mma_async")) {
      step_product(state, instruction);
    } else if (is_wgmma(instruction, "fence")) {
      state.written = false;
    } else if (is_wgmma(instruction, "commit_group")) {
      for (auto& [reg, holds] : state.held) {
        for (Hold& hold : holds) hold.age = std::min(hold.age + 1, kOldest);
      }
    } else if (is_wgmma(instruction, "wait_group")) {
      const auto is_over = [&](const Hold& hold) { return hold.age > instruction.argument; };
      for (auto& [reg, holds] : state.held) holds.erase(std::ranges::remove_if(holds, is_over).begin(), holds.end());
      std::erase_if(state.held, [](const auto& entry) { return entry.second.empty(); });
    } else {
      step_other(state, instruction);
    }
  }

  void step_product(State& state, Instruction& part) {
    if (part.op == Op::other && part.pipelines) {
      issue_ = part.pc;
      part.argument |= state.written ? 1 : 0;
    }
    for (const Operand& input : part.inputs()) {
      if (input.is_register() && operands_.contains(input.offset)) state.held[input.offset] = {{0, issue_, false}};
    }
    for (const Operand& result : part.results()) {
      if (!result.temporary) state.held[result.offset] = {{0, issue_, true}};
    }
  }

  void step_other(State& state, const Instruction& instruction) {
    const bool moves = only_moves(instruction);
    state.written |= written_as(instruction).opcode != "mov" && writes_operand(instruction);
    const auto disturb = [&](const Holds& holds) {
      for (const Hold& hold : holds) early_[instruction.pc].insert(hold.issue);
    };
    Holds read;
    for (const Operand& input : instruction.inputs()) {
      const auto holds = input.is_register() ? state.held.find(input.offset) : state.held.end();
      if (holds == state.held.end() || std::ranges::none_of(holds->second, &Hold::is_accumulator)) continue;
      read.clear();
      std::ranges::copy_if(holds->second, std::back_inserter(read), &Hold::is_accumulator);
      if (!moves) disturb(read);
    }
    for (const Operand& result : instruction.results()) {
      const auto holds = state.held.extract(result.offset);
      if (holds && !moves) disturb(holds.mapped());
      if (!read.empty() && moves) state.held[result.offset] = read;
    }
  }

  void watch(Instruction& instruction, const std::set<uint32_t>& issues) {
    if (instruction.op != Op::lanewise && (instruction.op < Op::load || instruction.op > Op::atomic)) return;
    const auto watched = std::make_shared<Watched>(instruction.run, instruction.detail, instruction.op, issues);
    kernel_.storage.push_back(watched);
    instruction.run = run_watched;
    instruction.detail = watched.get();
    instruction.op = Op::other;
  }

  Kernel& kernel_;
  std::unordered_set<uint32_t> operands_;         // the registers whose values a `wgmma` reads
  std::map<uint32_t, std::set<uint32_t>> early_;  // by pc, the issues that it may disturb
  uint32_t issue_ = 0;
};

}  // namespace

void follow_wgmma_registers(Draft& draft) { RegisterAnalysis(draft.kernel).run(); }

}  // namespace heddle

// Liveness, one register at a time so that the cost follows the lives and not registers times blocks; then a linear
// scan.
#include <algorithm>
#include <queue>

#include "decode/passes.h"

namespace heddle {
namespace {

struct Mentions {
  std::vector<uint32_t> exposed_in, overwritten_in;  // blocks
};

std::vector<Mentions> find_mentions(const Draft& draft) {
  std::vector<Mentions> all(draft.registers.size());
  const auto last_is = [](const std::vector<uint32_t>& blocks, uint32_t block) {
    return !blocks.empty() && blocks.back() == block;
  };
  for (const Instruction& instruction : draft.kernel.code) {
    const uint32_t block = draft.kernel.block_of[instruction.pc];
    const auto read = [&](const Operand& operand) {
      if (!operand.is_register()) return;
      Mentions& mentions = all[operand.offset];
      if (!last_is(mentions.overwritten_in, block) && !last_is(mentions.exposed_in, block))
        mentions.exposed_in.push_back(block);
    };
    read(instruction.guard);
    std::ranges::for_each(instruction.inputs(), read);
    for (const Operand& result : instruction.results()) {
      std::vector<uint32_t>& blocks = all[result.offset].overwritten_in;
      if (instruction.overwrites(result) && !last_is(blocks, block)) blocks.push_back(block);
    }
  }
  return all;
}

bool is_read_later(const Kernel& kernel, const Instruction& instruction) {
  const std::vector<Operand> live = kernel.live_before(instruction.pc + 1);
  return std::ranges::any_of(instruction.results(), [&](const Operand& result) {
    return std::ranges::find(live, result.offset, &Operand::offset) != live.end();
  });
}

void drop_unread_results(Kernel& kernel, Instruction& atomic) {
  if (is_read_later(kernel, atomic)) return;
  atomic.operands += atomic.result_count;
  atomic.result_count = 0;
}

struct Life {
  uint32_t first = kNone, last = 0;

  void cover(uint32_t pc) {
    first = std::min(first, pc);
    last = std::max(last, pc);
  }
};

std::vector<Life> find_lives(const Draft& draft) {
  const Kernel& kernel = draft.kernel;
  std::vector<Life> lives(draft.registers.size());
  for (const Instruction& instruction : kernel.code) {
    for (const Operand& operand : std::span(instruction.operands, instruction.result_count + instruction.input_count)) {
      if (operand.is_register()) lives[operand.offset].cover(instruction.pc);
    }
    if (instruction.guard) lives[instruction.guard.offset].cover(instruction.pc);
  }
  for (const BasicBlock& block : kernel.blocks) {
    for (const Operand& live : block.live_in) lives[live.offset].cover(block.first);
    for (const uint32_t successor : block.successors) {
      for (const Operand& live : kernel.blocks[successor].live_in) lives[live.offset].cover(block.end - 1);
    }
  }
  return lives;
}

/// Slots are never shared between widths: lane 1 of a 64-bit value would overlay lanes 2 and 3 of a 32-bit one.
std::vector<uint32_t> choose_offsets(Draft& draft, const std::vector<Life>& lives) {
  std::vector<uint32_t> by_start;
  for (uint32_t reg = 0; reg < lives.size(); ++reg) {
    if (lives[reg].first != kNone) by_start.push_back(reg);
  }
  std::ranges::sort(by_start, {}, [&](uint32_t reg) { return std::pair(lives[reg].first, reg); });
  std::vector<uint32_t> offsets(lives.size(), kNone);
  std::priority_queue<std::pair<uint32_t, uint32_t>, std::vector<std::pair<uint32_t, uint32_t>>, std::greater<>>
      occupied;
  std::array<std::vector<uint32_t>, 3> vacant;
  const auto vacant_for = [&](uint32_t reg) -> std::vector<uint32_t>& {
    return vacant[static_cast<size_t>(draft.registers[reg])];
  };
  for (const uint32_t reg : by_start) {
    for (; !occupied.empty() && occupied.top().first < lives[reg].first; occupied.pop()) {
      vacant_for(occupied.top().second).push_back(offsets[occupied.top().second]);
    }
    if (vacant_for(reg).empty()) {
      vacant_for(reg).push_back(draft.kernel.register_slots * kSlotBytes);
      draft.kernel.register_slots += draft.registers[reg] == Width::b64 ? 2 : 1;
    }
    offsets[reg] = vacant_for(reg).back();
    vacant_for(reg).pop_back();
    occupied.emplace(lives[reg].last, reg);
  }
  return offsets;
}

}  // namespace

void find_live_registers(Draft& draft) {
  Kernel& kernel = draft.kernel;
  const std::vector<std::vector<uint32_t>> predecessors = predecessors_of(kernel);
  std::vector<Mentions> all = find_mentions(draft);
  std::vector<uint32_t> overwrites(kernel.blocks.size(), kNone);
  for (uint32_t reg = 0; reg < all.size(); ++reg) {
    for (const uint32_t block : all[reg].overwritten_in) overwrites[block] = reg;
    const Width width = draft.registers[reg];
    for (std::vector<uint32_t>& work = all[reg].exposed_in; !work.empty();) {
      const uint32_t block = work.back();
      work.pop_back();
      std::vector<Operand>& live = kernel.blocks[block].live_in;
      if (!live.empty() && live.back().offset == reg) continue;
      live.push_back({reg, Operand::Kind::reg, width, bits_of(width)});
      std::ranges::copy_if(predecessors[block], std::back_inserter(work),
                           [&](uint32_t from) { return overwrites[from] != reg; });
    }
  }
  for (Instruction& instruction : kernel.code) {
    if (instruction.op == Op::atomic) drop_unread_results(kernel, instruction);
    if (instruction.pipelines && instruction.waits) instruction.argument = is_read_later(kernel, instruction) ? 0 : 1;
    if (instruction.op == Op::call)
      const_cast<CallSite&>(instruction.detail_as<CallSite>()).saved = kernel.live_before(instruction.pc + 1);
  }
}

void assign_slots(Draft& draft) {
  const std::vector<uint32_t> offsets = choose_offsets(draft, find_lives(draft));
  const auto assign = [&](Operand& operand) {
    if (!operand.is_register()) return;
    operand.offset = offsets[operand.offset];
    if (operand.offset == kNone) operand = {};  // a frame that its routine never uses
  };
  for (Instruction& instruction : draft.kernel.code) {
    std::ranges::for_each(instruction.results(), assign);
    std::ranges::for_each(instruction.inputs(), assign);
    assign(instruction.guard);
  }
  for (BasicBlock& block : draft.kernel.blocks) std::ranges::for_each(block.live_in, assign);
  for (CallSite* call : draft.calls) {
    std::ranges::for_each(call->saved, assign);
    for (CallSite::Callee& callee : call->callees) assign(callee.frame);
  }
}

}  // namespace heddle

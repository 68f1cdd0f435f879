// Blocks are put in reverse post-order, with each loop's blocks drawn together (loops are found as by Havlak, 1997) and
// its back edges funnelled through one last block.
#include "decode/layout.h"

#include <algorithm>
#include <numeric>

namespace heddle {
namespace {

struct Node {
  uint32_t first = 0, end = 0;  // in Routine::code, without a closing `bra`
  const Instruction* branch = nullptr;
  std::vector<uint32_t> successors;  // the branch's targets, then the next node if it can be reached
  bool falls_through = false;
  std::vector<uint32_t> predecessors;
  uint32_t discovered = kNone, last_descendant = 0;  // in the search
  uint32_t loop = kNone;                             // the header of the innermost loop around it, apart from its own
  uint32_t latch = kNone;                            // if it is a header
  uint32_t block = kNone;
};

bool ends_block(const Instruction& instruction) {
  return instruction.op == Op::branch || instruction.op == Op::branch_table || instruction.op == Op::ret ||
         instruction.op == Op::exit;
}

class Layout {
 public:
  Layout(Kernel& kernel, Routine& routine) : kernel_(kernel), routine_(routine) {}

  void run(BranchOrder branch_order) {
    split();
    skip_jumps();
    separate_walks();
    search(branch_order);
    find_loops();
    const auto first_block = static_cast<uint32_t>(kernel_.blocks.size());
    order_members();
    place_members(kNone, kNone);
    emit(first_block);
  }

 private:
  void split() {
    const std::vector<Instruction>& code = routine_.code;
    std::vector<bool> starts(code.size() + 1);
    for (const uint32_t position : routine_.labels) starts[position] = true;
    std::vector<uint32_t> node_at(code.size());
    nodes_.push_back({.successors = {1}, .falls_through = true});  // an entry that no loop contains
    for (uint32_t at = 0; at < code.size(); ++at) {
      if (at == 0 || starts[at] || ends_block(code[at - 1])) nodes_.push_back({.first = at});
      nodes_.back().end = at + 1;
      node_at[at] = nodes_.size() - 1;
    }
    for (uint32_t index = 1; index < nodes_.size(); ++index) {
      Node& node = nodes_[index];
      const Instruction& last = code[node.end - 1];
      if (last.op == Op::branch) {
        node.branch = &code[--node.end];
        node.successors.push_back(node_at[routine_.labels[last.argument]]);
      } else if (last.op == Op::branch_table) {
        for (const uint32_t label : last.detail_as<std::vector<uint32_t>>())
          node.successors.push_back(node_at[routine_.labels[label]]);
      }
      node.falls_through = !ends_block(last) || last.guard;
      if (node.falls_through) node.successors.push_back(index + 1);
    }
  }

  void skip_jumps() {
    constexpr unsigned kLongestChain = 16;  // also ends a jump to itself
    for (Node& node : nodes_) {
      for (uint32_t& to : node.successors) {
        for (unsigned step = 0;
             step < kLongestChain && nodes_[to].first == nodes_[to].end && nodes_[to].successors.size() == 1; ++step) {
          to = nodes_[to].successors[0];
        }
      }
    }
  }

  /// Whether the node is a loop by itself that reads another address in each round, as the search for a root does.
  bool is_walk(uint32_t index) const {
    const Node& node = nodes_[index];
    if (std::ranges::count(node.successors, index) == 0) return false;
    const std::span code(routine_.code.data() + node.first, node.end - node.first);
    const auto is_computed_here = [&](const Operand& address) {
      return address.is_register() && std::ranges::any_of(code, [&](const Instruction& it) {
               return std::ranges::count(it.results(), address.offset, &Operand::offset) != 0;
             });
    };
    return std::ranges::any_of(code, [&](const Instruction& it) {
      return it.op == Op::load && it.memory.is_strong() && is_computed_here(it.input(0));
    });
  }

  /// A retry loop that starts with a walk shares its header with it. As one loop, they would count as a wait, and yield
  /// at each step of the walk. So the outer one gets an empty header of its own.
  void separate_walks() {
    for (uint32_t index = 1, count = nodes_.size(); index < count; ++index) {
      const auto leads_here = [&](const Node& node) { return std::ranges::count(node.successors, index) != 0; };
      if (!is_walk(index) || std::none_of(nodes_.begin() + index + 1, nodes_.begin() + count, leads_here)) continue;
      const auto header = static_cast<uint32_t>(nodes_.size());
      for (uint32_t from = 0; from < count; ++from) {
        if (from != index) std::ranges::replace(nodes_[from].successors, index, header);
      }
      const uint32_t at = nodes_[index].first;
      nodes_.push_back({.first = at, .end = at, .successors = {index}, .falls_through = true});
    }
  }

  /// The outermost source line of a node, for telling `then` from `else`; the compiler often inverts the test.
  std::pair<uint32_t, uint32_t> source_position(const Node& node) const {
    const Source& source = kernel_.sources[routine_.code[node.first].source];
    uint32_t line = 0;
    for (uint32_t at = source.instruction->location; at != ptx::Location::none;
         at = source.body->locations[at].inlined_at) {
      line = source.body->locations[at].line;
    }
    return {line, node.first};
  }

  void search(BranchOrder branch_order) {
    std::vector<std::pair<uint32_t, std::vector<uint32_t>>> path;
    uint32_t count = 0;
    const auto enter = [&](uint32_t index) {
      nodes_[index].discovered = count++;
      by_discovery_.push_back(index);
      // The successor that is searched last comes first in the layout.
      std::vector<uint32_t> pending = nodes_[index].successors;
      std::ranges::sort(pending, {}, [&](uint32_t to) { return source_position(nodes_[to]); });
      if (branch_order == BranchOrder::else_first) std::ranges::reverse(pending);
      path.emplace_back(index, std::move(pending));
    };
    for (enter(0); !path.empty();) {
      auto& [index, pending] = path.back();
      if (pending.empty()) {
        nodes_[index].last_descendant = count - 1;
        order_.push_back(index);
        path.pop_back();
        continue;
      }
      const uint32_t to = pending.back();
      pending.pop_back();
      nodes_[to].predecessors.push_back(index);
      if (nodes_[to].discovered == kNone) enter(to);
    }
    std::ranges::reverse(order_);
  }

  bool descends(uint32_t node, uint32_t from) const {
    return nodes_[node].discovered >= nodes_[from].discovered &&
           nodes_[node].discovered <= nodes_[from].last_descendant;
  }

  void find_loops() {
    for (auto header = by_discovery_.rbegin(); header != by_discovery_.rend(); ++header) {
      std::vector<uint32_t> work;
      std::ranges::copy_if(nodes_[*header].predecessors, std::back_inserter(work),
                           [&](uint32_t from) { return descends(from, *header); });
      if (work.empty()) continue;
      add_latch(*header, work);
      while (!work.empty()) {
        uint32_t node = work.back();
        work.pop_back();
        while (nodes_[node].loop != kNone) node = nodes_[node].loop;
        if (node == *header || !descends(node, *header)) continue;
        nodes_[node].loop = *header;
        work.insert(work.end(), nodes_[node].predecessors.begin(), nodes_[node].predecessors.end());
      }
    }
  }

  void add_latch(uint32_t header, const std::vector<uint32_t>& sources) {
    const auto latch = static_cast<uint32_t>(nodes_.size());
    const Node& last = nodes_[sources.back()];
    const uint32_t at = last.branch != nullptr ? last.end : last.end - 1;  // the instruction that it is reported as
    nodes_.push_back({.first = at, .end = at, .successors = {header}, .falls_through = true, .predecessors = sources});
    nodes_[header].latch = latch;
    for (const uint32_t source : sources) std::ranges::replace(nodes_[source].successors, header, latch);
  }

  void order_members() {
    for (const uint32_t index : order_) members_[nodes_[index].loop].push_back(index);
  }

  void place(uint32_t index, uint32_t loop) {
    nodes_[index].block = kernel_.blocks.size();
    kernel_.blocks.push_back({.loop = loop});
    placed_.push_back(index);
  }

  void place_members(uint32_t header, uint32_t loop) {
    for (const uint32_t index : members_[header]) {
      if (nodes_[index].latch == kNone) {
        place(index, loop);
        continue;
      }
      const auto inner = static_cast<uint32_t>(kernel_.loops.size());
      kernel_.loops.push_back({.first = static_cast<uint32_t>(kernel_.blocks.size()), .parent = loop});
      place(index, inner);
      place_members(index, inner);
      // Most loops end in their only back edge already.
      const uint32_t latch = nodes_[index].latch;
      Node& last = nodes_[placed_.back()];
      if (nodes_[latch].predecessors == std::vector{placed_.back()} && kernel_.blocks.back().loop == inner &&
          ends_simply(last)) {
        std::ranges::replace(last.successors, latch, index);
      } else {
        place(latch, inner);
      }
      kernel_.loops[inner].end = kernel_.blocks.size();
    }
  }

  bool ends_simply(const Node& node) const {
    return node.first == node.end || !ends_block(routine_.code[node.end - 1]);
  }

  void add_branch(Instruction branch, uint32_t to) {
    branch.argument = to;
    kernel_.code.push_back(branch);
  }

  /// Ends the block so that it reaches its successors; returns a block that it still has to jump to, if any.
  uint32_t close(const Node& node) {
    const uint32_t next = node.block + 1;
    if (node.successors.empty() || (!node.falls_through && node.branch == nullptr)) return kNone;
    uint32_t onward = nodes_[node.successors.back()].block;
    if (node.branch != nullptr && node.falls_through) {
      Instruction branch = *node.branch;
      uint32_t target = nodes_[node.successors.front()].block;
      if (target == next || onward <= node.block) {
        std::swap(target, onward);
        branch.guard_negated = !branch.guard_negated;
      }
      add_branch(branch, target);
    }
    return onward == next && kernel_.code.size() > kernel_.blocks[node.block].first ? kNone : onward;
  }

  void emit(uint32_t first_block) {
    // A block ends at its first branch, so a jump after one needs a block of its own; that renumbers the later ones.
    std::vector<BasicBlock> blocks;
    std::vector<uint32_t> renumbered;
    const auto first_pc = static_cast<uint32_t>(kernel_.code.size());
    for (const uint32_t index : placed_) {
      const Node& node = nodes_[index];
      BasicBlock block = kernel_.blocks[node.block];
      kernel_.blocks[node.block].first = block.first = kernel_.code.size();
      renumbered.push_back(first_block + blocks.size());
      kernel_.code.insert(kernel_.code.end(), routine_.code.begin() + node.first, routine_.code.begin() + node.end);
      const uint32_t jump = close(node);
      if (jump != kNone && kernel_.code.size() > block.first && ends_block(kernel_.code.back())) {
        block.end = kernel_.code.size();
        blocks.push_back(block);
        block.first = block.end;
        if (kernel_.code.back().op == Op::branch && kernel_.code.back().argument <= node.block && block.loop != kNone &&
            kernel_.loops[block.loop].end == node.block + 1) {
          after_loop_.push_back(first_block + blocks.size());
          block.loop = kernel_.loops[block.loop].parent;
        }
      }
      if (jump != kNone) add_branch({.op = Op::branch, .source = routine_.code[node.first].source}, jump);
      block.end = kernel_.code.size();
      blocks.push_back(block);
    }
    renumbered.push_back(first_block + blocks.size());
    resolve_targets(first_pc);
    for (Loop& loop : kernel_.loops) {
      if (loop.first < first_block) continue;
      loop.first = renumbered[loop.first - first_block];
      loop.end = renumbered[loop.end - first_block];
      if (std::ranges::binary_search(after_loop_, loop.end - 1)) --loop.end;
    }
    kernel_.blocks.resize(first_block);
    kernel_.blocks.insert(kernel_.blocks.end(), blocks.begin(), blocks.end());
    link_blocks(first_block);
    routine_.entry = first_pc;
  }

  void resolve_targets(uint32_t first_pc) {
    for (uint32_t pc = first_pc; pc < kernel_.code.size(); ++pc) {
      Instruction& instruction = kernel_.code[pc];
      instruction.pc = pc;
      if (instruction.op == Op::branch) instruction.argument = kernel_.blocks[instruction.argument].first;
    }
    for (const uint32_t index : placed_) {
      const Node& node = nodes_[index];
      if (node.first == node.end || routine_.code[node.end - 1].op != Op::branch_table) continue;
      auto& targets =
          const_cast<std::vector<uint32_t>&>(routine_.code[node.end - 1].detail_as<std::vector<uint32_t>>());
      for (size_t entry = 0; entry < targets.size(); ++entry)
        targets[entry] = kernel_.blocks[nodes_[node.successors[entry]].block].first;
    }
  }

  void link_blocks(uint32_t first_block) {
    for (uint32_t index = first_block; index < kernel_.blocks.size(); ++index)
      kernel_.block_of.resize(kernel_.blocks[index].end, index);
    for (uint32_t index = first_block; index < kernel_.blocks.size(); ++index) {
      std::vector<uint32_t>& successors = kernel_.blocks[index].successors;
      const Instruction& last = kernel_.code[kernel_.blocks[index].end - 1];
      if (last.op == Op::branch) successors.push_back(kernel_.block_of[last.argument]);
      if (last.op == Op::branch_table) {
        for (const uint32_t target : last.detail_as<std::vector<uint32_t>>())
          successors.push_back(kernel_.block_of[target]);
      }
      if (!ends_block(last) || last.guard) successors.push_back(index + 1);
      std::ranges::sort(successors);
      successors.erase(std::unique(successors.begin(), successors.end()), successors.end());
    }
  }

  Kernel& kernel_;
  Routine& routine_;
  std::vector<Node> nodes_;
  std::vector<uint32_t> by_discovery_, order_, placed_, after_loop_;
  std::unordered_map<uint32_t, std::vector<uint32_t>> members_;  // of each loop, by its header, in order
};

}  // namespace

void lay_out(Kernel& kernel, Routine& routine, BranchOrder branch_order) { Layout(kernel, routine).run(branch_order); }

}  // namespace heddle

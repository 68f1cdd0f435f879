// The layout of a kernel makes SSA construction one pass: when a block's turn comes, all of its forward edges are
// known.
#include "jit/compiler/graph.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "isa/lanewise.h"
#include "jit/compiler/lane_library.h"
#include "jit/compiler/step_kinds.h"
#include "support/error.h"

namespace heddle::jit {
namespace {

ValueType type_of(Width width) { return {bits_of(width)}; }

class GraphBuilder {
 public:
  GraphBuilder(const Recipe& recipe, LaneLibrary& library)
      : recipe_(recipe), kernel_(*recipe.kernel), library_(library) {}

  Graph build() {
    split_blocks();
    graph_.entry = block_at_.at(kernel_.entry);
    for (current_ = graph_.entry; current_ < graph_.blocks.size(); ++current_) {
      if (current_ == graph_.entry || !arrivals_[current_].empty()) build_block();
    }
    return std::move(graph_);
  }

 private:
  /// A forward edge, and what it brings for each live register of its target.
  struct Arrival {
    uint32_t from = 0, edge = 0;
    std::vector<NodeId> values;
  };

  GraphBlock& block() { return graph_.blocks[current_]; }

  uint32_t first_pc(const Loop& loop) const { return kernel_.blocks[loop.first].first; }
  uint32_t end_pc(const Loop& loop) const { return kernel_.blocks[loop.end - 1].end; }
  bool is_inside(uint32_t index, uint32_t loop) const {
    return loop == kNone ||
           (index >= block_at_.at(first_pc(kernel_.loops[loop])) && index < block_at_.at(end_pc(kernel_.loops[loop])));
  }

  void split_blocks() {
    const auto start = [&](uint32_t pc, const BasicBlock& within) {
      graph_.blocks.push_back({.first_pc = pc, .loop = within.loop});
      end_pcs_.push_back(within.end);
      live_in_.push_back(kernel_.live_before(pc));
    };
    for (const BasicBlock& basic : kernel_.blocks) {
      if (basic.first == basic.end) continue;
      block_at_[basic.first] = graph_.blocks.size();
      start(basic.first, basic);
      for (uint32_t pc = basic.first; pc < basic.end; ++pc) {
        if (is_plain_barrier(recipe_, kernel_.code[pc])) start(pc + 1, basic);
      }
    }
    block_at_[kernel_.code.size()] = graph_.blocks.size();
    for (const Loop& loop : kernel_.loops) {
      uint32_t& end = graph_.blocks[block_at_.at(first_pc(loop))].loop_end;
      end = std::max(end == kNone ? 0 : end, block_at_.at(end_pc(loop)));
    }
    arrivals_.resize(graph_.blocks.size());
  }

  NodeId add(Operation operation) {
    graph_.nodes.push_back({std::move(operation), current_, pc_});
    return graph_.nodes.size() - 1;
  }

  NodeId invariant(Opcode opcode, ValueType type, uint64_t immediate) {
    const auto [entry, is_new] = invariants_.try_emplace({opcode, type.bits, type.floating, immediate});
    if (is_new) {
      entry->second = graph_.nodes.size();
      graph_.nodes.push_back({{opcode, type, {}, immediate}});
    }
    return entry->second;
  }

  NodeId read(const Operand& operand) {
    const ValueType type = type_of(operand.width);
    if (operand.kind == Operand::Kind::address) return invariant(Opcode::address, type, operand.offset);
    if (operand.kind == Operand::Kind::constant) {
      return invariant(Opcode::constant, type, constant_value(kernel_, operand));
    }
    const auto held = registers_.find(operand.offset);
    const bool written = operand && held != registers_.end() && graph_.nodes[held->second].type.bits == type.bits;
    return written ? held->second : invariant(Opcode::constant, type, 0);
  }

  void build_block() {
    block().reachable = true;
    pc_ = block().first_pc;
    join_arrivals();

    for (; pc_ < end_pcs_[current_]; ++pc_) {
      const Instruction& instruction = kernel_.code[pc_];
      block().last_pc = pc_;
      if (instruction.op == Op::branch || instruction.op == Op::exit) return end_with_branch(instruction);
      if (instruction.op == Op::branch_table || instruction.op == Op::ret || recipe_.cautions[pc_] == Caution::left)
        return add_edge({Edge::Kind::leave});
      if (is_plain_barrier(recipe_, instruction)) {
        block().ends_in_barrier = graph_.blocks[current_ + 1].follows_barrier = true;
        return add_forward_edge(current_ + 1);
      }
      add_step(instruction);
    }
    block().last_pc = pc_;

    add_edge_to(pc_, false);
  }

  std::set<uint32_t> registers_written_in_loop() const {
    std::set<uint32_t> written;
    const GraphBlock& header = graph_.blocks[current_];
    if (!header.is_header()) return written;
    for (uint32_t pc = header.first_pc; pc < end_pcs_[header.loop_end - 1]; ++pc) {
      for (const Operand& result : kernel_.code[pc].results()) written.insert(result.offset);
    }
    return written;
  }

  void join_arrivals() {
    registers_.clear();
    const std::set<uint32_t> written = registers_written_in_loop();
    const std::vector<Arrival>& arrivals = arrivals_[current_];
    for (size_t i = 0; i < live_in_[current_].size(); ++i) {
      const Operand& reg = live_in_[current_][i];
      NodeId node = arrivals.empty() ? read(reg) : arrivals[0].values[i];
      const uint32_t defined_in = graph_.nodes[node].block;
      // Lanes leave a loop at different times, so what they take along needs a phi even if it has one source.
      const bool leaves_loop = defined_in != kNone && !is_inside(current_, graph_.blocks[defined_in].loop);
      const bool differs = std::ranges::any_of(arrivals, [&](const Arrival& one) { return one.values[i] != node; });
      if (leaves_loop || differs || written.contains(reg.offset)) {
        node = add({Opcode::phi, type_of(reg.width)});
        block().phis.push_back(node);
        for (const Arrival& one : arrivals) {
          graph_.blocks[one.from].edges[one.edge].copies.push_back({node, one.values[i]});
        }
      }
      block().entry.push_back({reg, node});
    }
    for (const Binding& binding : block().entry) registers_[binding.reg.offset] = binding.node;
  }

  void end_with_branch(const Instruction& instruction) {
    const bool is_exit = instruction.op == Op::exit;
    if (is_exit) {
      add_edge({recipe_.cautions[pc_] == Caution::left ? Edge::Kind::leave : Edge::Kind::exit});
    } else {
      add_edge_to(instruction.argument, instruction.waits);
    }
    if (!instruction.guard || (!is_exit && instruction.argument == pc_ + 1)) return;
    block().condition = read(instruction.guard);
    add_edge_to(pc_ + 1, false);
    if (!instruction.guard_negated) return;
    std::swap(block().edges[0], block().edges[1]);
    for (const Edge& edge : block().edges) {
      if (edge.kind == Edge::Kind::forward) arrivals_[edge.target].back().edge ^= 1;
    }
  }

  void add_edge(Edge edge) { block().edges.push_back(std::move(edge)); }

  /// Whether the edge goes into a loop anywhere but at its header.
  bool enters_sideways(uint32_t target) const {
    for (uint32_t loop = graph_.blocks[target].loop; !is_inside(current_, loop); loop = kernel_.loops[loop].parent) {
      if (target != block_at_.at(first_pc(kernel_.loops[loop]))) return true;
    }
    return false;
  }

  void add_forward_edge(uint32_t target) {
    Arrival& arrival = arrivals_[target].emplace_back(current_, block().edges.size());
    for (const Operand& reg : live_in_[target]) arrival.values.push_back(read(reg));
    add_edge({Edge::Kind::forward, target});
  }

  void add_edge_to(uint32_t pc, bool waits) {
    const uint32_t target = block_at_.at(pc);
    if (target == graph_.blocks.size()) return add_edge({Edge::Kind::leave});
    const GraphBlock& to = graph_.blocks[target];
    if (target > current_) return enters_sideways(target) ? add_edge({Edge::Kind::leave}) : add_forward_edge(target);
    if (waits || to.loop_end != current_ + 1 || !to.reachable) return add_edge({Edge::Kind::leave});
    Edge edge{Edge::Kind::back, target};
    for (const auto& [reg, node] : to.entry) {
      if (graph_.nodes[node].block == target) edge.copies.push_back({node, read(reg)});
    }
    add_edge(std::move(edge));
  }

  NodeId expand(const LaneCode& code, const std::vector<NodeId>& inputs) {
    std::vector<NodeId> nodes;
    for (Operation operation : code.operations) {
      for (NodeId& operand : operation.operands) operand = nodes[operand];
      if (operation.opcode == Opcode::input) {
        nodes.push_back(inputs[operation.immediate]);
      } else if (operation.opcode == Opcode::constant) {
        nodes.push_back(invariant(Opcode::constant, operation.type, operation.immediate));
      } else {
        nodes.push_back(add(std::move(operation)));
      }
    }
    return nodes[code.result];
  }

  /// A step of its own, since a step's nodes follow its action.
  NodeId add_shuffle_source(const Step& shuffle) {
    const LaneCode* code = library_.find(*shuffle.instruction->detail_as<Collective>().source);
    if (code == nullptr) throw Error("the compiler lacks the meaning of shuffles");
    Step step{.instruction = shuffle.instruction, .first_node = static_cast<NodeId>(graph_.nodes.size())};
    const NodeId source = expand(*code, {invariant(Opcode::lane, {}, 0), shuffle.inputs[1], shuffle.inputs[2]});
    step.end_node = graph_.nodes.size();
    block().steps.push_back(std::move(step));
    return source;
  }

  void add_step(const Instruction& instruction) {
    const LaneCode* code =
        instruction.op == Op::lanewise ? library_.find(instruction.detail_as<LaneFunction>()) : nullptr;
    Step step{code != nullptr ? Step::Kind::compute : step_kind(recipe_, instruction), &instruction};
    if (instruction.guard) step.guard = read(instruction.guard);
    for (const Operand& input : instruction.inputs()) step.inputs.push_back(read(input));
    if (step.kind == Step::Kind::collective && instruction.detail_as<Collective>().source != nullptr)
      step.source = add_shuffle_source(step);
    step.first_node = graph_.nodes.size();
    for (const Operand& reg : instruction.results()) {
      NodeId value = code != nullptr ? expand(*code, step.inputs) : add({Opcode::result, type_of(reg.width)});
      step.results.push_back(value);
      if (!instruction.overwrites(reg)) {
        NodeId otherwise = read(reg);
        if (instruction.guard_negated) std::swap(value, otherwise);
        value = add({Opcode::select, type_of(reg.width), {step.guard, value, otherwise}});
      }
      step.writes.push_back({reg, value});
    }
    step.end_node = graph_.nodes.size();
    for (const Binding& write : step.writes) registers_[write.reg.offset] = write.node;
    block().steps.push_back(std::move(step));
  }

  const Recipe& recipe_;
  const Kernel& kernel_;
  LaneLibrary& library_;
  Graph graph_;
  uint32_t current_ = 0, pc_ = 0;
  std::unordered_map<uint32_t, uint32_t> block_at_;  // by pc
  std::vector<uint32_t> end_pcs_;                    // of the basic blocks that they are parts of
  std::vector<std::vector<Operand>> live_in_;
  std::vector<std::vector<Arrival>> arrivals_;
  std::unordered_map<uint32_t, NodeId> registers_;  // by offset
  std::map<std::tuple<Opcode, uint8_t, bool, uint64_t>, NodeId> invariants_;
};

}  // namespace

Graph build_graph(const Recipe& recipe, LaneLibrary& library) { return GraphBuilder(recipe, library).build(); }

}  // namespace heddle::jit

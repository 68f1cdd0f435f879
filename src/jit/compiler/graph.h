// A kernel in SSA form, as one thread sees it. Every value that crosses from one block to another is in a register of
// the interpreter there, which is what lets a warp change tiers.
#pragma once

#include <vector>

#include "jit/compiler/operation.h"
#include "jit/image.h"

namespace heddle::jit {

class LaneLibrary;

struct Node : Operation {
  uint32_t block = kNone;  // none for those that never change
  uint32_t pc = 0;
};

struct Binding {
  Operand reg;
  NodeId node = 0;
};

/// One instruction. It acts, which sets its results, and then its nodes are computed in order.
struct Step {
  enum class Kind : uint8_t {
    compute,
    special,
    parameter,
    load,
    store,
    atomic,
    collective,
    call,   // Instruction::run
    leave,  // only the interpreter can do it
  };
  Kind kind = Kind::compute;
  const Instruction* instruction = nullptr;
  NodeId guard = kNone;
  NodeId source = kNone;  // of a shuffle: as Collective::source gives it
  std::vector<NodeId> inputs, results;
  NodeId first_node = 0, end_node = 0;
  std::vector<Binding> writes;

  bool is_access() const { return kind >= Kind::load && kind <= Kind::atomic; }
};

struct Edge {
  struct Copy {
    NodeId phi = 0, value = 0;
  };
  enum class Kind : uint8_t { forward, back, exit, leave };
  Kind kind = Kind::forward;
  uint32_t target = kNone;
  std::vector<Copy> copies;

  bool has_target() const { return kind == Kind::forward || kind == Kind::back; }
};

/// A basic block, or the part of one between barriers.
struct GraphBlock {
  uint32_t first_pc = 0;
  uint32_t last_pc = 0;  // of the branch or barrier that ends it; without one, of the next block
  uint32_t loop = kNone;
  uint32_t loop_end = kNone;  // set on a loop's header: the first block after the loop
  bool reachable = false, follows_barrier = false, ends_in_barrier = false;
  std::vector<Binding> entry;
  std::vector<NodeId> phis;
  std::vector<Step> steps;
  NodeId condition = kNone;  // picks the first of two edges if it holds
  std::vector<Edge> edges;

  bool is_header() const { return loop_end != kNone; }
};

struct Graph {
  std::vector<Node> nodes;
  std::vector<GraphBlock> blocks;  // by ascending pc
  uint32_t entry = 0;
};

Graph build_graph(const Recipe& recipe, LaneLibrary& library);

}  // namespace heddle::jit

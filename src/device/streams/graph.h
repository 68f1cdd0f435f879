// Graphs of work. A launch submits each node after its dependencies and nothing else, so branches are unordered.
#pragma once

#include <unordered_map>

#include "device/handles.h"
#include "device/streams/queue.h"

namespace heddle::device {

struct Machine;

/// What reports call the stream of a graph's task.
constexpr const char* kInGraph = "a graph";

class Graph;
struct Event;
struct Stream;

/// The value of an attribute that affects only speed. It is kept for the program to read back.
using Hint = std::array<std::byte, 64>;

struct NoAction {};
struct ChildGraph {
  std::shared_ptr<Graph> graph;
};
struct RecordEvent {
  std::shared_ptr<Event> event;
};
struct WaitForEvent {
  std::shared_ptr<Event> event;
};
/// Runs a body as a value says. Kernels set the value, a word of device memory.
struct Conditional {
  enum class Kind : uint8_t { branch, loop, choice };
  Kind kind = Kind::branch;
  uint64_t condition = 0;
  std::vector<std::shared_ptr<Graph>> bodies;
};
using Action = std::variant<NoAction, Work, ChildGraph, RecordEvent, WaitForEvent, Conditional>;

struct Node {
  Graph* graph = nullptr;
  uint64_t id = 0, original = 0;  // `original` is the id of the node that this one was cloned from
  Action action;
  std::vector<Node*> dependencies;
  unsigned device = 0;
  bool enabled = true;
  HostStack added_at;
  std::map<int, Hint> hints;
  std::vector<void*> lent;  // an array that the program was given: a kernel's arguments, a conditional's bodies
};

class Graph {
 public:
  static constexpr const char* kNoun = "a graph";

  explicit Graph(Machine& machine) : machine_(machine) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  Node& add(Action action, std::vector<Node*> dependencies, unsigned device);
  void remove(const Node& node);
  const std::vector<std::unique_ptr<Node>>& nodes() const { return nodes_; }
  /// Nested graphs are cloned too.
  std::shared_ptr<Graph> clone() const;
  /// Also looks in nested graphs. Null if there is none.
  Node* find_clone_of(const Node& original) const;
  /// Dependencies first, and otherwise in the order of creation. Refuses a cycle.
  std::vector<const Node*> sorted() const;
  /// A graph with nodes that allocate or free owns their addresses, so CUDA lets nothing copy it or take it apart.
  void require_no_allocations() const;

  std::vector<std::shared_ptr<void>> retained;                  // the program's objects that live as long as this
  std::vector<std::pair<uint64_t, uint32_t>> condition_resets;  // values that each launch starts with
  std::weak_ptr<struct Executable> executable;                  // the latest that was made from it

 private:
  Machine& machine_;
  std::vector<std::unique_ptr<Node>> nodes_;
};

/// The graphs that an action holds.
std::vector<std::shared_ptr<Graph>> nested_graphs(const Action& action);

struct Executable {
  static constexpr const char* kNoun = "an executable graph";

  std::shared_ptr<Graph> graph;
  uint64_t flags = 0;
  bool frees_on_launch = false;
  Clock last_launch;
  std::optional<HostStack> failed_update;  // if none has succeeded since
};

void launch(Executable& executable, Stream& stream);

/// What the program holds of graphs.
class Graphs {
 public:
  explicit Graphs(Machine& machine) : machine_(machine) {}

  std::unordered_map<const void*, Node*> nodes;  // declared first: a dying graph takes its nodes out
  Handles<Graph, Status::invalid_value> graphs;
  Handles<Executable, Status::invalid_value> executables;
  std::map<uint64_t, uint64_t> planned;  // the sizes of allocation nodes, by address
  bool some_failed = false;              // a capture or an instantiation, which explains a null handle

  Node& node(const void* handle) const;
  /// Fixes the address that an allocation node will have in every launch.
  uint64_t plan_allocation(Request& request);
  bool will_allocate(uint64_t address) const;

 private:
  Machine& machine_;
};

}  // namespace heddle::device

#include "device/streams/graph.h"

#include <cstring>
#include <queue>
#include <unordered_set>

#include "device/findings.h"
#include "device/machine.h"

namespace heddle::device {
namespace {

struct GraphLaunch {
  std::string name;
  HostStack stack;
};

/// Graphs have no names, so they are told apart by the order of their first launches.
std::string name_of(const Executable& executable) {
  static auto& numbers = *new std::map<std::weak_ptr<Graph>, size_t, std::owner_less<>>;
  static size_t launched = 0;
  if (!numbers.contains(executable.graph)) {
    std::erase_if(numbers, [](const auto& entry) { return entry.first.expired(); });
    numbers[executable.graph] = ++launched;
  }
  return std::string(kInGraph) + " (number " + std::to_string(numbers[executable.graph]) + ")";
}

void run(Machine& machine, const Graph& graph, Position& position, const GraphLaunch& origin);

uint32_t read_condition(Machine& machine, uint64_t address, const Position& position) {
  machine.queue.finish(position.clock);
  uint32_t value = 0;
  std::memcpy(&value, required(machine.memory.find(address)).bytes, sizeof value);
  return value;
}

void run(Machine& machine, const Conditional& conditional, unsigned device, Position& position,
         const GraphLaunch& origin) {
  const auto& bodies = conditional.bodies;
  if (conditional.kind == Conditional::Kind::loop) {
    while (read_condition(machine, conditional.condition, position) != 0 &&
           machine.devices[device].failure == Status::success) {
      run(machine, *bodies[0], position, origin);
    }
    return;
  }
  const uint32_t value = read_condition(machine, conditional.condition, position);
  const uint32_t body = conditional.kind == Conditional::Kind::choice ? value : uint32_t{value == 0};
  if (body < bodies.size()) run(machine, *bodies[body], position, origin);
}

void run(Machine& machine, const Node& node, Position& position, const GraphLaunch& origin) {
  if (!node.enabled) return;
  if (const auto* work = std::get_if<Work>(&node.action)) {
    // The line that added a node tells it from the others; the line that launched the graph does not.
    machine.queue.submit(*work, position, {node.device, origin.name, node.added_at});
  } else if (const auto* child = std::get_if<ChildGraph>(&node.action)) {
    run(machine, *child->graph, position, origin);
  } else if (const auto* conditional = std::get_if<Conditional>(&node.action)) {
    run(machine, *conditional, node.device, position, origin);
  } else if (const auto* record = std::get_if<RecordEvent>(&node.action)) {
    Event& event = *record->event;
    event.capture.reset();
    event.clock = position.clock;
    event.recorded = std::chrono::steady_clock::now();
  } else if (const auto* wait = std::get_if<WaitForEvent>(&node.action)) {
    position.clock.join(wait->event->clock);
  }
}

void run(Machine& machine, const Graph& graph, Position& position, const GraphLaunch& origin) {
  for (const auto& [address, value] : graph.condition_resets) {
    const FillWork reset{.to = {address}, .extent = {sizeof value}, .value = value, .element_size = sizeof value};
    machine.queue.submit(reset, position, {required(machine.memory.find(address)).device, origin.name, origin.stack});
  }
  position.overlap.reset();
  const Position start = position;
  std::unordered_map<const Node*, Position> ends;
  for (const Node* node : graph.sorted()) {
    Position end = node->dependencies.empty() ? start : ends[node->dependencies[0]];
    for (const Node* dependency : node->dependencies) end.clock.join(ends[dependency].clock);
    run(machine, *node, end, origin);
    position.clock.join(end.clock);
    ends[node] = std::move(end);
  }
}

/// An allocation node cannot run while the memory from its last launch is still live.
void free_leftovers(Machine& machine, const Executable& executable, Position& position, const GraphLaunch& origin) {
  for (const auto& node : executable.graph->nodes()) {
    const auto* allocation = std::get_if<AllocateWork>(std::get_if<Work>(&node->action));
    if (allocation == nullptr) continue;
    machine.queue.finish(position.clock);
    if (machine.memory.find(allocation->request.address) == nullptr) continue;
    if (!executable.frees_on_launch) throw misuse(Status::invalid_value, "graph-allocation-still-live");
    machine.queue.submit(FreeWork{allocation->request.address}, position, {node->device, origin.name, origin.stack});
  }
}

}  // namespace

std::vector<std::shared_ptr<Graph>> nested_graphs(const Action& action) {
  if (const auto* child = std::get_if<ChildGraph>(&action)) return {child->graph};
  if (const auto* conditional = std::get_if<Conditional>(&action)) return conditional->bodies;
  return {};
}

Graph::~Graph() {
  for (const auto& node : nodes_) machine_.graphs.nodes.erase(node.get());
}

Node& Graph::add(Action action, std::vector<Node*> dependencies, unsigned device) {
  static uint64_t count = 0;
  for (const Node* dependency : dependencies) require(dependency->graph == this);
  require(dependencies.size() < 2 ||
          std::unordered_set(dependencies.begin(), dependencies.end()).size() == dependencies.size());
  nodes_.push_back(std::make_unique<Node>(Node{.graph = this,
                                               .id = ++count,
                                               .action = std::move(action),
                                               .dependencies = std::move(dependencies),
                                               .device = device,
                                               .added_at = machine_.stack_if_checking()}));
  return *(machine_.graphs.nodes[nodes_.back().get()] = nodes_.back().get());
}

void Graph::remove(const Node& node) {
  for (const auto& other : nodes_) std::erase(other->dependencies, &node);
  machine_.graphs.nodes.erase(&node);
  std::erase_if(nodes_, [&](const auto& other) { return other.get() == &node; });
}

std::shared_ptr<Graph> Graph::clone() const {
  auto copy = std::make_shared<Graph>(machine_);
  copy->retained = retained;
  copy->condition_resets = condition_resets;
  std::unordered_map<const Node*, Node*> twins;
  for (const auto& node : nodes_) {
    Node& twin = *(twins[node.get()] = &copy->add(node->action, {}, node->device));
    twin.original = node->id;
    twin.added_at = node->added_at;
    twin.hints = node->hints;
    if (auto* child = std::get_if<ChildGraph>(&twin.action)) child->graph = child->graph->clone();
    if (auto* conditional = std::get_if<Conditional>(&twin.action)) {
      for (auto& body : conditional->bodies) body = body->clone();
    }
  }
  for (const auto& node : nodes_) {
    for (const Node* dependency : node->dependencies) twins[node.get()]->dependencies.push_back(twins[dependency]);
  }
  return copy;
}

Node* Graph::find_clone_of(const Node& original) const {
  for (const auto& node : nodes_) {
    if (node->original == original.id) return node.get();
    for (const auto& nested : nested_graphs(node->action)) {
      if (Node* found = nested->find_clone_of(original)) return found;
    }
  }
  return nullptr;
}

std::vector<const Node*> Graph::sorted() const {
  struct Links {
    size_t unmet = 0;
    std::vector<const Node*> dependents;
  };
  std::unordered_map<const Node*, Links> links;
  const auto is_younger = [](const Node* a, const Node* b) { return a->id > b->id; };
  std::priority_queue<const Node*, std::vector<const Node*>, decltype(is_younger)> ready;
  for (const auto& node : nodes_) {
    links[node.get()].unmet = node->dependencies.size();
    for (const Node* dependency : node->dependencies) links[dependency].dependents.push_back(node.get());
    if (node->dependencies.empty()) ready.push(node.get());
  }
  std::vector<const Node*> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const Node* dependent : links[order.back()].dependents) {
      if (--links[dependent].unmet == 0) ready.push(dependent);
    }
  }
  require(order.size() == nodes_.size());
  return order;
}

void Graph::require_no_allocations() const {
  for (const auto& node : nodes_) {
    const Work* work = std::get_if<Work>(&node->action);
    if (std::get_if<AllocateWork>(work) != nullptr || std::get_if<FreeWork>(work) != nullptr) {
      throw misuse(Status::not_supported, "graph-with-allocations-copied");
    }
  }
}

void launch(Executable& executable, Stream& stream) {
  forbid_capture(stream);
  if (executable.failed_update) {
    stream.machine.journal.record(
        {.kind = Kind::api_misuse,
         .cause = "graph-update-ignored",
         .sites = {host_site(Role::fault), host_site(Role::signal, *executable.failed_update)}});
  }
  const GraphLaunch origin{name_of(executable), stream.machine.stack_if_checking()};
  enqueue(stream, [&](Position& position) {
    position.clock.join(executable.last_launch);
    free_leftovers(stream.machine, executable, position, origin);
    run(stream.machine, *executable.graph, position, origin);
    executable.last_launch = position.clock;
  });
  // The program may destroy the graph now, and with it the objects that its host functions use.
  if (!executable.graph->retained.empty()) stream.machine.queue.call_host_functions(executable.last_launch);
}

Node& Graphs::node(const void* handle) const {
  const auto found = nodes.find(handle);
  require(found != nodes.end());
  return *found->second;
}

uint64_t Graphs::plan_allocation(Request& request) {
  require(request.size != 0);
  require(request.size <= memory_per_device(), Status::out_of_memory);
  request.pool = machine_.devices[request.device].graph_pool;
  request.address = machine_.memory.reserve(request.size);
  planned[request.address] = request.size;
  return request.address;
}

bool Graphs::will_allocate(uint64_t address) const {
  const auto next = planned.upper_bound(address);
  return next != planned.begin() && address - std::prev(next)->first < std::prev(next)->second;
}

}  // namespace heddle::device

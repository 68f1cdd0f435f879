// Graphs.
#include "cuda/runtime/graphs.h"

#include <fmt/format.h>

#include "support/demangle.h"
#include "support/files.h"

using namespace heddle::runtime;

namespace {

/// CUDA's convention for lists: without an array the call gives the length, and with one it fills what fits.
void list_nodes(const std::vector<const Node*>& nodes, cudaGraphNode_t* handles, cudaGraphEdgeData* edges,
                size_t* count) {
  const size_t room = required(count);
  *count = handles != nullptr ? std::min(room, nodes.size()) : nodes.size();
  for (size_t i = 0; handles != nullptr && i < room; ++i) {
    handles[i] = i < nodes.size() ? reinterpret_cast<cudaGraphNode_t>(const_cast<Node*>(nodes[i])) : nullptr;
    if (edges != nullptr) edges[i] = {};
  }
}

template <class Predicate>
std::vector<const Node*> nodes_where(const Graph& graph, Predicate holds) {
  std::vector<const Node*> nodes;
  for (const auto& node : graph.nodes()) {
    if (holds(*node)) nodes.push_back(node.get());
  }
  return nodes;
}

bool depends_on(const Node& node, const Node& other) { return std::ranges::count(node.dependencies, &other) != 0; }

cudaError_t change_edges(cudaGraph_t graph, const cudaGraphNode_t* from, const cudaGraphNode_t* to,
                         const cudaGraphEdgeData* edges, size_t count, bool adds) {
  return submit(kGraphRefused, [&] {
    const std::vector<Node*> sources = nodes_of(from, edges, count), targets = nodes_of(to, nullptr, count);
    for (size_t i = 0; i < count; ++i) {
      require(sources[i]->graph == &graph_of(graph) && targets[i]->graph == &graph_of(graph));
      require(sources[i] != targets[i] && depends_on(*targets[i], *sources[i]) != adds);
      if (adds) {
        targets[i]->dependencies.push_back(sources[i]);
      } else {
        graph_of(graph).require_no_allocations();
        std::erase(targets[i]->dependencies, sources[i]);
      }
    }
  });
}

/// Nodes are paired in the order of their creation.
cudaGraphExecUpdateResult compare(const Graph& old, const Graph& fresh, const Node*& culprit) {
  if (old.nodes().size() != fresh.nodes().size()) return cudaGraphExecUpdateErrorTopologyChanged;
  std::unordered_map<const Node*, const Node*> twins;
  for (size_t i = 0; i < old.nodes().size(); ++i) twins[fresh.nodes()[i].get()] = old.nodes()[i].get();
  for (const auto& node : fresh.nodes()) {
    culprit = node.get();
    const Node& twin = *twins[culprit];
    const auto old_nested = nested_graphs(twin.action), fresh_nested = nested_graphs(node->action);
    if (type_of(twin.action) != type_of(node->action)) return cudaGraphExecUpdateErrorNodeTypeChanged;
    if (!can_update(twin.action, node->action)) return cudaGraphExecUpdateErrorParametersChanged;
    if (old_nested.size() != fresh_nested.size() ||
        !std::ranges::equal(twin.dependencies, node->dependencies, {}, {}, [&](Node* n) { return twins[n]; })) {
      return cudaGraphExecUpdateErrorTopologyChanged;
    }
    for (size_t i = 0; i < old_nested.size(); ++i) {
      if (const auto result = compare(*old_nested[i], *fresh_nested[i], culprit)) return result;
    }
  }
  culprit = nullptr;
  return cudaGraphExecUpdateSuccess;
}

/// The program goes on naming the executable's nodes by the graph that it was first made from.
void keep_identities(const Graph& old, const Graph& fresh) {
  for (size_t i = 0; i < old.nodes().size(); ++i) {
    const Node& before = *old.nodes()[i];
    Node& after = *fresh.nodes()[i];
    after.original = before.original;
    after.enabled = before.enabled;
    const auto old_nested = nested_graphs(before.action), fresh_nested = nested_graphs(after.action);
    for (size_t j = 0; j < old_nested.size(); ++j) keep_identities(*old_nested[j], *fresh_nested[j]);
  }
}

std::string label_of(const Node& node) {
  constexpr std::array kNames{"kernel", "memcpy", "memset", "host",  "graph", "empty", "wait",
                              "record", "",       "",       "alloc", "free",  "",      "conditional"};
  const auto* launch = std::get_if<KernelWork>(std::get_if<Work>(&node.action));
  return launch != nullptr ? heddle::demangle(launch->function->name) : kNames.at(type_of(node.action));
}

/// The failure that left the program without a graph has been reported.
void excuse_if_null(const void* handle) {
  if (handle == nullptr && machine().graphs.some_failed) throw already_reported(Status::invalid_value);
}

struct UserObject {
  uint64_t references = 0;         // the program's
  std::shared_ptr<void> resource;  // null without such references
  std::weak_ptr<void> shared;      // with graphs
};

Handles<UserObject, Status::invalid_value>& user_objects() {
  static auto& objects = *new Handles<UserObject, Status::invalid_value>;
  return objects;
}

void release(cudaUserObject_t handle, unsigned count) {
  UserObject& object = user_objects()[handle];
  require(count != 0 && count <= object.references);
  if ((object.references -= count) == 0) object.resource.reset();
}

}  // namespace

Node& heddle::runtime::node_of(cudaGraphExec_t executable, cudaGraphNode_t original) {
  return required(executable_of(executable).graph->find_clone_of(node_of(original)));
}

std::vector<Node*> heddle::runtime::nodes_of(const cudaGraphNode_t* handles, const cudaGraphEdgeData* edges,
                                             size_t count) {
  require(handles != nullptr || count == 0);
  std::vector<Node*> nodes;
  for (size_t i = 0; i < count; ++i) {
    if (edges != nullptr && std::bit_cast<uint64_t>(edges[i]) != 0) throw Unsupported("programmatic edges in graphs");
    nodes.push_back(&node_of(handles[i]));
  }
  return nodes;
}

cudaGraphNodeType heddle::runtime::type_of(const Action& action) {
  // In the order of the variants. Native work stands for a library's kernel.
  constexpr std::array kOfAction{cudaGraphNodeTypeEmpty,     cudaGraphNodeTypeKernel,
                                 cudaGraphNodeTypeGraph,     cudaGraphNodeTypeEventRecord,
                                 cudaGraphNodeTypeWaitEvent, cudaGraphNodeTypeConditional};
  constexpr std::array kOfWork{cudaGraphNodeTypeKernel, cudaGraphNodeTypeMemcpy,   cudaGraphNodeTypeMemset,
                               cudaGraphNodeTypeHost,   cudaGraphNodeTypeMemAlloc, cudaGraphNodeTypeMemFree,
                               cudaGraphNodeTypeKernel};
  static_assert(kOfAction.size() == std::variant_size_v<Action> && kOfWork.size() == std::variant_size_v<Work>);
  const auto* work = std::get_if<Work>(&action);
  return work != nullptr ? kOfWork[work->index()] : kOfAction[action.index()];
}

bool heddle::runtime::can_update(const Action& old, const Action& fresh) {
  const auto* before = std::get_if<FillWork>(std::get_if<Work>(&old));
  const auto* after = std::get_if<FillWork>(std::get_if<Work>(&fresh));
  if (before == nullptr || after == nullptr) return true;
  const auto shape = [](const FillWork& fill) { return std::tuple(fill.extent.width, fill.to.row, fill.element_size); };
  return before->extent.height == after->extent.height &&
         (before->extent.height == 1 || shape(*before) == shape(*after));
}

cudaGraph_t heddle::runtime::handle_of(const std::shared_ptr<Graph>& graph) {
  return reinterpret_cast<cudaGraph_t>(&machine().graphs.graphs.add(graph));
}

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned flags) {
  return api([&] {
    require(graph != nullptr && flags == 0);
    *graph = handle_of(std::make_shared<Graph>(machine()));
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return api([&] { machine().graphs.graphs.remove(graph); });
}

cudaError_t cudaGraphClone(cudaGraph_t* clone, cudaGraph_t original) {
  return submit(kGraphRefused, [&] {
    graph_of(original).require_no_allocations();
    required(clone) = handle_of(graph_of(original).clone());
  });
}

cudaError_t cudaGraphNodeFindInClone(cudaGraphNode_t* node, cudaGraphNode_t original, cudaGraph_t clone) {
  return api([&] { hand_out(node, required(graph_of(clone).find_clone_of(node_of(original)))); });
}

cudaError_t cudaGraphDestroyNode(cudaGraphNode_t handle) {
  return submit(kGraphRefused, [&] {
    const Node& node = node_of(handle);
    node.graph->require_no_allocations();
    node.graph->remove(node);
  });
}

cudaError_t cudaGraphNodeGetType(cudaGraphNode_t node, cudaGraphNodeType* type) {
  return api([&] { required(type) = type_of(node_of(node).action); });
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  return api(
      [&] { list_nodes(nodes_where(graph_of(graph), [](const Node&) { return true; }), nodes, nullptr, count); });
}

cudaError_t cudaGraphGetRootNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  const auto is_root = [](const Node& node) { return node.dependencies.empty(); };
  return api([&] { list_nodes(nodes_where(graph_of(graph), is_root), nodes, nullptr, count); });
}

cudaError_t cudaGraphGetEdges(cudaGraph_t graph, cudaGraphNode_t* from, cudaGraphNode_t* to, cudaGraphEdgeData* edges,
                              size_t* count) {
  return api([&] {
    std::vector<const Node*> sources, targets;
    for (const auto& node : graph_of(graph).nodes()) {
      sources.insert(sources.end(), node->dependencies.begin(), node->dependencies.end());
      targets.resize(sources.size(), node.get());
    }
    size_t room = required(count);
    list_nodes(sources, from, edges, &room);
    list_nodes(targets, to, nullptr, count);
  });
}

cudaError_t cudaGraphNodeGetDependencies(cudaGraphNode_t handle, cudaGraphNode_t* nodes, cudaGraphEdgeData* edges,
                                         size_t* count) {
  return api([&] {
    const auto& dependencies = node_of(handle).dependencies;
    list_nodes({dependencies.begin(), dependencies.end()}, nodes, edges, count);
  });
}

cudaError_t cudaGraphNodeGetDependentNodes(cudaGraphNode_t handle, cudaGraphNode_t* nodes, cudaGraphEdgeData* edges,
                                           size_t* count) {
  return api([&] {
    const Node& node = node_of(handle);
    list_nodes(nodes_where(*node.graph, [&](const Node& other) { return depends_on(other, node); }), nodes, edges,
               count);
  });
}

cudaError_t cudaGraphAddDependencies(cudaGraph_t graph, const cudaGraphNode_t* from, const cudaGraphNode_t* to,
                                     const cudaGraphEdgeData* edges, size_t count) {
  return change_edges(graph, from, to, edges, count, true);
}

cudaError_t cudaGraphRemoveDependencies(cudaGraph_t graph, const cudaGraphNode_t* from, const cudaGraphNode_t* to,
                                        const cudaGraphEdgeData* edges, size_t count) {
  return change_edges(graph, from, to, edges, count, false);
}

cudaError_t cudaGraphDebugDotPrint(cudaGraph_t graph, const char* path, unsigned /*detail*/) {
  return api([&] {
    std::string text = "digraph {\n";
    for (const auto& node : graph_of(graph).nodes()) {
      text += fmt::format("  n{} [label={:?}];\n", node->id, label_of(*node));
      for (const Node* dependency : node->dependencies)
        text += fmt::format("  n{} -> n{};\n", dependency->id, node->id);
    }
    try {
      heddle::write_file(&required(path), text + "}\n");
    } catch (const heddle::Error&) {
      throw Refusal{Status::operating_system};
    }
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* handle, cudaGraph_t graph, unsigned long long flags) {
  const cudaError_t result = submit(kGraphRefused, [&] {
    if ((flags & cudaGraphInstantiateFlagDeviceLaunch) != 0) throw heddle::Unsupported("launching graphs from kernels");
    required(handle);
    excuse_if_null(graph);
    forbid_during_capture(machine());
    Graph& source = graph_of(graph);
    source.sorted();
    if (!source.executable.expired()) source.require_no_allocations();
    const auto executable =
        std::make_shared<Executable>(source.clone(), flags, (flags & cudaGraphInstantiateFlagAutoFreeOnLaunch) != 0);
    source.executable = executable;
    hand_out(handle, machine().graphs.executables.add(executable));
  });
  if (result != cudaSuccess) api([] { machine().graphs.some_failed = true; });
  return result;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags) {
  return cudaGraphInstantiate(executable, graph, flags);
}

cudaError_t cudaGraphInstantiateWithParams(cudaGraphExec_t* executable, cudaGraph_t graph,
                                           cudaGraphInstantiateParams* parameters) {
  if (const cudaError_t error = api([&] { required(parameters); })) return error;
  const cudaError_t result = cudaGraphInstantiate(executable, graph, parameters->flags);
  parameters->errNode_out = nullptr;
  parameters->result_out = result == cudaSuccess ? cudaGraphInstantiateSuccess : cudaGraphInstantiateError;
  return result;
}

cudaError_t cudaGraphExecGetFlags(cudaGraphExec_t executable, unsigned long long* flags) {
  return api([&] { required(flags) = executable_of(executable).flags & ~cudaGraphInstantiateFlagUpload; });
}

cudaError_t cudaGraphExecUpdate(cudaGraphExec_t handle, cudaGraph_t graph, cudaGraphExecUpdateResultInfo* info) {
  return api([&] {
    Executable& executable = executable_of(handle);
    const Node* culprit = nullptr;
    required(info) = {compare(*executable.graph, graph_of(graph), culprit)};
    info->errorNode = reinterpret_cast<cudaGraphNode_t>(const_cast<Node*>(culprit));
    // Programs are meant to try, and to instantiate again if it fails.
    if (info->result != cudaGraphExecUpdateSuccess) {
      executable.failed_update = heddle::HostStack::here();
      throw Refusal{Status::graph_update_failure};
    }
    executable.failed_update.reset();
    const auto old = std::exchange(executable.graph, graph_of(graph).clone());
    keep_identities(*old, *executable.graph);
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return api([&] {
    require(executable != nullptr);
    forbid_during_capture(machine());
    machine().graphs.executables.remove(executable);
  });
}

cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t stream) {
  return submit(kGraphRefused, [&] {
    excuse_if_null(executable);
    executable_of(executable);
    forbid_capture(stream_of(stream));
    pass_through(stream_of(stream));
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t handle, cudaStream_t stream) {
  return submit(kGraphRefused, [&] {
    excuse_if_null(handle);
    const std::shared_ptr<Executable> executable = machine().graphs.executables.share(handle);
    launch(*executable, stream_of(stream));
  });
}

cudaError_t cudaGraphNodeSetEnabled(cudaGraphExec_t executable, cudaGraphNode_t handle, unsigned enabled) {
  return submit(kGraphRefused, [&] {
    Node& node = node_of(executable, handle);
    require(type_of(node.action) <= cudaGraphNodeTypeMemset);
    node.enabled = enabled != 0;
  });
}

cudaError_t cudaGraphNodeGetEnabled(cudaGraphExec_t executable, cudaGraphNode_t node, unsigned* enabled) {
  return api([&] { required(enabled) = static_cast<unsigned>(node_of(executable, node).enabled); });
}

cudaError_t cudaGraphConditionalHandleCreate(cudaGraphConditionalHandle* handle, cudaGraph_t graph, unsigned initial,
                                             unsigned flags) {
  return api([&] {
    Graph& owner = graph_of(graph);
    const Request request{
        .size = sizeof(uint64_t), .device = current_device().ordinal, .internal = true, .name = "a graph's condition"};
    required(handle) = machine().memory.allocate(request).address;
    if ((flags & cudaGraphCondAssignDefault) != 0) owner.condition_resets.emplace_back(*handle, initial);
  });
}

cudaError_t cudaDeviceGetGraphMemAttribute(int device, cudaGraphMemAttributeType attribute, void* value) {
  return api([&] {
    const Pool& pool = *machine().device(device).graph_pool;
    const bool high = attribute == cudaGraphMemAttrUsedMemHigh || attribute == cudaGraphMemAttrReservedMemHigh;
    required(static_cast<uint64_t*>(value)) = high ? pool.most_used : pool.used;
  });
}

cudaError_t cudaDeviceSetGraphMemAttribute(int device, cudaGraphMemAttributeType attribute, void* value) {
  return api([&] {
    Pool& pool = *machine().device(device).graph_pool;
    require(attribute == cudaGraphMemAttrUsedMemHigh || attribute == cudaGraphMemAttrReservedMemHigh);
    require(required(static_cast<uint64_t*>(value)) == 0);
    pool.most_used = pool.used;
  });
}

/// Nothing is kept in reserve.
cudaError_t cudaDeviceGraphMemTrim(int device) {
  return api([&] { machine().device(device); });
}

cudaError_t cudaUserObjectCreate(cudaUserObject_t* handle, void* resource, cudaHostFn_t destroy, unsigned references,
                                 unsigned flags) {
  return api([&] {
    require(handle != nullptr && destroy != nullptr && references != 0 && flags == cudaUserObjectNoDestructorSync);
    UserObject& object = user_objects().create();
    object.references = references;
    object.shared = object.resource = std::shared_ptr<void>(resource, destroy);
    hand_out(handle, object);
  });
}

cudaError_t cudaUserObjectRetain(cudaUserObject_t handle, unsigned count) {
  return api([&] {
    UserObject& object = user_objects()[handle];
    require(count != 0 && !object.shared.expired());
    object.resource = object.shared.lock();
    object.references += count;
  });
}

cudaError_t cudaUserObjectRelease(cudaUserObject_t object, unsigned count) {
  return api([&] { release(object, count); });
}

cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph, cudaUserObject_t handle, unsigned count, unsigned flags) {
  return api([&] {
    auto& retained = graph_of(graph).retained;
    const UserObject& object = user_objects()[handle];
    require(count != 0 && !object.shared.expired());
    retained.insert(retained.end(), count, object.shared.lock());
    if ((flags & cudaGraphUserObjectMove) != 0) release(handle, count);
  });
}

cudaError_t cudaGraphReleaseUserObject(cudaGraph_t graph, cudaUserObject_t handle, unsigned count) {
  return api([&] {
    auto& retained = graph_of(graph).retained;
    const std::shared_ptr<void> resource = user_objects()[handle].shared.lock();
    require(count != 0 && std::ranges::count(retained, resource) >= count);
    while (count-- != 0) retained.erase(std::ranges::find(retained, resource));
  });
}

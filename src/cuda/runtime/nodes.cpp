// Graph nodes. Each kind is turned into an Action once; adding, setting and setting in an executable share that.
#include "cuda/runtime/graphs.h"
#include "device/misuse.h"

using namespace heddle::runtime;

namespace {

template <class Kind>
Kind& part_of(Node& node) {
  if constexpr (std::is_convertible_v<Kind, Work>) {
    return required(std::get_if<Kind>(std::get_if<Work>(&node.action)));
  } else {
    return required(std::get_if<Kind>(&node.action));
  }
}

/// `old` is the node that is being changed, whose attributes stay.
template <class Parameters>
Action kernel_action(const Parameters* parameters, Node* old) {
  if (required(parameters).extra != nullptr) throw heddle::Unsupported("kernel arguments in `extra`");
  LaunchShape shape = old != nullptr ? part_of<KernelWork>(*old).shape : LaunchShape{};
  shape.grid = to_extent(parameters->gridDim);
  shape.block = to_extent(parameters->blockDim);
  shape.dynamic_shared_bytes = parameters->sharedMemBytes;
  return prepare_launch(machine().modules.function(parameters->func),
                        old != nullptr ? old->device : current_device().ordinal, shape, parameters->kernelParams);
}

Action copy_action(CopyWork work, cudaMemcpyKind kind) {
  require(work.extent.bytes() != 0);
  validate(machine(), work, direction_of(kind));
  return work;
}

/// CUDA spreads a node's value over a word without masking it first. That is harmless for -1, but not for -2.
bool fits_its_element(const FillWork& work) {
  const auto spread = [&](uint32_t value) {
    for (uint32_t bits = 8 * work.element_size; bits < 32; bits *= 2) value |= value << bits;
    return value;
  };
  return spread(work.value) == spread(work.value & (~0U >> (32 - (8 * work.element_size))));
}

template <class Parameters>
Action fill_action(const Parameters* fill) {
  const FillWork work{{as_address(required(fill).dst), fill->pitch},
                      {fill->width * fill->elementSize, fill->height},
                      fill->value,
                      fill->elementSize};
  require(work.extent.bytes() != 0);
  validate(machine(), work);
  require(work.to.address % work.element_size == 0 && (fill->height == 1 || work.to.row % work.element_size == 0));
  if (!fits_its_element(work))
    report_misuse(machine(), "fill-value-too-wide", {{"bits", std::to_string(8 * work.element_size)}});
  return work;
}

template <class Parameters>
Action allocate_action(Parameters* parameters) {
  Request request{.size = required(parameters).bytesize, .device = device_at(parameters->poolProps.location)};
  parameters->dptr = as_pointer(machine().graphs.plan_allocation(request));
  for (const cudaMemAccessDesc& grant : std::span(parameters->accessDescs, parameters->accessDescCount)) {
    request.peers |= uint64_t{grant.flags != cudaMemAccessFlagsProtNone} << device_at(grant.location);
  }
  return AllocateWork{request};
}

Action free_action(void* pointer) {
  require(machine().graphs.planned.contains(as_address(pointer)));
  return FreeWork{as_address(pointer)};
}

Action conditional_action(cudaConditionalNodeParams& parameters, std::vector<void*>& handles) {
  constexpr std::array kKinds{Conditional::Kind::branch, Conditional::Kind::loop, Conditional::Kind::choice};
  constexpr std::array kMostBodies{2U, 1U, ~0U};
  require(parameters.type < kKinds.size() && parameters.size != 0 && parameters.size <= kMostBodies[parameters.type]);
  require(machine().memory.find(parameters.handle) != nullptr);
  Conditional conditional{kKinds[parameters.type], parameters.handle};
  while (handles.size() < parameters.size) {
    handles.push_back(handle_of(conditional.bodies.emplace_back(std::make_shared<Graph>(machine()))));
  }
  parameters.phGraph_out = reinterpret_cast<cudaGraph_t*>(handles.data());
  return conditional;
}

// Each of these gives a function that makes the Action, from the node that it replaces or from null.

auto kernel(const cudaKernelNodeParams* parameters) {
  return [=](Node* old) { return kernel_action(parameters, old); };
}
auto box(const cudaMemcpy3DParms* parameters) {
  return [=](Node*) {
    CopyWork work = copy_of(required(parameters));
    return copy_action(std::move(work), parameters->kind);
  };
}
auto row(void* to, const void* from, size_t count, cudaMemcpyKind kind) {
  return [=](Node*) { return copy_action(copy_of(to, from, count), kind); };
}
auto to_symbol(const void* symbol, const void* from, size_t count, size_t offset, cudaMemcpyKind kind) {
  return [=](Node*) { return row(symbol_bytes(symbol, offset, count), from, count, kind)(nullptr); };
}
auto from_symbol(void* to, const void* symbol, size_t count, size_t offset, cudaMemcpyKind kind) {
  return [=](Node*) { return row(to, symbol_bytes(symbol, offset, count), count, kind)(nullptr); };
}
auto filling(const cudaMemsetParams* parameters) {
  return [=](Node*) { return fill_action(parameters); };
}
template <class Parameters>
auto host(const Parameters* parameters) {
  return [=](Node*) -> Action {
    require(required(parameters).fn != nullptr);
    return HostWork{parameters->fn, parameters->userData};
  };
}
auto child(cudaGraph_t graph) {
  return [=](Node*) -> Action {
    graph_of(graph).require_no_allocations();
    return ChildGraph{graph_of(graph).clone()};
  };
}
template <class Kind>
auto on_event(cudaEvent_t event) {
  return [=](Node*) -> Action { return Kind{machine().events.share(event)}; };
}
auto any(cudaGraphNodeParams* parameters) {
  return [=](Node* old) -> Action {
    switch (required(parameters).type) {
      case cudaGraphNodeTypeKernel: return kernel_action(&parameters->kernel, old);
      case cudaGraphNodeTypeMemcpy: return box(&parameters->memcpy.copyParams)(old);
      case cudaGraphNodeTypeMemset: return fill_action(&parameters->memset);
      case cudaGraphNodeTypeHost: return host(&parameters->host)(old);
      case cudaGraphNodeTypeGraph: return child(parameters->graph.graph)(old);
      case cudaGraphNodeTypeEmpty: return NoAction{};
      case cudaGraphNodeTypeWaitEvent: return on_event<WaitForEvent>(parameters->eventWait.event)(old);
      case cudaGraphNodeTypeEventRecord: return on_event<RecordEvent>(parameters->eventRecord.event)(old);
      case cudaGraphNodeTypeMemAlloc: require(old == nullptr); return allocate_action(&parameters->alloc);
      case cudaGraphNodeTypeMemFree: require(old == nullptr); return free_action(parameters->free.dptr);
      case cudaGraphNodeTypeExtSemaphoreSignal:
      case cudaGraphNodeTypeExtSemaphoreWait: throw heddle::Unsupported("external semaphores");
      default: throw Refusal{Status::invalid_value};
    }
  };
}

using Maker = std::function<Action(Node*)>;

cudaError_t add(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after, size_t count, const Maker& make,
                const cudaGraphEdgeData* edges = nullptr) {
  return submit(kGraphRefused, [&] {
    required(node);
    hand_out(node, graph_of(graph).add(make(nullptr), nodes_of(after, edges, count), current_device().ordinal));
  });
}

Action replacement(Node& node, const Maker& make) {
  Action action = make(&node);
  require(type_of(action) == type_of(node.action));
  return action;
}

/// Whether each end of a copy is memory that CUDA does not know.
std::array<bool, 2> pageable_ends(const Action& action) {
  const auto* copy = std::get_if<CopyWork>(std::get_if<Work>(&action));
  const auto is_pageable = [](Pitched end) {
    return machine().memory.find(end.address) == nullptr && !in_device_range(end.address) &&
           !in_host_range(end.address);
  };
  return {copy != nullptr && is_pageable(copy->to), copy != nullptr && is_pageable(copy->from)};
}

cudaError_t set(cudaGraphNode_t handle, const Maker& make) {
  return submit(kGraphRefused, [&] {
    Node& node = node_of(handle);
    node.action = replacement(node, make);
  });
}

cudaError_t set(cudaGraphExec_t executable, cudaGraphNode_t handle, const Maker& make) {
  return submit("graph-change-refused", [&] {
    Node& node = node_of(executable, handle);
    Action action = replacement(node, make);
    require(can_update(node.action, action));
    if (!std::ranges::equal(pageable_ends(node.action), pageable_ends(action), std::greater_equal())) {
      report_misuse(machine(), "graph-copy-changes-memory");
    }
    node.action = std::move(action);
  });
}

/// Pointers to the values of a kernel node's arguments. They last until the node changes.
void** arguments_of(Node& node) {
  KernelWork& work = part_of<KernelWork>(node);
  node.lent.clear();
  for (const heddle::Parameter& parameter : work.function->kernel(node.device)->parameters) {
    node.lent.push_back(work.parameters.data() + parameter.offset);
  }
  return node.lent.data();
}

cudaPitchedPtr rows_of(Pitched layout, Extent extent) {
  return {as_pointer(layout.address), layout.row, extent.width,
          layout.slice != 0 ? layout.slice / layout.row : extent.height};
}

}  // namespace

cudaError_t cudaGraphAddNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
                             const cudaGraphEdgeData* edges, size_t count, cudaGraphNodeParams* parameters) {
  if (parameters == nullptr || parameters->type != cudaGraphNodeTypeConditional) {
    return add(node, graph, after, count, any(parameters), edges);
  }
  std::vector<void*> bodies;
  const auto make = [&](Node*) { return conditional_action(parameters->conditional, bodies); };
  if (const cudaError_t error = add(node, graph, after, count, make, edges)) return error;
  return api([&] { node_of(*node).lent = std::move(bodies); });
}

cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after, size_t count,
                                   const cudaKernelNodeParams* parameters) {
  return add(node, graph, after, count, kernel(parameters));
}

cudaError_t cudaGraphKernelNodeSetParams(cudaGraphNode_t node, const cudaKernelNodeParams* parameters) {
  return set(node, kernel(parameters));
}

cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaKernelNodeParams* parameters) {
  return set(executable, node, kernel(parameters));
}

cudaError_t cudaGraphAddMemcpyNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after, size_t count,
                                   const cudaMemcpy3DParms* parameters) {
  return add(node, graph, after, count, box(parameters));
}

cudaError_t cudaGraphMemcpyNodeSetParams(cudaGraphNode_t node, const cudaMemcpy3DParms* parameters) {
  return set(node, box(parameters));
}

cudaError_t cudaGraphExecMemcpyNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaMemcpy3DParms* parameters) {
  return set(executable, node, box(parameters));
}

cudaError_t cudaGraphAddMemcpyNode1D(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
                                     size_t count, void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return add(node, graph, after, count, row(to, from, bytes, kind));
}

cudaError_t cudaGraphMemcpyNodeSetParams1D(cudaGraphNode_t node, void* to, const void* from, size_t bytes,
                                           cudaMemcpyKind kind) {
  return set(node, row(to, from, bytes, kind));
}

cudaError_t cudaGraphExecMemcpyNodeSetParams1D(cudaGraphExec_t executable, cudaGraphNode_t node, void* to,
                                               const void* from, size_t bytes, cudaMemcpyKind kind) {
  return set(executable, node, row(to, from, bytes, kind));
}

cudaError_t cudaGraphAddMemcpyNodeToSymbol(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
                                           size_t count, const void* symbol, const void* from, size_t bytes,
                                           size_t offset, cudaMemcpyKind kind) {
  return add(node, graph, after, count, to_symbol(symbol, from, bytes, offset, kind));
}

cudaError_t cudaGraphMemcpyNodeSetParamsToSymbol(cudaGraphNode_t node, const void* symbol, const void* from,
                                                 size_t bytes, size_t offset, cudaMemcpyKind kind) {
  return set(node, to_symbol(symbol, from, bytes, offset, kind));
}

cudaError_t cudaGraphExecMemcpyNodeSetParamsToSymbol(cudaGraphExec_t executable, cudaGraphNode_t node,
                                                     const void* symbol, const void* from, size_t bytes, size_t offset,
                                                     cudaMemcpyKind kind) {
  return set(executable, node, to_symbol(symbol, from, bytes, offset, kind));
}

cudaError_t cudaGraphAddMemcpyNodeFromSymbol(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
                                             size_t count, void* to, const void* symbol, size_t bytes, size_t offset,
                                             cudaMemcpyKind kind) {
  return add(node, graph, after, count, from_symbol(to, symbol, bytes, offset, kind));
}

cudaError_t cudaGraphMemcpyNodeSetParamsFromSymbol(cudaGraphNode_t node, void* to, const void* symbol, size_t bytes,
                                                   size_t offset, cudaMemcpyKind kind) {
  return set(node, from_symbol(to, symbol, bytes, offset, kind));
}

cudaError_t cudaGraphExecMemcpyNodeSetParamsFromSymbol(cudaGraphExec_t executable, cudaGraphNode_t node, void* to,
                                                       const void* symbol, size_t bytes, size_t offset,
                                                       cudaMemcpyKind kind) {
  return set(executable, node, from_symbol(to, symbol, bytes, offset, kind));
}

cudaError_t cudaGraphAddMemsetNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after, size_t count,
                                   const cudaMemsetParams* parameters) {
  return add(node, graph, after, count, filling(parameters));
}

cudaError_t cudaGraphMemsetNodeSetParams(cudaGraphNode_t node, const cudaMemsetParams* parameters) {
  return set(node, filling(parameters));
}

cudaError_t cudaGraphExecMemsetNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaMemsetParams* parameters) {
  return set(executable, node, filling(parameters));
}

cudaError_t cudaGraphAddHostNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after, size_t count,
                                 const cudaHostNodeParams* parameters) {
  return add(node, graph, after, count, host(parameters));
}

cudaError_t cudaGraphHostNodeSetParams(cudaGraphNode_t node, const cudaHostNodeParams* parameters) {
  return set(node, host(parameters));
}

cudaError_t cudaGraphExecHostNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                           const cudaHostNodeParams* parameters) {
  return set(executable, node, host(parameters));
}

cudaError_t cudaGraphAddEventRecordNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
                                        size_t count, cudaEvent_t event) {
  return add(node, graph, after, count, on_event<RecordEvent>(event));
}

cudaError_t cudaGraphEventRecordNodeSetEvent(cudaGraphNode_t node, cudaEvent_t event) {
  return set(node, on_event<RecordEvent>(event));
}

cudaError_t cudaGraphExecEventRecordNodeSetEvent(cudaGraphExec_t executable, cudaGraphNode_t node, cudaEvent_t event) {
  return set(executable, node, on_event<RecordEvent>(event));
}

cudaError_t cudaGraphAddEventWaitNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
                                      size_t count, cudaEvent_t event) {
  return add(node, graph, after, count, on_event<WaitForEvent>(event));
}

cudaError_t cudaGraphEventWaitNodeSetEvent(cudaGraphNode_t node, cudaEvent_t event) {
  return set(node, on_event<WaitForEvent>(event));
}

cudaError_t cudaGraphExecEventWaitNodeSetEvent(cudaGraphExec_t executable, cudaGraphNode_t node, cudaEvent_t event) {
  return set(executable, node, on_event<WaitForEvent>(event));
}

cudaError_t cudaGraphAddChildGraphNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
                                       size_t count, cudaGraph_t nested) {
  return add(node, graph, after, count, child(nested));
}

cudaError_t cudaGraphExecChildGraphNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node, cudaGraph_t nested) {
  return set(executable, node, child(nested));
}

cudaError_t cudaGraphNodeSetParams(cudaGraphNode_t node, cudaGraphNodeParams* parameters) {
  return set(node, any(parameters));
}

cudaError_t cudaGraphExecNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                       cudaGraphNodeParams* parameters) {
  return set(executable, node, any(parameters));
}

cudaError_t cudaGraphAddEmptyNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
                                  size_t count) {
  return add(node, graph, after, count, [](Node*) { return NoAction{}; });
}

cudaError_t cudaGraphAddMemAllocNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
                                     size_t count, cudaMemAllocNodeParams* parameters) {
  return add(node, graph, after, count, [&](Node*) { return allocate_action(parameters); });
}

cudaError_t cudaGraphAddMemFreeNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
                                    size_t count, void* pointer) {
  return add(node, graph, after, count, [&](Node*) { return free_action(pointer); });
}

cudaError_t cudaGraphKernelNodeGetParams(cudaGraphNode_t handle, cudaKernelNodeParams* parameters) {
  return api([&] {
    Node& node = node_of(handle);
    const KernelWork& work = part_of<KernelWork>(node);
    required(parameters) = {const_cast<void*>(work.function->handle), to_cuda(work.shape.grid),
                            to_cuda(work.shape.block), static_cast<unsigned>(work.shape.dynamic_shared_bytes),
                            arguments_of(node)};
  });
}

cudaError_t cudaGraphKernelNodeSetAttribute(cudaGraphNode_t handle, cudaKernelNodeAttrID id,
                                            const cudaKernelNodeAttrValue* value) {
  return submit(kGraphRefused, [&] {
    Node& node = node_of(handle);
    KernelWork& work = part_of<KernelWork>(node);
    LaunchShape shape = work.shape;
    apply_attribute(shape, id, required(value));
    work = prepare_launch(*work.function, node.device, shape, arguments_of(node));
    node.hints[id] = std::bit_cast<Hint>(*value);
  });
}

cudaError_t cudaGraphKernelNodeGetAttribute(cudaGraphNode_t node, cudaKernelNodeAttrID id,
                                            cudaKernelNodeAttrValue* value) {
  return api([&] {
    const LaunchShape& shape = part_of<KernelWork>(node_of(node)).shape;
    required(value) = std::bit_cast<cudaKernelNodeAttrValue>(node_of(node).hints[id]);
    if (id == cudaLaunchAttributeCooperative) value->cooperative = static_cast<int>(shape.cooperative);
    if (id == cudaLaunchAttributeClusterDimension && shape.cluster) {
      value->clusterDim = {shape.cluster->x, shape.cluster->y, shape.cluster->z};
    }
  });
}

cudaError_t cudaGraphMemcpyNodeGetParams(cudaGraphNode_t node, cudaMemcpy3DParms* parameters) {
  return api([&] {
    const CopyWork& work = part_of<CopyWork>(node_of(node));
    required(parameters) = {.srcPtr = rows_of(work.from, work.extent),
                            .dstPtr = rows_of(work.to, work.extent),
                            .extent = {work.extent.width, work.extent.height, work.extent.depth},
                            .kind = cudaMemcpyDefault};
  });
}

cudaError_t cudaGraphMemsetNodeGetParams(cudaGraphNode_t node, cudaMemsetParams* parameters) {
  return api([&] {
    const FillWork& work = part_of<FillWork>(node_of(node));
    required(parameters) = {as_pointer(work.to.address),           work.to.row,       work.value, work.element_size,
                            work.extent.width / work.element_size, work.extent.height};
  });
}

cudaError_t cudaGraphHostNodeGetParams(cudaGraphNode_t node, cudaHostNodeParams* parameters) {
  return api([&] {
    const HostWork& work = part_of<HostWork>(node_of(node));
    required(parameters) = {work.function, work.argument};
  });
}

cudaError_t cudaGraphChildGraphNodeGetGraph(cudaGraphNode_t node, cudaGraph_t* graph) {
  return api([&] { required(graph) = handle_of(part_of<ChildGraph>(node_of(node)).graph); });
}

cudaError_t cudaGraphEventRecordNodeGetEvent(cudaGraphNode_t node, cudaEvent_t* event) {
  return api([&] { hand_out(event, *part_of<RecordEvent>(node_of(node)).event); });
}

cudaError_t cudaGraphEventWaitNodeGetEvent(cudaGraphNode_t node, cudaEvent_t* event) {
  return api([&] { hand_out(event, *part_of<WaitForEvent>(node_of(node)).event); });
}

cudaError_t cudaGraphMemAllocNodeGetParams(cudaGraphNode_t node, cudaMemAllocNodeParams* parameters) {
  return api([&] {
    const Request& request = part_of<AllocateWork>(node_of(node)).request;
    const cudaMemLocation location{cudaMemLocationTypeDevice, static_cast<int>(request.device)};
    required(parameters) = {.poolProps = {.allocType = cudaMemAllocationTypePinned, .location = location},
                            .bytesize = request.size,
                            .dptr = as_pointer(request.address)};
  });
}

cudaError_t cudaGraphMemFreeNodeGetParams(cudaGraphNode_t node, void* pointer) {
  return api([&] { required(static_cast<void**>(pointer)) = as_pointer(part_of<FreeWork>(node_of(node)).address); });
}

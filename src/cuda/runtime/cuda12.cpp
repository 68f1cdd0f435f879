// The entry points whose signatures changed in CUDA 13.
#include "cuda/runtime/api.h"
#include "cuda/runtime/properties.h"

namespace heddle::runtime {
namespace {

cudaMemLocation location_of(int device) {
  return {device == cudaCpuDeviceId ? cudaMemLocationTypeHost : cudaMemLocationTypeDevice, device};
}

cudaError_t get_version(int* version) {
  constexpr int kLastOfCuda12 = 12090;
  return tell_version(version, kLastOfCuda12);
}

cudaError_t get_properties(void* properties, int device) {
  return api([&] {
    require(properties != nullptr);
    describe_device(properties, machine().device(device).ordinal, 12);
  });
}

cudaError_t advise(const void* pointer, size_t count, cudaMemoryAdvise advice, int device) {
  return cudaMemAdvise(pointer, count, advice, location_of(device));
}

cudaError_t prefetch(const void* pointer, size_t count, int device, cudaStream_t stream) {
  return cudaMemPrefetchAsync(pointer, count, location_of(device), 0, stream);
}

// The rest gained a parameter for the data on edges.
cudaError_t get_edges(cudaGraph_t graph, cudaGraphNode_t* from, cudaGraphNode_t* to, size_t* count) {
  return cudaGraphGetEdges(graph, from, to, nullptr, count);
}

template <auto kList>
cudaError_t list_neighbours(cudaGraphNode_t node, cudaGraphNode_t* nodes, size_t* count) {
  return kList(node, nodes, nullptr, count);
}

template <auto kChange>
cudaError_t change_edges(cudaGraph_t graph, const cudaGraphNode_t* from, const cudaGraphNode_t* to, size_t count) {
  return kChange(graph, from, to, nullptr, count);
}

cudaError_t add_node(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after, size_t count,
                     cudaGraphNodeParams* parameters) {
  return cudaGraphAddNode(node, graph, after, nullptr, count, parameters);
}

cudaError_t get_capture(cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id,
                        cudaGraph_t* graph, const cudaGraphNode_t** tail, size_t* count) {
  return cudaStreamGetCaptureInfo(stream, status, id, graph, tail, nullptr, count);
}

cudaError_t update_capture(cudaStream_t stream, cudaGraphNode_t* nodes, size_t count, unsigned flags) {
  return cudaStreamUpdateCaptureDependencies(stream, nodes, nullptr, count, flags);
}

}  // namespace

std::optional<Entry> cuda12_entry(std::string_view name) {
  static const Entry kEntries[] = {
      make_entry<get_version>("cudaRuntimeGetVersion"),
      make_entry<get_properties>("cudaGetDeviceProperties_v2"),
      make_entry<advise>("cudaMemAdvise"),
      make_entry<prefetch>("cudaMemPrefetchAsync"),
      make_entry<cudaDeviceSynchronize>("cudaThreadSynchronize"),
      make_entry<cudaDeviceReset>("cudaThreadExit"),
      make_entry<cudaDeviceSetLimit>("cudaThreadSetLimit"),
      make_entry<cudaDeviceGetLimit>("cudaThreadGetLimit"),
      make_entry<cudaDeviceSetCacheConfig>("cudaThreadSetCacheConfig"),
      make_entry<cudaDeviceGetCacheConfig>("cudaThreadGetCacheConfig"),
      make_entry<get_edges>("cudaGraphGetEdges"),
      make_entry<list_neighbours<cudaGraphNodeGetDependencies>>("cudaGraphNodeGetDependencies"),
      make_entry<list_neighbours<cudaGraphNodeGetDependentNodes>>("cudaGraphNodeGetDependentNodes"),
      make_entry<change_edges<cudaGraphAddDependencies>>("cudaGraphAddDependencies"),
      make_entry<change_edges<cudaGraphRemoveDependencies>>("cudaGraphRemoveDependencies"),
      make_entry<add_node>("cudaGraphAddNode"),
      make_entry<get_capture>("cudaStreamGetCaptureInfo_v2"),
      make_entry<update_capture>("cudaStreamUpdateCaptureDependencies"),
      // These have signatures of their own in CUDA 12, which heddle lacks.
      {"cudaGetDeviceProperties"},
      {"cudaStreamGetCaptureInfo"},
  };
  const Entry* entry = std::ranges::find(kEntries, name, &Entry::name);
  return entry != std::end(kEntries) ? std::optional(*entry) : std::nullopt;
}

}  // namespace heddle::runtime

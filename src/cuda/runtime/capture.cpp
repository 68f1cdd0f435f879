// Stream capture.
#include "cuda/runtime/graphs.h"

using namespace heddle::runtime;

namespace {

CaptureMode mode_of(cudaStreamCaptureMode mode) {
  require(static_cast<unsigned>(mode) <= cudaStreamCaptureModeRelaxed);
  return static_cast<CaptureMode>(mode);
}

}  // namespace

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return submit("capture-refused",
                [&] { begin_capture(stream_of(stream), std::make_shared<Graph>(machine()), {}, mode_of(mode)); });
}

cudaError_t cudaStreamBeginCaptureToGraph(cudaStream_t stream, cudaGraph_t graph, const cudaGraphNode_t* after,
                                          const cudaGraphEdgeData* edges, size_t count, cudaStreamCaptureMode mode) {
  return submit("capture-refused", [&] {
    begin_capture(stream_of(stream), machine().graphs.graphs.share(graph), nodes_of(after, edges, count),
                  mode_of(mode));
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return submit("capture-refused", [&] {
    if (graph != nullptr) *graph = nullptr;
    const std::shared_ptr<Graph> captured = end_capture(stream_of(stream));
    if (graph != nullptr) *graph = handle_of(captured);
  });
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t handle, cudaStreamCaptureStatus* status, unsigned long long* id,
                                     cudaGraph_t* graph, const cudaGraphNode_t** tail, const cudaGraphEdgeData** edges,
                                     size_t* count) {
  return api([&] {
    const Stream& stream = stream_of(handle);
    require(capture_behind(stream) == nullptr, Status::capture_implicit);
    required(status) = cudaStreamCaptureStatusNone;
    if (!stream.capture) return;
    *status = stream.capture->invalidated ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
    if (id != nullptr) *id = stream.capture->id;
    if (graph != nullptr) *graph = handle_of(stream.capture->graph);
    if (tail != nullptr) *tail = reinterpret_cast<const cudaGraphNode_t*>(stream.capture_tail.data());
    if (count != nullptr) *count = stream.capture_tail.size();
    if (edges != nullptr) {
      thread_local std::vector<cudaGraphEdgeData> plain_edges;
      plain_edges.resize(stream.capture_tail.size());
      *edges = plain_edges.data();
    }
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return cudaStreamGetCaptureInfo(stream, status);
}

cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t handle, cudaGraphNode_t* nodes,
                                                const cudaGraphEdgeData* edges, size_t count, unsigned flags) {
  return submit("capture-refused", [&] {
    Stream& stream = stream_of(handle);
    require(stream.capture != nullptr, Status::illegal_state);
    const std::vector<Node*> added = nodes_of(nodes, edges, count);
    if (flags == cudaStreamSetCaptureDependencies) stream.capture_tail.clear();
    extend_capture_tail(stream, added);
  });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return api([&] {
    *mode = static_cast<cudaStreamCaptureMode>(std::exchange(thread_capture_mode(), mode_of(required(mode))));
  });
}

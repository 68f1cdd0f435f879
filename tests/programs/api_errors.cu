// Wrong and doubtful calls of the runtime. It prints each with its result; api_errors.h100.txt has an H100's.
#include <cassert>
#include <cstdio>
#include <string>

void print_result(const char* call, cudaError_t result) {
  const cudaError_t last = cudaGetLastError();
  printf("%s -> %s%s\n", call, cudaGetErrorName(result), last == result ? "" : last ? " last differs" : " last clear");
}

#define CALL(...) print_result(#__VA_ARGS__, __VA_ARGS__)
#define SHOW(value) printf("%s -> %lld\n", #value, (long long)(value))
#define LAUNCH(...) __VA_ARGS__, printf("%s -> %s\n", #__VA_ARGS__, cudaGetErrorName(cudaGetLastError()))
#define IN_CAPTURE(mode, ...) \
  cudaStreamBeginCapture(stream, mode), empty<<<1, 1, 0, stream>>>(), CALL(__VA_ARGS__), end_capture(stream)

constexpr auto kGlobal = cudaStreamCaptureModeGlobal, kRelaxed = cudaStreamCaptureModeRelaxed;

void end_capture(cudaStream_t stream) {
  cudaGraph_t graph = nullptr;
  const cudaError_t result = cudaStreamEndCapture(stream, &graph);
  cudaGetLastError();
  printf("end of capture -> %s %d\n", cudaGetErrorName(result), graph != nullptr);
}

__device__ int symbol[4];
__constant__ int constants[4];

__global__ void empty() {}
__global__ void store(int* word) { *word = 1; }
__global__ void __launch_bounds__(64) bounded() {}
__global__ void trap() { __trap(); }
__global__ void demand(int truth) { assert(truth); }
__global__ void store_shared(int index) {
  __shared__ volatile int words[4];
  words[index] = 1;
}

int *device, *pinned, *managed, pageable[64];
void* pointer;
size_t size, total;
int number, other_number;
float milliseconds;
unsigned flags;
cudaStream_t stream, new_stream, non_blocking;
cudaEvent_t event, new_event, untimed;
cudaGraph_t graph, other_graph;
cudaGraphExec_t executable;
cudaGraphNode_t node, next_node;

void memory() {
  CALL(cudaSetDevice(9));
  CALL(cudaSetDevice(-1));
  CALL(cudaGetDeviceCount(0));
  CALL(cudaMalloc((void**)0, 4));
  CALL(cudaMalloc(&pointer, 0));
  SHOW(pointer == 0);
  CALL(cudaMalloc(&pointer, 1ull << 50));
  CALL(cudaMallocManaged(&pointer, 0));
  CALL(cudaMallocHost(&pointer, 0));
  CALL(cudaMallocManaged(&pointer, 4, 0));
  CALL(cudaMallocManaged(&pointer, 4, 4));
  CALL(cudaFree(0));
  CALL(cudaFreeHost(0));
  CALL(cudaFree(pageable));
  CALL(cudaFree(device + 1));
  CALL(cudaFreeHost(device));
  CALL(cudaFreeHost(pageable));
  CALL(cudaFree(pinned));
  CALL(cudaMemcpy(device, pageable, 0, cudaMemcpyHostToDevice));
  CALL(cudaMemcpy(0, 0, 0, cudaMemcpyDefault));
  CALL(cudaMemcpy(device, pageable, 4, (cudaMemcpyKind)7));
  CALL(cudaMemcpy(0, pageable, 4, cudaMemcpyHostToDevice));
  CALL(cudaMemcpy(pageable, device, 4, cudaMemcpyHostToDevice));
  CALL(cudaMemcpy(device, pageable, 4, cudaMemcpyDeviceToHost));
  CALL(cudaMemcpy(device, pageable, 4, cudaMemcpyDeviceToDevice));
  CALL(cudaMemcpy(device, device + 1, 4, cudaMemcpyHostToDevice));
  CALL(cudaMemcpy(device, pageable, 4, cudaMemcpyHostToHost));
  CALL(cudaMemcpy(pinned, pageable, 4, cudaMemcpyDeviceToHost));
  CALL(cudaMemcpy(device, device, 1 << 22, cudaMemcpyDefault));
  CALL(cudaMemset(pageable, 0, 4));
  CALL(cudaMemset(device, 0, 1 << 22));
  CALL(cudaMemset(0, 0, 0));
  CALL(cudaMemset(pinned, 0, 4));
  CALL(cudaMemcpy2D(device, 4, pageable, 8, 8, 2, cudaMemcpyDefault));
  CALL(cudaMemcpy2D(device, 4, pageable, 8, 8, 1, cudaMemcpyDefault));
  CALL(cudaMemset2D(device, 4, 0, 8, 2));
  CALL(cudaMemcpyToSymbol(symbol, pageable, 20));
  CALL(cudaMemcpyToSymbol(symbol, pageable, 4, 16));
  CALL(cudaMemcpyToSymbol(pageable, pageable, 4));
  CALL(cudaMemcpyToSymbol(symbol, pageable, 4, 0, cudaMemcpyDeviceToHost));
  CALL(cudaMemcpyFromSymbol(pageable, constants, 4, 0, cudaMemcpyHostToDevice));
  CALL(cudaGetSymbolSize(&size, pageable));
  CALL(cudaGetSymbolAddress(&pointer, pageable));
  CALL(cudaMallocPitch(&pointer, &size, 100, 3));
  SHOW(size);
  CALL(cudaMallocPitch(&pointer, &size, 0, 3));
  SHOW(size);
  CALL(cudaHostGetDevicePointer(&pointer, pageable, 0));
  CALL(cudaHostGetDevicePointer(&pointer, device, 0));
  CALL(cudaHostUnregister(pageable));
  CALL(cudaHostRegister(pageable, 64, 0));
  CALL(cudaHostRegister(pageable, 64, 0));
  CALL(cudaHostUnregister(pageable + 1));
  CALL(cudaHostUnregister(pageable));
  CALL(cudaHostRegister(pinned, 64, 0));
  CALL(cudaHostRegister(pageable, 0, 0));
  CALL(cudaHostGetFlags(&flags, pinned));
  SHOW(flags);
  CALL(cudaHostGetFlags(&flags, pageable));
  cudaPointerAttributes place;
  CALL(cudaPointerGetAttributes(&place, pageable));
  SHOW(place.type);
  SHOW(place.device);
  SHOW(place.hostPointer == pageable);
  SHOW(place.devicePointer == 0);
  CALL(cudaPointerGetAttributes(&place, 0));
  CALL(cudaPointerGetAttributes(&place, managed));
  SHOW(place.type);
  CALL(cudaPointerGetAttributes(&place, pinned));
  SHOW(place.type);
  SHOW(place.devicePointer == pinned);
  CALL(cudaMemPrefetchAsync(device, 4, {cudaMemLocationTypeDevice, 0}, 0));
  CALL(cudaMemPrefetchAsync(managed, 4, {cudaMemLocationTypeDevice, 5}, 0));
  CALL(cudaMemAdvise(device, 4, cudaMemAdviseSetReadMostly, {cudaMemLocationTypeDevice, 0}));
  CALL(cudaStreamAttachMemAsync(stream, managed));
}

void launches() {
  LAUNCH(empty<<<0, 1>>>());
  LAUNCH(empty<<<1, 0>>>());
  LAUNCH(empty<<<1, 1025>>>());
  LAUNCH(empty<<<dim3(1, 65536), 1>>>());
  LAUNCH(empty<<<1, dim3(1, 1, 65)>>>());
  LAUNCH(empty<<<1, dim3(32, 33)>>>());
  LAUNCH(bounded<<<1, 65>>>());
  LAUNCH(empty<<<1, 1, 49153>>>());
  LAUNCH(empty<<<1, 1, 49152>>>());
  CALL(cudaLaunchKernel((void*)pageable, 1, 1, 0, 0, 0));
  CALL(cudaLaunchKernel((void*)0, 1, 1, 0, 0, 0));
  CALL(cudaLaunchKernel((void*)store, 1, 1, 0, 0, 0));
  CALL(cudaLaunchCooperativeKernel((void*)empty, 100000, 1024, 0, 0, 0));
  CALL(cudaFuncSetAttribute(empty, cudaFuncAttributeMaxDynamicSharedMemorySize, 232449));
  CALL(cudaFuncSetAttribute(empty, cudaFuncAttributeMaxDynamicSharedMemorySize, 232448));
  CALL(cudaFuncSetAttribute(empty, cudaFuncAttributePreferredSharedMemoryCarveout, 101));
  cudaFuncAttributes kernel;
  CALL(cudaFuncGetAttributes(&kernel, (void*)pageable));
  CALL(cudaFuncGetAttributes(&kernel, bounded));
  SHOW(kernel.maxThreadsPerBlock);
  CALL(cudaFuncGetAttributes(&kernel, store_shared));
  SHOW(kernel.sharedSizeBytes);
  SHOW(kernel.maxDynamicSharedSizeBytes);
  SHOW(kernel.binaryVersion);
  SHOW(kernel.ptxVersion);
  SHOW(kernel.preferredShmemCarveout);
  CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, store, 0, 0));
  CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, store, 2048, 0));
  SHOW(number);
  CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, store, 96, 0));
  SHOW(number);
  CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, store, 64, 20000));
  SHOW(number);
  CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, store, 64, 60000));
  SHOW(number);
  CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, bounded, 128, 0));
  SHOW(number);
  for (int limit = 0; limit < 6; limit++) CALL(cudaDeviceGetLimit(&size, (cudaLimit)limit));
  CALL(cudaDeviceGetAttribute(&number, (cudaDeviceAttr)9999, 0));
  CALL(cudaDeviceGetAttribute(&number, cudaDevAttrWarpSize, 9));
  CALL(cudaDeviceEnablePeerAccess(0, 0));
  CALL(cudaDeviceDisablePeerAccess(0));
  CALL(cudaDeviceCanAccessPeer(&number, 0, 0));
  SHOW(number);
  CALL(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));
  CALL(cudaGetDeviceFlags(&flags));
  SHOW(flags);
  CALL(cudaSetDeviceFlags(0xffff));
  CALL(cudaDeviceGetStreamPriorityRange(&number, &other_number));
  SHOW(number);
  SHOW(other_number);
  CALL(cudaStreamCreateWithPriority(&new_stream, 0, -100));
  CALL(cudaStreamGetPriority(new_stream, &number));
  SHOW(number);
  CALL(cudaStreamCreateWithFlags(&new_stream, 8));
  CALL(cudaStreamDestroy(0));
  CALL(cudaStreamDestroy(cudaStreamPerThread));
  CALL(cudaStreamGetFlags(0, &flags));
  SHOW(flags);
  CALL(cudaEventCreateWithFlags(&new_event, cudaEventInterprocess));
  CALL(cudaEventCreateWithFlags(&new_event, 64));
  CALL(cudaEventCreate(&new_event));
  CALL(cudaEventQuery(event));
  CALL(cudaEventSynchronize(event));
  CALL(cudaEventElapsedTime(&milliseconds, event, new_event));
  CALL(cudaEventRecord(untimed));
  CALL(cudaEventRecord(event));
  CALL(cudaDeviceSynchronize());
  CALL(cudaEventElapsedTime(&milliseconds, event, untimed));
  CALL(cudaEventRecord(0));
  CALL(cudaEventDestroy(0));
  CALL(cudaStreamWaitEvent(stream, 0));
  CALL(cudaStreamWaitEvent(stream, event, 8));
  CALL(cudaLaunchHostFunc(stream, 0, 0));
  CALL(cudaMallocAsync(&pointer, 0, stream));
  CALL(cudaFreeAsync(0, stream));
  CALL(cudaFreeAsync(pageable, stream));
  CALL(cudaMallocAsync(&pointer, 1ull << 50, stream));
  CALL(cudaMallocAsync(&pointer, 64, stream));
  CALL(cudaFree(pointer));
  CALL(cudaMalloc(&pointer, 64));
  CALL(cudaFreeAsync(pointer, stream));
}

void graphs() {
  CALL(cudaStreamBeginCapture(0, kGlobal));
  CALL(cudaStreamEndCapture(stream, &graph));
  IN_CAPTURE(kGlobal, cudaMalloc(&pointer, 4));
  IN_CAPTURE(kRelaxed, cudaMalloc(&pointer, 8));
  IN_CAPTURE(kGlobal, cudaFree(pointer));
  IN_CAPTURE(kGlobal, cudaMallocHost(&pointer, 4));
  IN_CAPTURE(kGlobal, cudaMallocManaged(&pointer, 4));
  IN_CAPTURE(kGlobal, cudaFreeHost(pinned));
  IN_CAPTURE(kGlobal, cudaDeviceSynchronize());
  IN_CAPTURE(kRelaxed, cudaDeviceSynchronize());
  IN_CAPTURE(kGlobal, cudaStreamSynchronize(stream));
  IN_CAPTURE(kGlobal, cudaStreamQuery(stream));
  IN_CAPTURE(kGlobal, cudaStreamSynchronize(non_blocking));
  IN_CAPTURE(kRelaxed, cudaStreamSynchronize(non_blocking));
  IN_CAPTURE(kGlobal, cudaStreamQuery(non_blocking));
  IN_CAPTURE(kGlobal, cudaEventSynchronize(event));
  IN_CAPTURE(kGlobal, cudaEventQuery(event));
  IN_CAPTURE(kGlobal, cudaMemcpy(device, pageable, 4, cudaMemcpyDefault));
  IN_CAPTURE(kGlobal, cudaMemset(device, 0, 4));
  IN_CAPTURE(kGlobal, cudaMemcpyAsync(device, pageable, 4, cudaMemcpyDefault, stream));
  IN_CAPTURE(kGlobal, cudaStreamBeginCapture(stream, kGlobal));
  IN_CAPTURE(kGlobal, cudaStreamCreate(&new_stream));
  IN_CAPTURE(kGlobal, cudaHostRegister(pageable, 64, 0));
  IN_CAPTURE(kGlobal, cudaMemsetAsync(device, 0, 4, non_blocking));
  IN_CAPTURE(kGlobal, cudaStreamAddCallback(stream, [](cudaStream_t, cudaError_t, void*) {}, 0, 0));
  CALL(cudaGraphCreate(&graph, 1));
  CALL(cudaGraphCreate(&graph, 0));
  CALL(cudaGraphAddEmptyNode(&node, graph, 0, 0));
  CALL(cudaGraphAddEmptyNode(&next_node, graph, &node, 1));
  CALL(cudaGraphAddDependencies(graph, &node, &next_node, 0, 1));
  CALL(cudaGraphAddDependencies(graph, &node, &node, 0, 1));
  CALL(cudaGraphAddDependencies(graph, &next_node, &node, 0, 1));
  CALL(cudaGraphInstantiate(&executable, graph));
  CALL(cudaGraphRemoveDependencies(graph, &next_node, &node, 0, 1));
  CALL(cudaGraphRemoveDependencies(graph, &next_node, &node, 0, 1));
  CALL(cudaGraphInstantiate(&executable, graph));
  CALL(cudaGraphLaunch(0, stream));
  CALL(cudaGraphDestroy(0));
  CALL(cudaGraphCreate(&other_graph, 0));
  CALL(cudaGraphAddEmptyNode(&next_node, other_graph, &node, 1));
  cudaGraphExecUpdateResultInfo update;
  CALL(cudaGraphExecUpdate(executable, other_graph, &update));
  SHOW(update.result);
  cudaArray_t array;
  auto one_channel = cudaCreateChannelDesc<float>();
  auto three_channels = cudaCreateChannelDesc(32, 32, 32, 0, cudaChannelFormatKindFloat);
  CALL(cudaMallocArray(&array, &three_channels, 4, 4));
  CALL(cudaMallocArray(&array, &one_channel, 0, 4));
  CALL(cudaMallocArray(&array, &one_channel, 1 << 20, 4));
  CALL(cudaMallocArray(&array, &one_channel, 4, 4));
  CALL(cudaMemcpy2DToArray(array, 0, 0, pageable, 20, 20, 2, cudaMemcpyDefault));
  CALL(cudaFreeArray(0));
  CALL(cudaDestroyTextureObject(0));
  cudaResourceDesc resource = {cudaResourceTypeLinear};
  resource.res.linear = {device + 1, one_channel, 16};
  cudaTextureDesc sampling = {};
  cudaTextureObject_t texture;
  CALL(cudaCreateTextureObject(&texture, &resource, &sampling, 0));
}

void sticky() {
  CALL(cudaDeviceSynchronize());
  CALL(cudaPeekAtLastError());
  CALL(cudaGetLastError());
  CALL(cudaMalloc(&pointer, 4));
  CALL(cudaMemcpy(pageable, device, 4, cudaMemcpyDefault));
  LAUNCH(empty<<<1, 1>>>());
  CALL(cudaStreamCreate(&new_stream));
  CALL(cudaEventCreate(&new_event));
  CALL(cudaEventRecord(event));
  CALL(cudaStreamQuery(stream));
  CALL(cudaGetDevice(&number));
  CALL(cudaSetDevice(0));
  CALL(cudaDeviceGetAttribute(&number, cudaDevAttrWarpSize, 0));
  CALL(cudaMemGetInfo(&size, &total));
  CALL(cudaMallocHost(&pointer, 4));
  CALL(cudaFree(device));
  CALL(cudaFree(0));
  CALL(cudaFreeHost(pinned));
  CALL(cudaStreamDestroy(stream));
  CALL(cudaEventDestroy(event));
  CALL(cudaDeviceReset());
  CALL(cudaMalloc(&pointer, 4));
}

int main(int, char** argv) {
  cudaMalloc(&device, 256);
  cudaMallocHost(&pinned, 256);
  cudaMallocManaged(&managed, 256);
  cudaStreamCreate(&stream);
  cudaStreamCreateWithFlags(&non_blocking, 1);
  cudaEventCreate(&event);
  cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming);
  const std::string name = argv[1];
  if (name == "memory") memory();
  if (name == "launches") launches();
  if (name == "graphs") graphs();
  if (name == "sticky") {
    LAUNCH(store<<<1, 1>>>(0));
    sticky();
  }
  if (name == "trap") {
    trap<<<1, 1>>>();
    CALL(cudaDeviceSynchronize());
  }
  if (name == "assert") {
    demand<<<1, 1>>>(0);
    CALL(cudaStreamSynchronize(0));
  }
  if (name == "misaligned") {
    store<<<1, 1>>>((int*)((char*)device + 1));
    CALL(cudaMemcpy(pageable, device, 4, cudaMemcpyDefault));
  }
  if (name == "shared") {
    store_shared<<<1, 1>>>(1 << 20);
    CALL(cudaDeviceSynchronize());
  }
}

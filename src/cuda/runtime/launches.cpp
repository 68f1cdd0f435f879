// Launches, functions and occupancy.
#include "cuda/runtime/api.h"
#include "device/findings.h"
#include "device/launches/resources.h"
#include "device/misuse.h"

using namespace heddle;
using namespace heddle::runtime;

namespace {

// The arguments of one launch may contain another, so <<<...>>> pushes on a stack.
constexpr unsigned kDeepestNesting = 16;
struct Configuration {
  Dim3 grid, block;
  size_t shared = 0;
  cudaStream_t stream = nullptr;
};
thread_local std::array<Configuration, kDeepestNesting> configurations;
thread_local unsigned configuration_count = 0;

Function& function_of(const void* handle) { return machine().modules.function(handle); }

const Kernel& kernel_of(const void* handle) { return *function_of(handle).kernel(current_device().ordinal); }

/// A launch that is refused spoils the capture that it was meant for.
KernelWork prepare_in(Stream& stream, const void* handle, const LaunchShape& shape, void** arguments) {
  require_usable(stream);
  try {
    require(stream.device == current_device().ordinal, Status::invalid_handle);
    return prepare_launch(function_of(handle), stream.device, shape, arguments);
  } catch (const Refusal&) {
    if (stream.capture) stream.capture->invalidated = true;
    throw;
  }
}

template <class Describe>
cudaError_t launch(const void* handle, void** arguments, Describe shape_and_stream) {
  const cudaError_t result = submit("launch-refused", [&] {
    auto [shape, stream_handle] = shape_and_stream();
    // The runtime passes the driver only these bits.
    shape.dynamic_shared_bytes = static_cast<uint32_t>(shape.dynamic_shared_bytes);
    Stream& stream = stream_of(stream_handle);
    enqueue(stream, prepare_in(stream, handle, shape, arguments));
    if (awaits_retry()) note_accepted(machine(), brief_name(kernel_of(handle).name));
  });
  if (caller == Caller::chevrons) caller = Caller::runtime;
  return result;
}

LaunchShape shape_of(const cudaLaunchConfig_t& config) {
  LaunchShape shape{to_extent(config.gridDim), to_extent(config.blockDim), config.dynamicSmemBytes};
  require(config.attrs != nullptr || config.numAttrs == 0);
  for (const cudaLaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    apply_attribute(shape, attribute.id, attribute.val);
  }
  return shape;
}

uint32_t ask_occupancy(const void* handle, uint64_t threads, uint64_t shared) {
  Function& function = function_of(handle);
  function.occupancy_was_asked = true;
  return blocks_per_multiprocessor(function, current_device().ordinal, threads, shared);
}

void set_cluster_extent(Function& function, uint32_t Dim3::* axis, int value) {
  require(value > 0 && !function.symbol().function->required_cluster);
  if (!function.cluster) function.cluster.emplace();
  *function.cluster.*axis = value;
}

}  // namespace

void heddle::runtime::apply_attribute(LaunchShape& shape, cudaLaunchAttributeID id,
                                      const cudaLaunchAttributeValue& value) {
  switch (id) {
    case cudaLaunchAttributeCooperative: shape.cooperative = value.cooperative != 0; break;
    case cudaLaunchAttributeClusterDimension:
      shape.cluster = Dim3{value.clusterDim.x, value.clusterDim.y, value.clusterDim.z};
      break;
    case cudaLaunchAttributeProgrammaticStreamSerialization:
      shape.starts_early = value.programmaticStreamSerializationAllowed != 0;
      break;
    case cudaLaunchAttributeProgrammaticEvent:
    case cudaLaunchAttributeLaunchCompletionEvent: throw Unsupported("events that a launch triggers before its end");
    case cudaLaunchAttributeDeviceUpdatableKernelNode: throw Unsupported("graph nodes that the device updates");
    default: break;
  }
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  if (configuration_count == kDeepestNesting) stop(Unsupported("launches nested this deeply in arguments").what());
  configurations[configuration_count++] = {to_extent(grid), to_extent(block), shared, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, void* stream) {
  if (configuration_count == 0) return cudaErrorMissingConfiguration;
  const Configuration& top = configurations[--configuration_count];
  *grid = to_cuda(top.grid);
  *block = to_cuda(top.block);
  *shared = top.shared;
  *static_cast<cudaStream_t*>(stream) = top.stream;
  caller = Caller::chevrons;
  return cudaSuccess;
}

/// The stub's address serves as the handle, so that an unknown kernel fails at its launch.
cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* stub) {
  *kernel = static_cast<cudaKernel_t>(const_cast<void*>(stub));
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                               cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                             cudaStream_t stream) {
  return launch(kernel, arguments,
                [&] { return std::pair(LaunchShape{to_extent(grid), to_extent(block), shared}, stream); });
}

cudaError_t cudaLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                                        cudaStream_t stream) {
  return launch(kernel, arguments, [&] {
    return std::pair(
        LaunchShape{
            .grid = to_extent(grid), .block = to_extent(block), .dynamic_shared_bytes = shared, .cooperative = true},
        stream);
  });
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel, void** arguments) {
  return launch(kernel, arguments, [&] {
    const LaunchShape shape = shape_of(required(config));
    return std::pair(shape, config->stream);
  });
}

cudaError_t cudaGetKernel(cudaKernel_t* kernel, const void* stub) {
  return api([&] { hand_out(kernel, function_of(stub)); });
}

cudaError_t cudaGetFuncBySymbol(cudaFunction_t* function, const void* stub) {
  return api([&] { hand_out(function, function_of(stub)); });
}

cudaError_t cudaFuncGetName(const char** name, const void* kernel) {
  return api([&] { required(name) = function_of(kernel).name.c_str(); });
}

cudaError_t cudaFuncGetParamInfo(const void* kernel, size_t index, size_t* offset, size_t* size) {
  return api([&] {
    const auto& parameters = kernel_of(kernel).parameters;
    require(index < parameters.size());
    required(offset) = parameters[index].offset;
    if (size != nullptr) *size = parameters[index].size;
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* handle) {
  return api([&] {
    Function& function = function_of(handle);
    const Kernel& kernel = kernel_of(handle);
    const Dim3 cluster = required_cluster(function).value_or(Dim3{0, 0, 0});
    const ptx::Resources resources = resources_of(function, current_device().ordinal);
    const auto number = [](uint64_t value) { return static_cast<int>(value); };
    required(attributes) = {
        .sharedSizeBytes = kernel.static_shared_bytes,
        .localSizeBytes = std::max(resources.frame_bytes, resources.stack_bytes),
        .maxThreadsPerBlock = number(max_threads_per_block(function, current_device().ordinal)),
        .numRegs = number(resources.registers),
        .ptxVersion = number(kernel.module->target),
        .binaryVersion = number(kernel.module->target),
        .maxDynamicSharedSizeBytes = number(max_dynamic_shared_bytes(function, current_device().ordinal)),
        .preferredShmemCarveout = function.shared_carveout,
        .clusterDimMustBeSet = number(kernel.function->explicit_cluster),
        .requiredClusterWidth = number(cluster.x),
        .requiredClusterHeight = number(cluster.y),
        .requiredClusterDepth = number(cluster.z),
        .clusterSchedulingPolicyPreference = function.cluster_policy,
        .nonPortableClusterSizeAllowed = number(function.large_clusters)};
  });
}

cudaError_t cudaFuncSetAttribute(const void* handle, cudaFuncAttribute attribute, int value) {
  return api([&] {
    Function& function = function_of(handle);
    switch (attribute) {
      case cudaFuncAttributeMaxDynamicSharedMemorySize:
        require(value >= 0 &&
                value + kernel_of(handle).static_shared_bytes <= gpu_of(function).most_shared_per_block());
        function.max_dynamic_shared[current_device().ordinal] = value;
        break;
      case cudaFuncAttributePreferredSharedMemoryCarveout:
        require(value >= cudaSharedmemCarveoutDefault && value <= cudaSharedmemCarveoutMaxShared);
        function.shared_carveout = value;
        break;
      case cudaFuncAttributeRequiredClusterWidth: set_cluster_extent(function, &Dim3::x, value); break;
      case cudaFuncAttributeRequiredClusterHeight: set_cluster_extent(function, &Dim3::y, value); break;
      case cudaFuncAttributeRequiredClusterDepth: set_cluster_extent(function, &Dim3::z, value); break;
      case cudaFuncAttributeNonPortableClusterSizeAllowed: function.large_clusters = value != 0; break;
      case cudaFuncAttributeClusterSchedulingPolicyPreference: function.cluster_policy = value; break;
      default: throw Refusal{Status::invalid_value};
    }
  });
}

// Preferences that a GPU is free to ignore.
cudaError_t cudaFuncSetCacheConfig(const void* kernel, cudaFuncCache /*preference*/) {
  return api([&] { function_of(kernel); });
}

cudaError_t cudaFuncSetSharedMemConfig(const void* kernel, cudaSharedMemConfig /*width*/) {
  return api([&] { function_of(kernel); });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* kernel, int threads,
                                                                   size_t shared, unsigned flags) {
  return api([&] {
    require(threads > 0 && flags <= cudaOccupancyDisableCachingOverride);
    required(blocks) = static_cast<int>(ask_occupancy(kernel, threads, shared));
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel, int threads, size_t shared) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, kernel, threads, shared, cudaOccupancyDefault);
}

cudaError_t cudaOccupancyAvailableDynamicSMemPerBlock(size_t* bytes, const void* kernel, int blocks, int threads) {
  return api([&] {
    require(blocks > 0 && threads > 0 && ask_occupancy(kernel, threads, 0) >= static_cast<uint32_t>(blocks));
    const Gpu& card = gpu_of(function_of(kernel));
    const uint64_t share = card.shared_bytes() / blocks / card.shared_granule() * card.shared_granule();
    required(bytes) = std::min<uint64_t>(share - card.reserved_shared_bytes() - kernel_of(kernel).static_shared_bytes,
                                         max_dynamic_shared_bytes(function_of(kernel), current_device().ordinal));
  });
}

cudaError_t cudaOccupancyMaxPotentialClusterSize(int* size, const void* kernel, const cudaLaunchConfig_t* config) {
  return api([&] {
    required(config);
    const Function& function = function_of(kernel);
    required(size) = static_cast<int>(required_cluster(function).value_or(Dim3{max_cluster_size(function)}).count());
  });
}

cudaError_t cudaOccupancyMaxActiveClusters(int* clusters, const void* kernel, const cudaLaunchConfig_t* config) {
  return api([&] {
    const LaunchShape shape = shape_of(required(config));
    const Function& function = function_of(kernel);
    const uint64_t size = (shape.cluster ? shape.cluster : required_cluster(function)).value_or(Dim3{0}).count();
    require(size != 0 && size <= max_cluster_size(function), Status::invalid_cluster_size);
    const uint64_t blocks = ask_occupancy(kernel, shape.block.count(), shape.dynamic_shared_bytes);
    required(clusters) = static_cast<int>(blocks * kMultiprocessors / size);
  });
}

#include "device/launches/launch.h"

#include <cstring>

#include "device/launches/resources.h"
#include "device/machine.h"

namespace heddle::device {
namespace {

bool fits(Dim3 extent, Dim3 limit) {
  return extent.count() != 0 && extent.x <= limit.x && extent.y <= limit.y && extent.z <= limit.z;
}

struct Objection {
  Status status;
  Cause cause;
  Facts facts = {};
};

std::optional<Objection> object_to_cluster(const Function& function, const LaunchShape& shape) {
  const Objection invalid{Status::invalid_cluster_size, "launch-cluster-invalid"};
  if (!shape.cluster) return function.symbol().function->explicit_cluster ? std::optional(invalid) : std::nullopt;
  const Dim3 cluster = *shape.cluster;
  const bool valid = cluster.count() != 0 && cluster.count() <= max_cluster_size(function) &&
                     cluster == required_cluster(function).value_or(cluster) && shape.grid.x % cluster.x == 0 &&
                     shape.grid.y % cluster.y == 0 && shape.grid.z % cluster.z == 0;
  return valid ? std::nullopt : std::optional(invalid);
}

/// With `__block_size__`, the grid counts clusters and the block may be left out.
LaunchShape counting_blocks(const ptx::Function& source, LaunchShape shape) {
  if (!source.blocks_are_clusters) return shape;
  const auto times = [](uint64_t a, uint64_t b) {
    return static_cast<uint32_t>(std::min<uint64_t>(a * b, UINT32_MAX));
  };
  const Dim3 cluster = source.required_cluster.value_or(Dim3{});
  shape.grid = {times(shape.grid.x, cluster.x), times(shape.grid.y, cluster.y), times(shape.grid.z, cluster.z)};
  if (shape.block == Dim3{}) shape.block = source.required_threads.value_or(shape.block);
  return shape;
}

std::optional<Objection> object_to_resources(Function& function, unsigned device, const LaunchShape& shape) {
  const Kernel& kernel = *function.kernel(device);
  const Gpu& card = gpu_of(function);
  const auto objection = [&](Status status, Cause cause, Facts facts) {
    facts["gpu"] = card.name;
    if (!function.machine().settings.gpu) facts["architecture"] = std::to_string(card.capability);
    return Objection{status, cause, std::move(facts)};
  };
  if (!has_code_for_gpu(function, device)) {
    return objection(Status::no_kernel_image, "launch-no-code-for-gpu",
                     {{"target", std::to_string(kernel.module->target) + (kernel.module->arch_specific ? "a" : "")}});
  }
  const uint32_t fixed = kernel.static_shared_bytes;
  if (const uint32_t most = kernel.module->arch_specific ? card.most_shared_per_block() : kSharedPerBlock;
      fixed > most) {
    return objection(Status::invalid_value, "launch-static-shared-memory-too-large",
                     {{"bytes", std::to_string(fixed)}, {"most", std::to_string(most)}});
  }
  if (shape.dynamic_shared_bytes > max_dynamic_shared_bytes(function, device)) {
    const uint32_t most = card.most_shared_per_block() - fixed;
    return objection(
        Status::invalid_value,
        shape.dynamic_shared_bytes > most ? Cause("launch-shared-memory-beyond-gpu") : "launch-shared-memory-too-large",
        {{"bytes", std::to_string(shape.dynamic_shared_bytes)}, {"most", std::to_string(most)}});
  }
  // By the time that the launch starts, the program may have closed the library that holds the cubin.
  if (kernel.has_dynamic_stack || kernel.sets_register_counts) resources_of(function, device);
  if (function.machine().settings.advise) read_cubin(function, device);
  if (!has_registers_for(function, device, shape.block.count())) {
    return objection(Status::launch_out_of_resources, "launch-too-many-registers",
                     {{"registers", std::to_string(resources_of(function, device).registers)},
                      {"threads", std::to_string(shape.block.count())},
                      {"most", std::to_string(max_threads_per_block(function, device))}});
  }
  return std::nullopt;
}

/// Also gives the shape the kernel's own cluster, if it names none.
std::optional<Objection> object_to(Function& function, unsigned device, LaunchShape& given) {
  const ptx::Function& source = *function.kernel(device)->function;
  if (!given.cluster || given.cluster == Dim3{0, 0, 0}) given.cluster = required_cluster(function);
  const LaunchShape shape = counting_blocks(source, given);
  if (!fits(shape.grid, kMaxGrid) || !fits(shape.block, kMaxBlock) || shape.block.count() > kMaxThreadsPerBlock) {
    return Objection{Status::invalid_configuration, "launch-shape-invalid"};
  }
  if ((source.max_threads && shape.block.count() > source.max_threads->count()) ||
      shape.block != source.required_threads.value_or(shape.block)) {
    return Objection{Status::invalid_value, "launch-exceeds-bounds"};
  }
  if (auto objection = object_to_resources(function, device, shape)) return objection;
  if (shape.cooperative) {
    // A grid that was not sized from this device's figures was sized for a real one.
    const uint64_t room = uint64_t{function.occupancy_was_asked ? kMultiprocessors : gpu_of(function).multiprocessors} *
                          blocks_per_multiprocessor(function, device, shape.block.count(), shape.dynamic_shared_bytes);
    if (shape.grid.count() > room) return Objection{Status::cooperative_launch_too_large, "cooperative-grid-too-large"};
  }
  return shape.cluster || source.explicit_cluster ? object_to_cluster(function, shape) : std::nullopt;
}

Refusal refusal_of(Objection objection, const Kernel& kernel, const LaunchShape& shape) {
  return {objection.status, Finding{.kind = Kind::api_misuse,
                                    .cause = objection.cause,
                                    .kernel = kernel.name,
                                    .grid = shape.grid,
                                    .block = shape.block,
                                    .facts = std::move(objection.facts)}};
}

}  // namespace

uint32_t max_dynamic_shared_bytes(Function& function, unsigned device) {
  const uint32_t fixed = function.kernel(device)->static_shared_bytes;
  const auto asked = function.max_dynamic_shared.find(device);
  return asked != function.max_dynamic_shared.end() ? asked->second
                                                    : kSharedPerBlock - std::min(fixed, kSharedPerBlock);
}

uint32_t max_cluster_size(const Function& function) {
  if (!gpu_of(function).has_clusters()) return 1;
  const uint32_t limit = function.large_clusters ? kMaxClusterSize : kPortableClusterSize;
  return std::min(limit, function.symbol().function->max_cluster_rank.value_or(limit));
}

std::optional<Dim3> required_cluster(const Function& function) {
  const auto& in_source = function.symbol().function->required_cluster;
  return in_source ? in_source : function.cluster;
}

KernelWork prepare_launch(Function& function, unsigned device, LaunchShape shape, void* const* arguments) {
  const Kernel& kernel = *function.kernel(device);
  if (auto refusal = refusal_of_launch(function, device, shape)) throw std::move(*refusal);
  require(arguments != nullptr || kernel.parameters.empty());
  KernelWork work{&function, shape, std::vector<std::byte>(kernel.parameter_bytes)};
  for (const Parameter& parameter : kernel.parameters) {
    std::memcpy(work.parameters.data() + parameter.offset, *arguments++, parameter.size);
  }
  return work;
}

std::optional<Refusal> refusal_of_launch(Function& function, unsigned device, LaunchShape& shape) {
  auto objection = object_to(function, device, shape);
  if (!objection) return std::nullopt;
  return refusal_of(std::move(*objection), *function.kernel(device), shape);
}

Launch make_launch(Machine& machine, KernelWork work, unsigned device) {
  const LaunchShape shape = counting_blocks(*work.function->symbol().function, work.shape);
  const Dim3 cluster = shape.cluster.value_or(Dim3{});
  const uint64_t room =
      uint64_t{kMultiprocessors} *
      most_blocks_per_multiprocessor(*work.function, device, shape.block.count(), shape.dynamic_shared_bytes);
  Launch launch{
      .kernel = work.function->kernel(device),
      .grid = shape.grid,
      .block = shape.block,
      .cluster = cluster,
      .dynamic_shared_bytes = static_cast<uint32_t>(shape.dynamic_shared_bytes),
      .parameters = std::move(work.parameters),
      .cooperative = shape.cooperative,
      .starts_early = shape.starts_early,
      .device = device,
      .multiprocessors = kMultiprocessors,
      .resident_blocks = static_cast<uint32_t>(std::max(room, (shape.cooperative ? shape.grid : cluster).count())),
      .memory = &machine.memory.space};
  machine.devices[device].launched.insert(work.function);
  grant_resources(*work.function, launch);
  return launch;
}

}  // namespace heddle::device

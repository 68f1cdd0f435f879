#include "engine/exemptions.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "engine/fault.h"
#include "engine/vendor_idioms.h"
#include "support/demangle.h"

namespace heddle {
namespace {

/// A row applies to an instruction in its `kernel` that has its `shape`, or to one inside its `function`.
struct Row {
  Exemption exemption;
  const char* kernel = nullptr;  // a shell pattern for the mangled symbol; some are too long to demangle
  bool (*shape)(const Kernel&, uint32_t pc) = nullptr;
  const char* function = nullptr;  // a shell pattern for a frame's qualified name
  unsigned strong_bytes = 0;       // if not 0, only a strong access of this size
  bool covers_callees = false;     // the accesses are made by the user's operators, which `function` calls
};

using enum Exemption;

constexpr const char* kThrustUnique = "_ZN*6thrust*13_kernel_agent*UniqueAgent*";
constexpr const char* kCuteTutorial = "_Z11gemm_device*4cute*SM100_MMA*";
constexpr const char* kCutlassSm100 = "_ZN7cutlass*Sm10[03]*";
constexpr const char* kByteAtomic = "cuda::*__atomic_cuda_operand_tag<*, 8ul>*";
constexpr const char* kShortAtomic = "cuda::*__atomic_cuda_operand_tag<*, 16ul>*";

// docs/exemptions.md lists these rows. tests/e2e/test_exemptions.py or test_blackwell.py has a test for each.
constexpr auto kRows = std::to_array<Row>({
    // CUB's decoupled look-back takes its tile from blockIdx, and polls the tiles before it.
    {.exemption = waits_for_lower_blocks, .kernel = "*3cub*ScanTileState*", .shape = is_loop_with_vote},
    // CUTLASS's serial split-K adds the slices in the order of blockIdx.z, behind cutlass::Semaphore.
    {.exemption = waits_for_lower_blocks, .kernel = "_ZN7cutlass*", .shape = is_loop_with_barrier_vote},
    // CUTLASS's stream-K has the block that finishes a tile wait for those that started it.
    {.exemption = waits_for_lower_blocks, .kernel = "_ZN7cutlass*Stream[Kk]*"},
    // CUB's selection in place writes over an earlier tile's input once it has seen that tile's relaxed status.
    {.exemption = overwrites_after_relaxed_signal, .kernel = "_ZN*3cub*Device*SweepKernel*"},
    // thrust::unique does too, and reads that input through the read-only cache.
    {.exemption = overwrites_after_relaxed_signal, .kernel = kThrustUnique},
    {.exemption = reads_non_coherently_in_place, .kernel = kThrustUnique},
    // CUB's merge sort reads its partitions before it waits for their kernel, which never lets it start early.
    {.exemption = reads_before_dependency_wait, .kernel = "_ZN*3cub*DeviceMergeSortMergeKernel*"},
    // CUB's and Thrust's tiled kernels park the items past the end in one slot, read past the end of their tiles, and
    // discard all that followed from either.
    {.exemption = collides_in_tile, .kernel = "_ZN*3cub*Device*Kernel*"},
    {.exemption = collides_in_tile, .kernel = "_ZN*6thrust*13_kernel_agent*"},
    {.exemption = uses_unwritten_tile, .kernel = "_ZN*3cub*Device*Kernel*", .function = "cub::*SerialMerge<*"},
    {.exemption = uses_unwritten_tile, .kernel = "_ZN*6thrust*13_kernel_agent*"},
    // The last block of a Kokkos reduction reads the others' results with no fence after it has counted them.
    {.exemption = reduces_without_acquire, .function = "Kokkos::Impl::*inter_block_reduc*", .covers_callees = true},
    // The lanes that take no part in its last step copy the first lane's sum meanwhile, and never use it.
    {.exemption = reads_outside_warp_mask, .function = "Kokkos::Impl::*intra_warp_reduction*", .covers_callees = true},
    // libcu++ builds 8- and 16-bit atomics from the word around them.
    {.exemption = widens_atomic, .shape = has_rounded_address, .function = kByteAtomic, .strong_bytes = 2},
    {.exemption = widens_atomic, .shape = has_rounded_address, .function = kByteAtomic, .strong_bytes = 4},
    {.exemption = widens_atomic, .function = kShortAtomic, .strong_bytes = 4},
    // cuda::pipeline::quit destroys the barriers without waiting for a stage that was never consumed.
    {.exemption = invalidates_mbarrier_in_use, .shape = follows_election, .function = "cuda::*pipeline<*>::quit"},
    // cuda::memcpy_async issues a bulk copy with no proxy fence.
    {.exemption = omits_proxy_fence, .shape = precedes_bare_expect_tx, .function = "cuda::*__dispatch_memcpy_async*"},
    // Triton's compiler initializes spare mbarriers on top of its tiles.
    {.exemption = overwrites_unused_mbarrier, .shape = has_tritons_shared_memory},
    // CuTe's tutorials let a pair of blocks allocate and free tensor memory with no cluster barrier before either.
    {.exemption = pairs_without_cluster_barrier, .kernel = kCuteTutorial},
    // The first of them also gives tcgen05.mma what ordinary stores have written, with no proxy fence.
    {.exemption = omits_proxy_fence, .kernel = kCuteTutorial},
    // In the others, warps wait for every phase of two mbarriers, and nothing waits for those warps.
    {.exemption = laps_waiters, .kernel = kCuteTutorial},
    // CUTLASS's epilogue for sm100 waits for its last bulk stores only if it will load into their buffers.
    {.exemption = exits_during_bulk_store, .kernel = kCutlassSm100},
    // Its kernels for a pair of blocks have no fence for the mbarrier that guards tcgen05.dealloc.
    {.exemption = initializes_after_fence, .kernel = kCutlassSm100},
    // Its stream-K adds the partial sums in tensor memory with no tcgen05.wait.
    {.exemption = omits_tensor_wait, .kernel = "_ZN7cutlass*Sm10[03]*Stream[Kk]*"},
    // Its attention hands the softmax's statistics to other warps with none either.
    {.exemption = omits_tensor_wait, .kernel = "_ZN7cutlass*4fmha*Sm10[03]*"},
    // Its main loop for unaligned matrices gives tcgen05.mma what cp.async and stores have written, with no proxy
    // fence.
    {.exemption = omits_proxy_fence, .kernel = "_ZN7cutlass*Sm100UmmaCpAsync*"},
    // The last block of its epilogue's reductions reads the others' sums with no fence after it has counted them.
    {.exemption = reduces_without_acquire, .function = "cutlass::*::Sm90[CR]o[lw]Reduction*", .covers_callees = true},
    // Its batched products keep one tensor map for each multiprocessor, which has room for one block at a time.
    {.exemption = owns_multiprocessor, .kernel = kCutlassSm100, .shape = publishes_map_by_multiprocessor},
    // With assertions on, cuda::ptx::shfl_sync asserts that its lanes have converged, which nothing promises.
    {.exemption = suits_any_active_mask, .shape = guards_shuffle, .function = "cuda::ptx::*__shfl_sync_checks<*"},
});

constexpr auto kVendorNamespaces =
    std::to_array<std::string_view>({"cub::", "thrust::", "cuda::", "cutlass::", "cute::", "std::", "__"});

bool fits(const char* pattern, std::string_view text) { return fnmatch(pattern, std::string(text).c_str(), 0) == 0; }

/// The frames that hold an instruction. A loop belongs to the function that holds its polls as well as its back edge.
std::vector<Frame> owner_of(const Kernel& kernel, uint32_t pc) {
  std::vector<Frame> frames = site_of(kernel, pc, Role::wait).frames;
  if (kernel.code[pc].op != Op::branch) return frames;
  for (const Instruction& poll : loop_around(kernel, pc)) {
    if (!poll.memory.polls) continue;
    const std::vector<Frame> others = site_of(kernel, poll.pc, Role::wait).frames;
    const auto differs = std::ranges::mismatch(frames.rbegin(), frames.rend(), others.rbegin(), others.rend(), {},
                                               &Frame::function, &Frame::function);
    frames.erase(frames.begin(), differs.in1.base());
  }
  return frames;
}

bool applies(const Row& row, const Kernel& kernel, uint32_t pc) {
  const MemoryForm& form = kernel.code[pc].memory;
  if (row.strong_bytes != 0 && (!form.is_strong() || form.size() != row.strong_bytes)) return false;
  const bool is_named = row.kernel != nullptr && fits(row.kernel, kernel.function->name);
  if ((row.kernel == nullptr ? row.shape != nullptr : is_named) && (row.shape == nullptr || row.shape(kernel, pc)))
    return !is_named || !is_users_callee(owner_of(kernel, pc));
  if (row.function == nullptr) return false;
  const std::vector<Frame> frames = owner_of(kernel, pc);
  return (row.covers_callees || !is_users_callee(frames)) && std::ranges::any_of(frames, [&](const Frame& frame) {
           return fits(row.function, readable_name(frame.function));
         });
}

}  // namespace

bool is_users_callee(std::span<const Frame> frames) {
  if (frames.size() < 2) return false;
  const std::string name = readable_name(frames.front().function);
  // A library may be wrapped in a further namespace, as PyTorch does with CUB.
  const std::string path = name.substr(0, name.find('<'));
  return std::ranges::none_of(kVendorNamespaces, [&](std::string_view vendor) {
    return path.starts_with(vendor) || path.find("::" + std::string(vendor)) != std::string::npos;
  });
}

bool is_exempt(Exemption exemption, const Kernel& kernel, uint32_t pc) {
  return std::ranges::any_of(kRows,
                             [&](const Row& row) { return row.exemption == exemption && applies(row, kernel, pc); });
}

bool Exemptions::allow(Exemption exemption, uint32_t pc) const {
  const auto [answer, is_new] = answers_.try_emplace((uint64_t{pc} << 8) | static_cast<uint8_t>(exemption));
  if (is_new) answer->second = is_exempt(exemption, kernel_, pc);
  return answer->second;
}

}  // namespace heddle

// How the idioms in the table of exemptions look in PTX, where inlining has left no function's name.
#pragma once

#include <span>
#include <string_view>

#include "engine/kernel.h"

namespace heddle {

/// Triton's compiler lays out this buffer and synchronizes its use itself.
constexpr std::string_view kTritonsSharedMemory = "global_smem";

/// The innermost loop that holds `pc`; empty if there is none.
std::span<const Instruction> loop_around(const Kernel& kernel, uint32_t pc);

/// `while (__any_sync(...))`.
bool is_loop_with_vote(const Kernel& kernel, uint32_t pc);
/// `while (__syncthreads_and(...))`.
bool is_loop_with_barrier_vote(const Kernel& kernel, uint32_t pc);
/// A load or compare-and-swap with a written order, at an address that was rounded down to its size.
bool has_rounded_address(const Kernel& kernel, uint32_t pc);
/// It comes after a `match` and then an atomic, with no barrier between.
bool follows_election(const Kernel& kernel, uint32_t pc);
/// The next operation on an mbarrier is an `expect_tx` that does not arrive.
bool precedes_bare_expect_tx(const Kernel& kernel, uint32_t pc);
/// The next collectives are a `match.all` and a shuffle, in a module that asserts.
bool guards_shuffle(const Kernel& kernel, uint32_t pc);
/// A `tensormap.cp_fenceproxy`, in a kernel that reads %smid.
bool publishes_map_by_multiprocessor(const Kernel& kernel, uint32_t pc);
bool has_tritons_shared_memory(const Kernel& kernel, uint32_t pc);

}  // namespace heddle

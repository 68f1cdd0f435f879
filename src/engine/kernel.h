// A kernel ready to run: one array of instructions, with the functions that it calls.
//
// The layout is what makes lanes rejoin. Every branch goes forwards, except one back edge at the very end of each
// loop, and a loop's blocks are contiguous. So "run the group with the lowest pc" meets at every join point.
// (A cycle with two entries has further back edges; it runs correctly and only rejoins later.)
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/instruction.h"
#include "ptx/program.h"

namespace heddle {

namespace jit {
struct Versions;
}
namespace screen {
struct KernelPlan;
}

constexpr uint32_t kNone = ~0U;

/// Where an instruction came from.
struct Source {
  const ptx::Module* module = nullptr;
  const ptx::Function* function = nullptr;
  const ptx::Body* body = nullptr;
  const ptx::Instruction* instruction = nullptr;
  uint32_t caller = kNone;  // the call that heddle inlined it into, in Kernel::sources
};

struct BasicBlock {
  uint32_t first = 0, end = 0;  // only the last instruction can be a branch, `ret` or `exit`
  std::vector<uint32_t> successors;
  uint32_t loop = kNone;    // the innermost
  uint32_t rejoin = kNone;  // the immediate post-dominator
  std::vector<Operand> live_in;
};

struct Loop {
  uint32_t first = 0, end = 0;  // blocks; the first is the header and the last holds the back edge
  uint32_t parent = kNone;
};

/// A part of a frame that has its own bounds (engine/local_memory.h).
struct LocalVariable {
  uint32_t offset = 0, size = 0;
  bool operator==(const LocalVariable&) const = default;
};

/// A call that was not inlined. Inputs: the callee's address, then its frame's. The caller's live registers are saved.
struct CallSite {
  struct Callee {
    uint64_t address = 0;
    uint32_t entry = 0;
    Operand frame;  // where the callee expects its frame's address
    uint32_t frame_bytes = 0;
    const ptx::Function* function = nullptr;
    const std::vector<LocalVariable>* variables = nullptr;
  };
  std::vector<Callee> callees;
  std::vector<Operand> saved;
};

struct SharedVariable {
  std::string name;
  uint32_t offset = 0, size = 0;
  bool dynamic = false;  // the launch gives its size
  uint32_t align = 1;    // as declared
};

struct Parameter {
  uint32_t offset = 0, size = 0;
};

struct alignas(64) Slot {
  PerLane<uint32_t> words;
};

/// CUDA keeps the start of shared memory for itself; cooperative groups use it.
constexpr uint32_t kReservedSharedBytes = 1024;
constexpr uint32_t kSharedGap = 256;

struct Kernel {
  std::shared_ptr<const ptx::Program> program;
  const ptx::Function* function = nullptr;
  const ptx::Module* module = nullptr;
  std::string name;     // demangled
  uint64_t serial = 0;  // unique in the process

  std::vector<Instruction> code;
  uint32_t entry = 0;
  std::vector<BasicBlock> blocks;
  std::vector<uint32_t> block_of;  // by pc
  std::vector<Loop> loops;
  std::vector<Slot> constants;
  std::vector<Source> sources;
  uint32_t register_slots = 0, sites = 0;

  std::vector<Parameter> parameters;
  uint32_t parameter_bytes = 0;
  std::vector<SharedVariable> shared_variables;  // ascending, with gaps so that an overrun is seen
  uint32_t static_shared_bytes = 0;              // as CUDA counts them, without the gaps
  uint32_t dynamic_shared_offset = 0;
  std::vector<uint32_t> variable_of_site;  // the shared variable that its address comes from, or kNone if unknown

  uint32_t local_bytes = 0;  // for each thread; Launch::stack_bytes comes on top if `calls`
  std::vector<LocalVariable> local_variables;
  uint32_t call_bytes = 0;  // the frames of the deepest chain of calls that repeats no function

  bool calls = false;              // or allocates on the stack
  bool has_dynamic_stack = false;  // it may recurse, or has `alloca`
  bool sets_register_counts = false;
  bool cancels_clusters = false;
  bool publishes_time = false;  // a clock's reading may reach another warp
  bool uses_reserved_shared = false;
  bool has_strong_accesses = false;
  bool is_pipelined = false;         // it has asynchronous operations, mbarriers or cluster barriers
  bool schedule_matters = false;     // it uses the value of a strong read, or waits
  bool block_order_matters = false;  // and does so, or makes strong writes that do not commute, outside shared memory

  mutable std::shared_ptr<screen::KernelPlan> screen_plan;  // what the race screen has learnt about it
  mutable std::shared_ptr<jit::Versions> compiled;          // what the JIT has made of it
  std::vector<std::shared_ptr<void>> storage;               // only keeps operands, details and PTX bodies alive

  /// The registers whose values may still be read when `pc` is about to run.
  std::vector<Operand> live_before(uint32_t pc) const;
};

}  // namespace heddle

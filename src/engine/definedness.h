// Which bytes of a piece of memory hold no defined value, and where such values came from.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "session/finding.h"
#include "session/host_stack.h"
#include "support/zeroed_memory.h"

namespace heddle {

/// Why a value is undefined.
enum class Undefined : uint8_t {
  unwritten_memory,   // global memory
  unwritten_scratch,  // shared, local or tensor memory
  unset_register,
  absent_lane,      // a shuffle read a lane that took no part
  racing_writes,    // lanes of one warp stored different values in one place
  library_scratch,  // what a library's routine leaves in its workspace
  failed_cancel,    // the block index in the reply to a `try_cancel` that failed
};

/// Where an undefined value was first read or made.
struct UndefinedOrigin {
  Undefined reason = Undefined::unwritten_memory;
  Site site;
  std::string variable;  // if it is in no memory, the opcode at `site`
  std::string kernel;
  HostStack allocated_at;      // of the memory, if host code allocated it
  std::optional<Site> branch;  // one that the value decided, and that only chose between other values

  bool is_unwritten() const { return reason == Undefined::unwritten_memory || reason == Undefined::unwritten_scratch; }
};

/// Refers to an UndefinedOrigin, or to a race that counts only if the loaded value is used.
struct OriginId {
  uint32_t index : 29 = 0;    // 0: unwritten memory that nothing has read yet
  bool computed : 1 = false;  // rather than only copied
  bool raced : 1 = false;     // `index` then belongs to the observer that set it
  bool altered : 1 = false;   // within a thread: shifted or masked, perhaps to be packed again (packing.h)
};

/// Origins last as long as the process, since the values do. `key` identifies the instruction and the memory.
std::optional<OriginId> find_origin(uint64_t key);
OriginId add_origin(uint64_t key, UndefinedOrigin origin);
const UndefinedOrigin& origin_of(OriginId id);
/// Adds the origin's facts, any branch, and where its memory was allocated to a finding that has its first sites.
void describe_origin(Finding& finding, const UndefinedOrigin& origin);

/// A byte counts as undefined if any of its bits is. Threads may change different bytes at once.
class Definedness {
 public:
  Definedness();
  ~Definedness();
  Definedness(const Definedness&) = delete;
  Definedness& operator=(const Definedness&) = delete;

  /// Starts tracking; until then everything counts as defined.
  void reset(uint64_t size, bool defined);
  /// True only if no byte is undefined. It may lag behind until `settle` is called.
  bool all_defined() const { return all_defined_.load(std::memory_order_acquire); }
  /// Looks for undefined bytes anew. Not to be called while a launch uses the memory.
  void settle();
  /// One bit for each byte, set if it is defined, so that memory that nobody touches costs nothing. 8 bytes may be read
  /// from any position. Null if not tracking. For large global memory it means nothing while `all_defined` holds.
  uint8_t* defined_bits() const { return bitmap_.get(); }

  /// The undefined ones among up to 32 bytes, as bits.
  uint32_t undefined(uint64_t offset, unsigned size) const;
  /// The undefined bits of up to 8 bytes.
  uint64_t undefined_bits(uint64_t offset, unsigned size) const;
  std::optional<uint64_t> first_undefined(uint64_t offset, uint64_t size) const;
  /// The first byte that holds something computed from an undefined value.
  std::optional<uint64_t> first_computed(uint64_t offset, uint64_t size) const;
  /// Calls `visit(first, end)` for each run of bytes that have no defined bit.
  void for_each_unwritten(uint64_t offset, uint64_t size, const std::function<void(uint64_t, uint64_t)>& visit) const;
  /// That of the first of these `bytes`, as bits, or else of one that was computed.
  OriginId origin(uint64_t offset, uint32_t bytes = 1) const;

  void define(uint64_t offset, uint64_t size);
  /// Marks some of up to 32 bytes as undefined.
  void spoil(uint64_t offset, uint32_t bytes, OriginId origin);
  /// Likewise for some bits of up to 8 bytes. The other bits of their bytes are defined.
  void spoil_bits(uint64_t offset, uint64_t bits, OriginId origin);
  /// Not while a launch uses this memory.
  void copy(uint64_t offset, const Definedness& from, uint64_t from_offset, uint64_t size);

  /// For an undo log, which saves the bitmap itself: the origins as they were before the launch.
  void begin_attempt();
  void roll_back_origins();

 private:
  struct Origins;
  void stop_being_defined(uint64_t offset);
  void spoil_in_line(uint64_t offset, uint32_t bytes, uint8_t bits, OriginId origin);

  Zeroed<uint8_t> bitmap_;
  bool bitmap_is_stale_ = false;
  uint64_t size_ = 0;
  uint64_t defined_up_to_ = 0;            // where `settle` goes on from
  std::atomic<bool> all_defined_ = true;  // a worker may clear it while others read it
  std::unique_ptr<Origins> origins_;
};

}  // namespace heddle

#include "cuda/routine.h"

#include <fmt/format.h>

#include <boost/container_hash/hash.hpp>

#include "cuda/runtime/api.h"
#include "device/findings.h"
#include "device/forks.h"
#include "device/host/host_threads.h"
#include "device/misuse.h"
#include "engine/fault.h"

using namespace heddle;
using namespace heddle::runtime;

namespace {

void sort_and_join(std::vector<ByteRange>& ranges) {
  std::ranges::sort(ranges, {}, &ByteRange::first);
  std::vector<ByteRange> joined;
  for (const ByteRange range : ranges) {
    if (joined.empty() || joined.back().end < range.first) joined.push_back(range);
    joined.back().end = std::max(joined.back().end, range.end);
  }
  ranges = std::move(joined);
}

class TrackedMemory final : public RoutineMemory {
 public:
  TrackedMemory(const char* name, unsigned device, const HostStack& stack)
      : name_(name), device_(device), stack_(stack) {}

  const std::byte* read(const Strided& bytes, bool replaces) override {
    const std::byte* first = touch(bytes, false);
    if (!replaces) note_span(bytes, false);
    return first;
  }
  std::byte* write(const Strided& bytes) override {
    std::byte* first = touch(bytes, true);
    note_span(bytes, true);
    return first;
  }

  std::optional<OriginId> find_undefined(const Strided& bytes, uint64_t element_size,
                                         const std::function<void(uint64_t, uint64_t)>& visit, bool computes) override {
    const Buffer& buffer = required(machine().memory.find(bytes.address));
    std::optional<OriginId> origin;
    for (uint64_t run = 0; run < bytes.count && !buffer.definedness.all_defined(); ++run) {
      const uint64_t first = bytes.address - buffer.address + (run * bytes.pitch), end = first + bytes.width;
      for (uint64_t at = first; const auto found = buffer.definedness.first_undefined(at, end - at);) {
        const uint64_t index = (*found - first) / element_size;
        if (!origin) origin = origin_at(buffer, *found);
        visit(index, run);
        at = first + ((index + 1) * element_size);
      }
    }
    if (origin && computes) origin->computed = true;
    return origin;
  }

  void spoil(uint64_t address, unsigned size, OriginId origin) override {
    Buffer& buffer = required(machine().memory.find(address));
    buffer.definedness.spoil(address - buffer.address, lanes_below(size), origin);
  }

  void clobber(const Strided& bytes) override {
    write(bytes);
    if (!machine().checking()) return;
    const OriginId origin = new_origin(Undefined::library_scratch, required(machine().memory.find(bytes.address)));
    for (uint64_t run = 0; run < bytes.count; ++run) {
      for (uint64_t at = 0; at < bytes.width; at += kMostSpoilt)
        spoil(bytes.address + (run * bytes.pitch) + at, std::min(kMostSpoilt, bytes.width - at), origin);
    }
  }

  void require_bounds(const Strided& bytes) override { buffer_of(bytes, true); }

  void require_own_device(uint64_t address) override {
    if ((required(machine().memory.find(address)).devices >> device_ & 1) == 0)
      report_fault("foreign-memory", Role::fault, {}, address);
  }

  [[noreturn]] void fail(Cause cause, Facts facts) override { report_fault(cause, Role::fault, std::move(facts)); }

  void check_overlaps() {
    std::ranges::sort(spans_, {}, &Span::first);
    uint64_t read_up_to = 0, written_up_to = 0;
    for (const Span& span : spans_) {
      if (span.first < written_up_to || (span.writes && span.first < read_up_to)) {
        const bool both_write = span.writes && span.first < written_up_to;
        return report_misuse(machine(), both_write ? Cause("results-overlap") : "result-overlaps-operand",
                             {{"routine", name_}}, stack_);
      }
      uint64_t& end = span.writes ? written_up_to : read_up_to;
      end = std::max(end, span.end);
    }
  }

  Footprint take_footprint() {
    Footprint footprint;
    for (auto& [id, use] : uses_) {
      sort_and_join(use.reads);
      sort_and_join(use.writes);
      footprint.push_back(std::move(use));
    }
    return footprint;
  }

 private:
  static constexpr uint64_t kMostSpoilt = 32;

  struct Span {
    uint64_t first, end;
    bool writes;
  };

  void note_span(const Strided& bytes, bool writes) {
    for (uint64_t i = 0; i < bytes.count && machine().checking(); ++i)
      spans_.push_back({bytes.address + (i * bytes.pitch), bytes.address + (i * bytes.pitch) + bytes.width, writes});
  }

  [[noreturn]] void report_fault(Cause cause, Role role, Facts facts, std::optional<uint64_t> address = {}) const {
    Finding finding{
        .kind = Kind::memory_error, .cause = cause, .sites = {host_site(role, stack_)}, .facts = std::move(facts)};
    finding.facts["routine"] = name_;
    if (address) describe_address(machine(), finding, *address);
    machine().journal.record(std::move(finding));
    throw Refusal{Status::illegal_address};
  }

  Buffer& buffer_of(const Strided& bytes, bool writes) const {
    uint64_t span;
    if (__builtin_mul_overflow(bytes.count - 1, bytes.pitch, &span) || __builtin_add_overflow(span, bytes.width, &span))
      span = UINT64_MAX;
    Buffer* buffer = machine().memory.find(bytes.address);
    if (buffer == nullptr || span > buffer->size || !buffer->contains(bytes.address, span))
      report_fault("operand-out-of-bounds", writes ? Role::write : Role::read, {{"bytes", std::to_string(span)}},
                   bytes.address);
    return *buffer;
  }

  std::byte* touch(const Strided& bytes, bool writes) {
    Buffer* buffer = &buffer_of(bytes, writes);
    const uint64_t offset = bytes.address - buffer->address;
    for (uint64_t i = 0; i < bytes.count && machine().checking(); ++i) {
      note(*buffer, offset + (i * bytes.pitch), bytes.width, writes);
    }
    return buffer->bytes + offset;
  }

  void note(Buffer& buffer, uint64_t first, uint64_t size, bool writes) {
    AllocationUse& use = uses_.try_emplace(buffer.id, AllocationUse{&buffer}).first->second;
    (writes ? use.writes : use.reads).push_back({first, first + size});
    if (writes) buffer.definedness.define(first, size);
  }

  OriginId origin_at(const Buffer& buffer, uint64_t offset) const {
    const OriginId origin = buffer.definedness.origin(offset);
    return origin.index != 0 ? origin : new_origin(Undefined::unwritten_memory, buffer);
  }

  OriginId new_origin(Undefined reason, const Buffer& buffer) const {
    size_t key = boost::hash_value(stack_.returns);
    boost::hash_combine(key, buffer.id);
    boost::hash_combine(key, reason);
    return add_origin(key,
                      {reason, host_site(Role::origin, stack_), name_of(buffer), /*kernel=*/"", buffer.allocated_at});
  }

  const char* name_;
  unsigned device_;
  const HostStack& stack_;
  std::map<uint64_t, AllocationUse> uses_;  // by Allocation::id
  std::vector<Span> spans_;                 // addresses that must not overlap a write
};

}  // namespace

int heddle_enqueue_routine(void* handle, const char* name, const Routine& routine) {
  return submit("launch-refused", [&] {
    Stream& stream = stream_of(static_cast<cudaStream_t>(handle));
    const auto run = [routine, name, device = stream.device, stack = HostStack::here()] {
      machine().memory.host_definedness.find_host_writes();
      TrackedMemory memory(name, device, stack);
      try {
        routine(memory);
        memory.check_overlaps();
      } catch (const Refusal& refusal) {
        machine().devices[device].failure = refusal.status;
      }
      return memory.take_footprint();
    };
    enqueue(stream, NativeWork{name, run});
  });
}

void heddle_make_hidden_state(const char* name, HiddenState& state) {
  api([&] {
    Buffer& buffer =
        machine().memory.allocate({.size = 1, .device = current_device().ordinal, .internal = true, .name = name});
    const auto release = [&buffer](const Strided* bytes) {
      if (owns_machine()) with_machine([&] { machine().memory.release(buffer, {}); });
      delete bytes;
    };
    state = HiddenState(new Strided{buffer.address, 1}, release);
  });
}

void heddle_routine_refused(heddle::Cause cause, const char* name, const char* error, const void* result) {
  api([&] {
    report_refusal(machine(),
                   {.kind = Kind::api_misuse, .cause = cause, .facts = {{"routine", name}, {"error", error}}},
                   Status::not_supported, fmt::format("{}@{}", name, result), /*fetched=*/true);
  });
}

void heddle_routine_accepted(const char* name, const void* result) {
  api([&] {
    if (awaits_retry()) note_accepted(machine(), fmt::format("{}@{}", name, result));
  });
}

OtherThreadsAre heddle_other_threads() {
  const OtherThreads others = other_threads();
  return others.count == 0 ? OtherThreadsAre::absent
         : others.any_runs ? OtherThreadsAre::running
                           : OtherThreadsAre::asleep;
}

void heddle_call_hangs(heddle::Cause cause, const Facts& facts) {
  with_machine([&] {
    machine().journal.record({.kind = Kind::hang, .cause = cause, .sites = {host_site(Role::wait)}, .facts = facts});
  });
  end_process(kFoundErrors);
}

void heddle_multiply_on_tensor_cores(const matrix::WholeProduct& product) {
  matrix::multiply_whole(product, machine().settings.jobs);
}

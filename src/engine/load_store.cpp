#include "engine/load_store.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "engine/access.h"
#include "engine/lane_survey.h"
#include "engine/packing.h"
#include "engine/posted_atomics.h"
#include "engine/taint.h"
#include "processor/traits.h"
#include "support/assert.h"

namespace heddle {
namespace {

constexpr unsigned kLargestAccess = 32;
using Bytes = std::array<std::byte, kLargestAccess>;

/// One move for each size, so that another worker never sees an aligned vector of up to 16 bytes half written.
void move_whole(std::byte* to, const std::byte* from, unsigned size) {
  switch (size) {
    case 1: std::memcpy(to, from, 1); break;
    case 2: std::memcpy(to, from, 2); break;
    case 4: std::memcpy(to, from, 4); break;
    case 8: std::memcpy(to, from, 8); break;
    case 16: processor::move_16_bytes(to, from); break;
    default: std::memcpy(to, from, size);
  }
}

uint64_t element_at(const std::byte* bytes, const MemoryForm& form) {
  uint64_t value = 0;
  move_whole(reinterpret_cast<std::byte*>(&value), bytes, form.element_size);
  const unsigned spare = 64 - (8U * form.element_size);
  return form.sign_extends ? static_cast<uint64_t>(static_cast<int64_t>(value << spare) >> spare) : value;
}

/// Calls `move` with a null pointer to the elements' type, if each fits its register's lanes in the plainest way and
/// may be moved by itself, as in most accesses.
template <class Move>
bool with_plain_elements(const MemoryForm& form, std::span<const Operand> registers, Move move) {
  const Width width = form.element_size == 8 ? Width::b64 : Width::b32;
  if (!std::ranges::all_of(registers, [&](const Operand& operand) { return operand.width == width; })) return false;
  if (form.is_strong() || (form.sign_extends && form.element_size < 4)) return false;
  switch (form.element_size) {
    case 1: move(static_cast<uint8_t*>(nullptr)); return true;
    case 2: move(static_cast<uint16_t*>(nullptr)); return true;
    case 4: move(static_cast<uint32_t*>(nullptr)); return true;
    case 8: move(static_cast<uint64_t*>(nullptr)); return true;
    default: return false;
  }
}

template <class Element>
using WordFor = std::conditional_t<sizeof(Element) == 8, uint64_t, uint32_t>;

/// A lane's local memory starts on a multiple of only 4 bytes.
template <class Element>
Element read_element(const Element* from) {
  Element element;
  std::memcpy(&element, static_cast<const void*>(from), sizeof element);
  return element;
}

bool is_one_vector(const Access& access) {
  return access.lanes == kAllLanes && access.pattern == Access::Pattern::contiguous && access.form.elements == 1;
}

/// Four words for each lane of a whole warp, as in a `float4` or a matrix's line: a transposition.
void load_quads(const Access& access) {
  using Quad = uint32_t __attribute__((ext_vector_type(4)));
  using Words = uint32_t __attribute__((ext_vector_type(8)));
  const std::byte* memory = access.region.bytes;
  const uint64_t* offsets = access.offsets.data();
  const auto of_lanes = [=](unsigned lane) {
    Quad low, high;
    std::memcpy(&low, memory + offsets[lane], sizeof low);
    std::memcpy(&high, memory + offsets[lane + 4], sizeof high);
    return __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7);
  };
  const auto first_halves = [](Words a, Words b) { return __builtin_shufflevector(a, b, 0, 8, 1, 9, 4, 12, 5, 13); };
  const auto second_halves = [](Words a, Words b) { return __builtin_shufflevector(a, b, 2, 10, 3, 11, 6, 14, 7, 15); };
  const auto result = [&](unsigned index) { return access.warp.reg<uint32_t>(access.instruction.result(index)); };
  const std::array results = {result(0), result(1), result(2), result(3)};
  for (unsigned lane = 0; lane < kWarpSize; lane += 8) {
    const Words a = of_lanes(lane), b = of_lanes(lane + 1), c = of_lanes(lane + 2), d = of_lanes(lane + 3);
    const auto put = [&](unsigned index, Words words) { std::memcpy(results[index] + lane, &words, sizeof words); };
    put(0, first_halves(first_halves(a, c), first_halves(b, d)));
    put(1, second_halves(first_halves(a, c), first_halves(b, d)));
    put(2, first_halves(second_halves(a, c), second_halves(b, d)));
    put(3, second_halves(second_halves(a, c), second_halves(b, d)));
  }
}

template <class Element>
void load_elements(const Access& access) {
  if (sizeof(Element) == 4 && access.instruction.result_count == 4 && access.lanes == kAllLanes &&
      access.pattern != Access::Pattern::broadcast) {
    return load_quads(access);
  }
  using Word = WordFor<Element>;
  const std::byte* memory = access.region.bytes;
  const uint64_t* offsets = access.offsets.data();
  for (const Operand& result : access.instruction.results()) {
    Word* lanes = access.warp.reg<Word>(result);
    const auto at = [=](unsigned lane) { return reinterpret_cast<const Element*>(memory + offsets[lane]); };
    if (access.pattern == Access::Pattern::broadcast) {
      const auto same = __builtin_bit_cast(PerLane<Word>, LaneVector<Word>(read_element(at(first_lane(access.lanes)))));
      assign_lanes(lanes, same.data(), access.lanes);
    } else if (is_one_vector(access)) {
      const auto words = __builtin_convertvector(load_lanes(at(0)), LaneVector<Word>);
      std::memcpy(lanes, &words, sizeof words);
    } else if (access.lanes != kAllLanes) {
      for (const unsigned lane : EachLane{access.lanes}) lanes[lane] = read_element(at(lane));
    } else {
#pragma clang loop vectorize(disable) unroll_count(8)
      for (unsigned lane = 0; lane < kWarpSize; ++lane) lanes[lane] = read_element(at(lane));
    }
    memory += sizeof(Element);
  }
}

template <class Element>
void store_elements(const Access& access) {
  std::byte* memory = access.region.bytes;
  const uint64_t* offsets = access.offsets.data();
  for (const Operand& input : access.instruction.inputs().subspan(1)) {
    const auto* lanes = access.warp.read<WordFor<Element>>(input);
    if (is_one_vector(access)) {
      const auto elements = __builtin_convertvector(load_lanes(lanes), LaneVector<Element>);
      std::memcpy(memory + offsets[0], &elements, sizeof elements);
    } else {
      access.in_order([=](unsigned lane) {
        const auto element = static_cast<Element>(lanes[lane]);
        std::memcpy(memory + offsets[lane], &element, sizeof element);
      });
    }
    memory += sizeof(Element);
  }
}

/// A quicker way to find that a scattered access meets nothing undefined than to ask for each lane.
bool is_all_defined(const Access& access) {
  const Definedness& definedness = access.region.definedness;
  if (definedness.all_defined()) return true;
  uint64_t undefined = 0;
  for (const unsigned lane : EachLane{access.lanes}) {
    uint64_t word = 0;
    std::memcpy(&word, definedness.defined_bits() + (access.offsets[lane] / 8), sizeof word);
    undefined |= ~word >> (access.offsets[lane] % 8);
  }
  return (undefined & lanes_below(access.form.size())) == 0;
}

/// The bytes from the first lane's to the last's, if the lanes are in order.
std::optional<std::pair<uint64_t, uint64_t>> span_of(const Access& access) {
  if (access.pattern == Access::Pattern::scattered) return std::nullopt;
  const uint64_t first = access.offsets[first_lane(access.lanes)];
  return std::pair(first, access.offsets[last_lane(access.lanes)] + access.form.size() - first);
}

/// `bits` are those of one element as memory holds it.
void taint_element(const Access& access, unsigned lane, unsigned element, uint64_t bits, OriginId origin) {
  const unsigned size = access.form.element_size;
  const Operand& result = access.instruction.result(element);
  origin = origin_when_loaded(origin, bits, size);
  const uint64_t sign = uint64_t{1} << ((8 * size) - 1);
  if (access.form.sign_extends && (bits & sign) != 0) bits |= -sign;
  const std::byte* place = access.region.bytes + access.offsets[lane] + (size_t{element} * size);
  const uint32_t term = access.region.space == Space::local ? spilled_term(access.warp, place) : 0;
  set_taint(access.warp, result, lane, {bits | taint_of(access.warp, result, lane).bits, origin, home_of(place), term});
}

void load_definedness(const Access& access) {
  // Shared memory is otherwise settled at barriers, which a pipeline does without.
  if (access.instruction.pipelines) access.region.definedness.settle();
  const Definedness& definedness = access.region.definedness;
  const auto span = span_of(access);
  if (span ? !definedness.first_undefined(span->first, span->second) : is_all_defined(access)) return;
  const unsigned size = access.form.element_size;
  for (const unsigned lane : EachLane{access.lanes}) {
    const uint32_t undefined = definedness.undefined(access.offsets[lane], access.form.size());
    for (unsigned element = 0; undefined != 0 && element < access.instruction.result_count; ++element) {
      const uint32_t bytes = undefined & (lanes_below(size) << (element * size));
      const uint64_t bits = definedness.undefined_bits(access.offsets[lane] + (size_t{element} * size), size);
      if (bytes != 0 && bits != 0) taint_element(access, lane, element, bits, origin_of_bytes(access, lane, bytes));
    }
  }
}

void store_taint(const Access& access, unsigned lane, std::span<const Operand> elements) {
  const unsigned size = access.form.element_size;
  uint64_t offset = access.offsets[lane];
  for (const Operand& element : elements) {
    const LaneTaint taint = taint_of(access.warp, element, lane);
    const uint64_t bits = taint.bits & (~uint64_t{0} >> (64 - (8 * size)));
    if (taint.origin.raced && (taint.bits & element.mask()) != 0) {
      report_use(access.warp, access.instruction, lane, taint.origin, {});
    } else if (bits != 0) {
      access.region.definedness.spoil_bits(offset, bits, origin_when_stored(taint, access, offset));
      if (access.region.space == Space::local) spill_term(access.warp, access.region.bytes + offset, taint.term);
    }
    offset += size;
  }
}

void store_definedness(const Access& access) {
  Definedness& definedness = access.region.definedness;
  if (!definedness.all_defined()) {
    const auto span = span_of(access);
    if (span && span->second <= uint64_t{access.form.size()} * std::popcount(access.lanes)) {
      definedness.define(span->first, span->second);
    } else {
      const bool contended = access.warp.block->worker->has_company && access.region.space == Space::global;
      define_each(definedness, access.lanes, access.offsets.data(), access.form.size(), contended);
    }
  }
  if (!access.warp.tainted) return;
  for (const unsigned lane : EachLane{access.lanes}) store_taint(access, lane, access.instruction.inputs().subspan(1));
}

void store_lanes(const Access& access) {
  const unsigned size = access.form.size();
  std::atomic_thread_fence(std::memory_order_release);
  access.in_order([&](unsigned lane) {
    alignas(kLargestAccess) Bytes bytes;
    access.stored_bytes(lane, bytes);
    std::byte* memory = access.region.bytes + access.offsets[lane];
    if (access.form.is_strong() && std::memcmp(memory, bytes.data(), size) != 0)
      ++access.warp.block->worker->strong_changes;
    move_whole(memory, bytes.data(), size);
  });
}

bool is_contended(const Access& access) { return access.warp.block->worker->races_for(access.region); }

/// Returns whether the lane wrote.
template <class Word>
bool update_lane(const Access& access, unsigned lane) {
  const Instruction& instruction = access.instruction;
  const AtomicForm& atomic = instruction.detail_as<AtomicForm>().in(access.region.space);
  Warp& warp = access.warp;
  Worker& worker = *warp.block->worker;
  constexpr unsigned kParts = sizeof(Word) > 8 ? 2 : 1;
  const auto operand = [&](unsigned index) {
    Word value = static_cast<Word>(warp.value(instruction.input(index), lane));
    if constexpr (kParts == 2) value |= Word{warp.value(instruction.input(index + 1), lane)} << 64;
    return value;
  };
  const bool compares = atomic.kind == AtomicForm::Kind::compare_and_swap;
  const unsigned words = access.form.size() / sizeof(Word);
  alignas(kLargestAccess) Bytes before;
  bool wrote = true;
  for (unsigned index = 0; index < words; ++index) {
    const Word first = operand(1 + index);
    const Word second = compares ? operand(1 + kParts) : first;
    std::byte* memory = access.region.bytes + access.offsets[lane] + (index * sizeof(Word));
    const auto [old, after] = with_new_value<Word>(atomic, [&](auto new_value) {
      return update_word<Word>(memory, is_contended(access), [&](Word now) { return new_value(now, first, second); });
    });
    std::memcpy(&before[index * sizeof(Word)], &old, sizeof old);
    worker.strong_changes += after != old ? 1 : 0;
    wrote = has_written(atomic, old, first);
  }
  if (instruction.result_count != 0) deliver(warp, instruction, lane, before.data());
  return wrote;
}

bool update_lane(const Access& access, unsigned lane) {
  const bool exchanges = access.instruction.detail_as<AtomicForm>().combine == nullptr;
  switch (exchanges ? access.form.size() : access.form.element_size) {
    case 2: return update_lane<uint16_t>(access, lane);
    case 4: return update_lane<uint32_t>(access, lane);
    case 8: return update_lane<uint64_t>(access, lane);
    default: return update_lane<unsigned __int128>(access, lane);
  }
}

/// The everyday atomic: one 32-bit word.
bool updates_words(const Instruction& instruction) {
  const MemoryForm& form = instruction.memory;
  const auto is_word = [](const Operand& operand) { return operand.width == Width::b32; };
  return form.element_size == 4 && form.elements == 1 &&
         std::ranges::all_of(instruction.inputs().subspan(1), is_word) &&
         std::ranges::all_of(instruction.results(), is_word);
}

/// With a processor, in its turn.
void update_words(Access& access, Processor* processor = nullptr) {
  const Instruction& instruction = access.instruction;
  Warp& warp = access.warp;
  PerLane<uint32_t> unused;
  if (access.pattern == Access::Pattern::scattered && processor == nullptr)
    prefetch_lanes(access.region, access.lanes, access.offsets.data());
  const AtomicForm& atomic = instruction.detail_as<AtomicForm>().in(access.region.space);
  const AtomicLanes to{access.region.bytes, access.offsets.data(), access.lanes, access.descending,
                       is_contended(access)};
  const auto* operands = warp.read<uint32_t>(instruction.input(1));
  const auto* replacements = warp.read<uint32_t>(instruction.inputs().back());
  uint32_t* olds = instruction.result_count != 0 ? warp.reg<uint32_t>(instruction.result()) : unused.data();
  const Updated updated = processor != nullptr
                              ? post_update<uint32_t>(*processor, atomic, to, operands, replacements, olds)
                              : update_lanes<uint32_t>(atomic, to, operands, replacements, olds);
  warp.block->worker->strong_changes += updated.changes;
  access.written = updated.written;
}

/// What an atomic leaves in memory is undefined if an operand was or, unless it is an exchange, the old value was.
void update_definedness(const Access& access, unsigned lane) {
  const Instruction& instruction = access.instruction;
  Definedness& definedness = access.region.definedness;
  const AtomicForm::Kind kind = instruction.detail_as<AtomicForm>().kind;
  const uint64_t offset = access.offsets[lane];
  const uint32_t was_undefined = definedness.undefined(offset, access.form.size());
  std::optional<OriginId> spoiler;
  for (const Operand& input : instruction.inputs().subspan(1)) {
    const LaneTaint taint = taint_of(access.warp, input, lane);
    if ((taint.bits & input.mask()) == 0) continue;
    if (taint.origin.raced) {
      report_use(access.warp, instruction, lane, taint.origin, {});
    } else {
      spoiler = taint.origin;
    }
  }
  for (const Operand& result : instruction.results()) clear_taint(access.warp, result, lane_bit(lane));
  // A word with some defined bytes is the neighbourhood of a narrower atomic.
  const uint32_t whole = lanes_below(access.form.size());
  if (was_undefined != 0 && (was_undefined == whole || kind != AtomicForm::Kind::compare_and_swap)) {
    const OriginId origin = origin_of_bytes(access, lane, was_undefined);
    taint_loaded(access, lane, was_undefined, origin);
    if (kind != AtomicForm::Kind::exchange) spoiler = origin;
  }
  if (spoiler) {
    spoiler->computed |= kind != AtomicForm::Kind::exchange;
    spoiler->altered = false;
    definedness.spoil(offset, whole, *spoiler);
  } else {
    definedness.define(offset, access.form.size());
  }
}

void deliver_zeros(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  for (const unsigned lane : EachLane{lanes}) deliver(warp, instruction, lane, Bytes{}.data());
}

}  // namespace

void define_each(Definedness& definedness, LaneMask lanes, const uint64_t* offsets, unsigned size, bool contended) {
  uint8_t* bitmap = definedness.defined_bits();
  const uint32_t bits = lanes_below(size);
  for (const unsigned lane : EachLane{lanes}) {
    const uint64_t offset = offsets[lane];
    if ((offset % 8) + size > 8 || (contended && size != 8)) {
      definedness.define(offset, size);
    } else {
      bitmap[offset / 8] |= bits << (offset % 8);
    }
  }
}

void deliver(Warp& warp, const Instruction& instruction, unsigned lane, const std::byte* bytes) {
  for (const Operand& result : instruction.results()) {
    warp.set_value(result, lane, element_at(bytes, instruction.memory));
    bytes += instruction.memory.element_size;
  }
}

void taint_loaded(const Access& access, unsigned lane, uint32_t bytes, OriginId origin) {
  const unsigned size = access.form.element_size;
  for (unsigned element = 0; element < access.instruction.result_count; ++element) {
    uint64_t bits = 0;
    for (const unsigned byte : EachLane{bytes & lanes_below(size)}) bits |= uint64_t{0xff} << (8 * byte);
    if (bits != 0) taint_element(access, lane, element, bits, origin);
    bytes >>= size;
  }
}

Flow run_parameter(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const std::byte* bytes = warp.block->launch->parameters.data() + instruction.memory.offset;
  for (const Operand& result : instruction.results()) {
    warp.broadcast(result, element_at(bytes, instruction.memory), lanes);
    bytes += instruction.memory.element_size;
  }
  return Flow::next;
}

Flow run_load(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const MemoryForm& form = instruction.memory;
  const PerLane<uint64_t> addresses = generic_addresses(warp, instruction.input(0), form);
  Accesses accesses(warp, instruction, form, addresses, lanes);
  while (const Access* access = accesses.next()) {
    if (!with_plain_elements(form, instruction.results(),
                             [&]<class Element>(Element*) { load_elements<Element>(*access); })) {
      for (const unsigned lane : EachLane{access->lanes}) {
        alignas(kLargestAccess) Bytes bytes;
        move_whole(bytes.data(), access->region.bytes + access->offsets[lane], form.size());
        std::atomic_thread_fence(std::memory_order_acquire);
        deliver(warp, instruction, lane, bytes.data());
      }
    }
    if (!access->region.definedness.all_defined() && warp.block->worker->rules.tracks_definedness)
      load_definedness(*access);
  }
  deliver_zeros(warp, instruction, accesses.skipped());
  return Flow::next;
}

Flow run_store(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const MemoryForm& form = instruction.memory;
  const PerLane<uint64_t> addresses = generic_addresses(warp, instruction.input(0), form);
  const std::span<const Operand> elements = instruction.inputs().subspan(1);
  for (Accesses accesses(warp, instruction, form, addresses, lanes); const Access* access = accesses.next();) {
    // First, since another worker may read the bytes as soon as they are there.
    store_definedness(*access);
    if (!with_plain_elements(form, elements, [&]<class Element>(Element*) { store_elements<Element>(*access); })) {
      store_lanes(*access);
    }
  }
  return Flow::next;
}

bool try_to_post_atomic(Processor& processor, Warp& warp, const Instruction& instruction, LaneMask lanes) {
  if (instruction.run != run_atomic || warp.tainted || !updates_words(instruction)) return false;
  const PerLane<uint64_t> addresses = generic_addresses(warp, instruction.input(0), instruction.memory);
  Accesses accesses(warp, instruction, instruction.memory, addresses, lanes);
  const Accesses::Window window = accesses.window_at(addresses[first_lane(lanes)]);
  PerLane<uint64_t> offsets;
  if (window.region == nullptr || window.region->space != Space::global ||
      !survey_lanes(addresses, lanes, sizeof(uint32_t), {window.first, window.size, window.origin}, offsets).is_inside)
    return false;
  const Definedness& definedness = window.region->definedness;
  for (const unsigned lane : EachLane{definedness.all_defined() ? 0 : lanes}) {
    if (definedness.undefined(offsets[lane], sizeof(uint32_t)) != 0) return false;
  }
  update_words(*accesses.next(), &processor);
  const Access* further = accesses.next();  // which tells the observers
  HEDDLE_ASSERT(further == nullptr);
  return true;
}

Flow run_atomic(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const PerLane<uint64_t> addresses = generic_addresses(warp, instruction.input(0), instruction.memory);
  Accesses accesses(warp, instruction, instruction.memory, addresses, lanes);
  while (Access* access = accesses.next()) {
    const bool is_defined = !warp.tainted && is_all_defined(*access);
    if (is_defined && updates_words(instruction)) {
      update_words(*access);
      continue;
    }
    access->in_order([&](unsigned lane) {
      if (!is_defined) update_definedness(*access, lane);
      access->written |= update_lane(*access, lane) ? lane_bit(lane) : 0;
    });
  }
  deliver_zeros(warp, instruction, accesses.skipped());
  return Flow::next;
}

Flow run_fence(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const Worker& worker = *warp.block->worker;
  if (worker.has_company && instruction.memory.scope >= Scope::gpu) std::atomic_thread_fence(std::memory_order_seq_cst);
  for (Observer* observer : worker.observers) observer->on_fence(warp, instruction, lanes);
  return Flow::next;
}

}  // namespace heddle

// multimem.ld_reduce, multimem.st and multimem.red become one ordinary access for each device that a team can have, so
// every check sees them. Where the team is smaller, the rest repeat the first device's access to no further effect.
#include <cstring>

#include "engine/access.h"
#include "engine/fault.h"
#include "engine/load_store.h"
#include "engine/multicast.h"
#include "isa/arithmetic/formats.h"
#include "isa/families.h"
#include "isa/lanewise.h"
#include "isa/memory/atomics.h"
#include "isa/memory/modifiers.h"
#include "support/error.h"

namespace heddle {
namespace {

enum class Reduction : uint8_t { add, min, max, bit_and, bit_or, bit_xor };

/// The team's addresses. Those beyond its size are the first one's.
struct Team {
  std::array<Operand, kMostMulticastDevices> addresses;
  Operand size;
};

Flow run_find_team(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const PerLane<uint64_t> multicast = generic_addresses(warp, instruction.input(0), instruction.memory);
  const Launch& launch = *warp.block->launch;
  alignas(64) std::array<PerLane<uint64_t>, kMostMulticastDevices> addresses{};
  alignas(64) PerLane<uint32_t> sizes{};
  const Allocation* mapping = nullptr;
  for (const unsigned lane : EachLane{lanes}) {
    const uint64_t address = multicast[lane], within = address % kGranuleBytes;
    if (mapping == nullptr || !mapping->contains(address, 1)) mapping = launch.memory->find(address);
    const bool is_multicast = mapping != nullptr && mapping->name == kMulticastName;
    MulticastGranule team;
    if (is_multicast) std::memcpy(&team, mapping->bytes + (address - within - mapping->address), sizeof team);
    if (team.is_bound && team.count == 0) throw Unsupported("multicast memory that has no mapping of its own");
    if (team.count == 0) {
      throw Fault{Failure::illegal_address,
                  make_finding(launch, Kind::memory_error,
                               is_multicast ? Cause("multicast-not-bound") : "not-a-multicast-address",
                               {site_of(warp, instruction.pc, lane_bit(lane), Role::fault)})};
    }
    sizes[lane] = team.count;
    for (unsigned member = 0; member < kMostMulticastDevices; ++member)
      addresses[member][lane] = team.addresses[member < team.count ? member : 0] + within;
  }
  for (unsigned member = 0; member < kMostMulticastDevices; ++member)
    warp.write(instruction.result(member), addresses[member], lanes);
  warp.write(instruction.result(kMostMulticastDevices), sizes, lanes);
  return Flow::next;
}

Team find_team(Decoding& decoding, size_t operand, Space space) {
  const Address address = decoding.address(decoding.operand(operand), space);
  Team team{.size = decoding.temporary(Type::u32)};
  std::ranges::generate(team.addresses, [&] { return decoding.temporary(Type::u64); });
  std::vector<Operand> results(team.addresses.begin(), team.addresses.end());
  results.push_back(team.size);
  decoding.emit(Op::other, run_find_team, results, {&address.base, 1}).memory.offset = address.offset;
  return team;
}

/// `value` if the team has this member, and else `otherwise`.
Operand for_member(Decoding& decoding, const Team& team, unsigned member, Operand value, Operand otherwise) {
  const Operand number = decoding.constant(member, Type::u32);
  const bool is_wide = value.width == Width::b64;
  const Operand result = decoding.temporary(is_wide ? Type::b64 : Type::b32);
  const auto choose = [&]<class T>(T) -> Instruction& {
    return lanewise(decoding, result, {value, otherwise, number, team.size},
                    [](T a, T b, uint32_t index, uint32_t size) { return index < size ? a : b; });
  };
  moves_bits(is_wide ? choose(uint64_t{}) : choose(uint32_t{}), 0b1100);
  return result;
}

template <class T>
Operand combine(Decoding& decoding, Reduction reduction, Operand a, Operand b) {
  const Operand result = decoding.temporary(lane::type_of<T>());
  lanewise(decoding, result, {a, b, decoding.constant(static_cast<uint32_t>(reduction), Type::u32)},
           [](T x, T y, uint32_t which) -> T {
             const auto how = static_cast<Reduction>(which);
             if constexpr (std::is_floating_point_v<T>) {
               return how == Reduction::add ? x + y : how == Reduction::min ? std::fmin(x, y) : std::fmax(x, y);
             } else {
               const T sum = static_cast<T>(static_cast<std::make_unsigned_t<T>>(x) + y);
               const T bits = how == Reduction::bit_and ? x & y : how == Reduction::bit_or ? x | y : x ^ y;
               return how == Reduction::add   ? sum
                      : how == Reduction::min ? std::min(x, y)
                      : how == Reduction::max ? std::max(x, y)
                                              : bits;
             }
           });
  return result;
}

using Loaded = std::array<Operand, kMostMulticastDevices>;

template <class T, class Round>
Operand reduce(Decoding& decoding, const Team& team, Reduction reduction, const Loaded& values, Round round) {
  Operand total = values[0];
  for (unsigned member = 1; member < kMostMulticastDevices; ++member)
    total = for_member(decoding, team, member, round(combine<T>(decoding, reduction, total, values[member])), total);
  return total;
}

/// Each value holds one or two numbers of 16 bits.
template <class Format>
Operand reduce_halves(Decoding& decoding, const Team& team, Reduction reduction, const Loaded& values, bool in_f32) {
  const auto round = [&](Operand exact) {
    if (in_f32) return exact;
    const Operand rounded = decoding.temporary(Type::f32);
    lanewise(decoding, rounded, {exact}, [](float x) { return Format::widen(Format::narrow(x)); });
    return rounded;
  };
  std::array<Operand, 2> totals;
  for (unsigned half = 0; half < totals.size(); ++half) {
    Loaded widened;
    for (unsigned member = 0; member < kMostMulticastDevices; ++member) {
      widened[member] = decoding.temporary(Type::f32);
      lanewise(decoding, widened[member], {values[member], decoding.constant(uint64_t{half} * 16, Type::u32)},
               [](uint32_t bits, uint32_t shift) { return Format::widen(bits >> (shift % 32)); });
    }
    totals[half] = reduce<float>(decoding, team, reduction, widened, round);
  }
  const Operand packed = decoding.temporary(Type::b32);
  lanewise(decoding, packed, {totals[0], totals[1]},
           [](float low, float high) { return Format::narrow(low) | (uint32_t{Format::narrow(high)} << 16); });
  return packed;
}

Operand reduce(Decoding& decoding, const Team& team, Reduction reduction, const Loaded& values, Type type,
               bool in_f32) {
  const auto as = [&]<class T>(T) { return reduce<T>(decoding, team, reduction, values, std::identity()); };
  switch (type) {
    case Type::b32:
    case Type::u32: return as(uint32_t{});
    case Type::s32: return as(int32_t{});
    case Type::b64:
    case Type::u64: return as(uint64_t{});
    case Type::s64: return as(int64_t{});
    case Type::f32: return as(float{});
    case Type::f64: return as(double{});
    case Type::f16:
    case Type::f16x2: return reduce_halves<Float16>(decoding, team, reduction, values, in_f32);
    case Type::bf16:
    case Type::bf16x2: return reduce_halves<BFloat16>(decoding, team, reduction, values, in_f32);
    default: decoding.unsupported();
  }
}

void load_and_reduce(Decoding& decoding, MemoryForm form, Type type) {
  const auto reduction = decoding.take_one_of({"add", "min", "max", "and", "or", "xor"});
  if (!reduction) decoding.unsupported();
  const bool in_f32 = decoding.take("acc::f32");
  const Team team = find_team(decoding, 1, form.space);
  std::vector<Loaded> elements(form.elements);
  for (unsigned member = 0; member < kMostMulticastDevices; ++member) {
    std::vector<Operand> values;
    for (Loaded& element : elements) values.push_back(element[member] = decoding.temporary(type));
    decoding.emit_load(form, {team.addresses[member]}, values);
  }
  const std::vector<Operand> results = decoding.results(decoding.operand(0), type);
  if (results.size() != elements.size()) decoding.unsupported();
  for (size_t index = 0; index < results.size(); ++index)
    emit_copy(decoding, results[index],
              reduce(decoding, team, static_cast<Reduction>(*reduction), elements[index], type, in_f32));
}

/// What leaves a value as it is when added to it.
uint64_t zero_of(Type type) {
  switch (type) {
    case Type::f16:
    case Type::bf16: return 0x8000;
    case Type::f16x2:
    case Type::bf16x2: return 0x8000'8000;
    case Type::f32: return std::bit_cast<uint32_t>(-0.0F);
    case Type::f64: return std::bit_cast<uint64_t>(-0.0);
    default: return 0;
  }
}

void reduce_into(Decoding& decoding, MemoryForm form, Type type) {
  const bool is_idempotent =
      std::ranges::none_of(decoding.remaining(), [](auto it) { return it == "add" || it == "xor"; });
  const AtomicForm& operation = take_atomic_operation(decoding, type, form.space);
  const Team team = find_team(decoding, 0, form.space);
  const std::vector<Operand> values = decoding.inputs(decoding.operand(1), type);
  if (values.size() != form.elements || operation.combine == nullptr) decoding.unsupported();
  form.kind = AccessKind::atomic;
  form.reduction = true;
  for (unsigned member = 0; member < kMostMulticastDevices; ++member) {
    std::vector<Operand> inputs{team.addresses[member]};
    for (const Operand value : values)
      inputs.push_back(
          is_idempotent ? value : for_member(decoding, team, member, value, decoding.constant(zero_of(type), type)));
    Instruction& instruction = decoding.emit(Op::atomic, run_atomic, {}, inputs);
    instruction.memory = form;
    instruction.detail = &operation;
  }
}

void multimem(Decoding& decoding) {
  const auto which = decoding.take_one_of({"ld_reduce", "st", "red"});
  if (!which) decoding.unsupported();
  take_space(decoding);
  MemoryForm form{.space = Space::global};
  const std::optional<Order> order = take_order(decoding);
  const std::optional<Scope> scope = take_scope(decoding);
  form.order = order.value_or(*which == 2 || scope ? Order::relaxed : Order::weak);
  form.scope = scope.value_or(Scope::sys);
  const Type type = take_shape(decoding, form);
  if (*which == 0) return load_and_reduce(decoding, form, type);
  if (*which == 2) return reduce_into(decoding, form, type);
  const Team team = find_team(decoding, 0, form.space);
  const std::vector<Operand> values = decoding.inputs(decoding.operand(1), type);
  for (const Operand address : team.addresses) decoding.emit_store(form, {address}, values);
}

}  // namespace

void add_multimem(InstructionSet& set) { set.insert({"multimem", multimem}); }

}  // namespace heddle

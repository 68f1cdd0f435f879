// Lanes exchanging register values: shfl, vote, match, redux and elect.
#include <algorithm>

#include "engine/taint.h"
#include "isa/arithmetic/families.h"
#include "isa/families.h"
#include "isa/lanewise.h"

namespace heddle {
namespace {

using Kind = Collective::Kind;

/// As Collective::source. The names are those of the PTX manual's pseudocode.
template <Kind mode>
constexpr auto kSource = [](int32_t lane, int32_t b, int32_t c) {
  const int32_t bval = b & 31;
  const int32_t segmask = (c >> 8) & 31;
  const int32_t max_lane = (lane & segmask) | (c & 31 & ~segmask);
  int32_t j = (lane & segmask) | (bval & ~segmask);
  if (mode == Kind::shuffle_up) j = lane - bval;
  if (mode == Kind::shuffle_down) j = lane + bval;
  if (mode == Kind::shuffle_butterfly) j = lane ^ bval;
  return (mode == Kind::shuffle_up ? j >= max_lane : j <= max_lane) ? j : lane + 32;
};

template <Kind mode>
void shuffle(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const uint32_t* a = warp.read<uint32_t>(instruction.input(0));
  const int32_t* b = warp.read<int32_t>(instruction.input(1));
  const int32_t* c = warp.read<int32_t>(instruction.input(2));
  PerLane<uint32_t> sources;
  PerLane<uint32_t> in_range;
  for (int lane = 0; lane < static_cast<int>(kWarpSize); ++lane) {
    const uint32_t source = kSource<mode>(lane, b[lane], c[lane]);
    in_range[lane] = source < kWarpSize;
    sources[lane] = source % kWarpSize;
  }
  PerLane<uint32_t> values;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) values[lane] = a[sources[lane]];
  for (const unsigned lane : EachLane{lanes == kAllLanes ? 0 : lanes}) {
    if (has_lane(lanes, sources[lane])) continue;
    values[lane] = 0;
    if (!warp.block->worker->rules.tracks_definedness) continue;
    OriginId origin = origin_at(warp, instruction, lane, Undefined::absent_lane);
    origin.computed = true;
    set_taint(warp, instruction.result(), lane, {~uint64_t{0}, origin});
  }
  warp.write(instruction.result(), values, lanes);
  if (instruction.result_count == 2)
    warp.write_predicate(instruction.result(1), lanes_where(load_lanes(in_range.data()) != 0), lanes);
}

template <Kind mode>
constexpr Collective kShuffle = {
    shuffle<mode>, mode, false,
    &lane::Lanewise<std::remove_const_t<decltype(kSource<mode>)>, LaneCost::light>::function};

/// The destination `d` or `d|p`.
std::vector<Operand> value_and_predicate(Decoding& decoding) {
  const ptx::Operand& written = decoding.operand(0);
  if (written.kind != ptx::Operand::Kind::pair) return {decoding.result(written, Type::b32)};
  return {decoding.result(written.items[0], Type::b32), decoding.result(written.items[1], Type::pred)};
}

/// Forms without `.sync`, from before Volta, take whichever lanes are there.
Operand members(Decoding& decoding, size_t index) {
  return decoding.take("sync") ? decoding.input(index, Type::b32) : decoding.special(Special::activemask);
}

void shfl(Decoding& decoding) {
  static constexpr std::array kModes = {&kShuffle<Kind::shuffle_up>, &kShuffle<Kind::shuffle_down>,
                                        &kShuffle<Kind::shuffle_butterfly>, &kShuffle<Kind::shuffle_index>};
  const auto mode = decoding.take_one_of({"up", "down", "bfly", "idx"});
  if (!mode || !decoding.take("b32")) decoding.unsupported();
  const std::array inputs = {decoding.input(1, Type::b32), decoding.input(2, Type::b32), decoding.input(3, Type::b32)};
  const Operand mask = members(decoding, 4);
  moves_bits(decoding.emit_collective(*kModes[*mode], value_and_predicate(decoding), inputs, mask), 0b110);
}

void count_votes(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const LaneMask yes = warp.predicate(instruction.input(0)) & lanes;
  const unsigned row = (yes != 0 ? 2 : 0) + (yes != lanes ? 1 : 0);
  const bool is_ballot = static_cast<Vote>(instruction.argument) == Vote::ballot;
  warp.broadcast(instruction.result(), is_ballot ? yes : (instruction.argument >> row) & 1, lanes);
}

void vote(Decoding& decoding) {
  static constexpr Collective kVote = {count_votes, Kind::vote};
  const auto mode = decoding.take_one_of({"all", "any", "uni", "ballot"});
  if (!mode) decoding.unsupported();
  const Operand predicate = decoding.input(1, Type::pred);
  const Operand mask = members(decoding, 2);
  const Operand result = decoding.result(0, decoding.take_type());
  Instruction& instruction = decoding.emit_collective(kVote, {&result, 1}, {&predicate, 1}, mask);
  const Vote chosen = std::array{Vote::all, Vote::any, Vote::uniform, Vote::ballot}[*mode];
  instruction.argument = static_cast<uint32_t>(chosen);
  if (chosen != Vote::uniform) moves_bits(instruction);
}

LaneMask equal_to(const Warp& warp, const Operand& operand, unsigned lane) {
  const auto compare = [&](const auto* values) { return lanes_where(load_lanes(values) == values[lane]); };
  return operand.width == Width::b64 ? compare(warp.read<uint64_t>(operand)) : compare(warp.read<uint32_t>(operand));
}

void match_any(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  PerLane<uint32_t> peers{};
  for (const unsigned lane : EachLane{lanes}) peers[lane] = equal_to(warp, instruction.input(0), lane) & lanes;
  warp.write(instruction.result(), peers, lanes);
}

void match_all(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const bool same = (equal_to(warp, instruction.input(0), first_lane(lanes)) & lanes) == lanes;
  for (const Operand& result : instruction.results()) warp.broadcast(result, same ? lanes : 0, lanes);
}

void match(Decoding& decoding) {
  static constexpr std::array<Collective, 2> kModes = {{{match_any}, {match_all}}};
  const auto mode = decoding.take_one_of({"any", "all"});
  if (!mode) decoding.unsupported();
  const Operand value = decoding.input(1, decoding.take_type());
  const Operand mask = members(decoding, 2);
  decoding.emit_collective(kModes[*mode], value_and_predicate(decoding), {&value, 1}, mask);
}

template <class T, auto combine>
void reduce(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const uint32_t* values = warp.read<uint32_t>(instruction.input(0));
  auto total = static_cast<T>(values[first_lane(lanes)]);
  for (const unsigned lane : EachLane{lanes & (lanes - 1)}) total = combine(total, static_cast<T>(values[lane]));
  warp.broadcast(instruction.result(), static_cast<uint32_t>(total), lanes);
}

template <class T>
constexpr std::array<Collective, 6> kReductions = {{
    {reduce<uint32_t, std::plus<>{}>},
    {reduce<T, std::ranges::min>},
    {reduce<T, std::ranges::max>},
    {reduce<uint32_t, std::bit_and<>{}>},
    {reduce<uint32_t, std::bit_or<>{}>},
    {reduce<uint32_t, std::bit_xor<>{}>},
}};

template <bool maximum, bool keeps_nan>
constexpr auto kFloatExtremum = [](uint32_t a, uint32_t b) {
  return to_bits(extremum<maximum>(float_from_bits(a), float_from_bits(b), keeps_nan, false));
};

void redux_of_floats(Decoding& decoding, bool maximum) {
  static constexpr std::array<Collective, 4> kForms = {{
      {reduce<uint32_t, kFloatExtremum<false, false>>},
      {reduce<uint32_t, kFloatExtremum<false, true>>},
      {reduce<uint32_t, kFloatExtremum<true, false>>},
      {reduce<uint32_t, kFloatExtremum<true, true>>},
  }};
  const arithmetic::Extremum form{maximum, decoding.take("abs"), decoding.take("NaN")};
  const Operand given = decoding.input(1, Type::f32);
  // With itself, which applies `.abs` and makes a lone NaN canonical.
  const Operand value = arithmetic::emit_extremum(decoding, given, given, form);
  const Operand mask = members(decoding, 2);
  const Operand result = decoding.result(0, Type::f32);
  decoding.emit_collective(kForms.at((maximum ? 2 : 0) + (form.keeps_nan ? 1 : 0)), {&result, 1}, {&value, 1}, mask);
}

void redux(Decoding& decoding) {
  const auto operation = decoding.take_one_of({"add", "min", "max", "and", "or", "xor"});
  if ((operation == 1U || operation == 2U) && decoding.take("f32")) return redux_of_floats(decoding, operation == 2U);
  const auto type = decoding.take_one_of({"s32", "u32", "b32"});
  if (!operation || !type) decoding.unsupported();
  const Operand value = decoding.input(1, Type::b32);
  const Operand mask = members(decoding, 2);
  const Operand result = decoding.result(0, Type::b32);
  decoding.emit_collective((*type == 0 ? kReductions<int32_t> : kReductions<uint32_t>)[*operation], { &result, 1 },
                           {&value, 1}, mask);
}

void choose_leader(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  warp.broadcast(instruction.result(), first_lane(lanes), lanes);
  if (instruction.result_count == 2) warp.write_predicate(instruction.result(1), lane_bit(first_lane(lanes)), lanes);
}

void elect(Decoding& decoding) {
  static constexpr Collective kElect = {choose_leader};
  const Operand mask = members(decoding, 1);
  decoding.emit_collective(kElect, value_and_predicate(decoding), {}, mask);
}

void activemask(Decoding& decoding) {
  emit_copy(decoding, decoding.result(0, decoding.take_type()), decoding.special(Special::activemask));
}

}  // namespace

void add_warp_exchanges(InstructionSet& set) {
  set.insert({{"shfl", shfl},
              {"vote", vote},
              {"match", match},
              {"redux", redux},
              {"elect", elect},
              {"activemask", activemask}});
}

}  // namespace heddle

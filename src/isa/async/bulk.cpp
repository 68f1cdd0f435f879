// Bulk copies and reductions, of a range of bytes or of a tensor's box. One lane issues the whole of one.
#include <cmath>
#include <cstring>

#include "engine/access.h"
#include "engine/mbarrier.h"
#include "isa/async/definitions.h"
#include "isa/async/tensor_box.h"
#include "isa/memory/atomics.h"
#include "isa/memory/modifiers.h"
#include "support/error.h"

namespace heddle {
namespace {

constexpr unsigned kTensorAlignment = 128;  // of a box in shared memory

// Inputs. The global address of a tensor is that of its map, and its coordinates, then any im2col offsets, stand in
// place of the size. The mask of `.cp_mask` stands in place of a multicast's.
constexpr unsigned kDestination = 0, kSource = 1, kMbarrier = 2, kBlocks = 3, kSize = 4;

struct BulkForm {
  bool to_global = false;
  bool multicasts = false;
  unsigned rank = 0;  // of the tensor, if there is one
  bool im2col = false;
  bool reduces = false;
  bool in_pairs = false, masks = false;
  unsigned rows = 1;  // 4 for `.tile::gather4` and `.tile::scatter4`, which have a last coordinate for each
  /// By TensorElement, since only the map knows the type. Without a tensor, the first.
  std::array<Parcel::Reduction, 16> reductions{};
};

/// One lane's copy to one block.
class BulkCopy {
 public:
  BulkCopy(Warp& warp, const Instruction& instruction, unsigned lane, std::optional<unsigned> rank)
      : warp_(warp), instruction_(instruction), form_(instruction.detail_as<BulkForm>()), lane_(lane), rank_(rank) {}

  void run() {
    std::optional<MbarrierOperation> signal;
    transfer_ = {.channel = form_.to_global ? Channel::bulk_group : Channel::bulk, .issuer = lane_};
    if (!form_.to_global) {
      signal.emplace(warp_, instruction_, lane_bit(lane_), mbarrier(), AccessKind::atomic);
      transfer_.signals = signal->mbarrier();
    }
    const uint64_t bytes = form_.rank == 0 ? move_range() : move_box();
    if (signal) signal->complete_bytes(bytes, Channel::bulk);
  }

 private:
  uint64_t input(unsigned index) const { return warp_.value(instruction_.input(index), lane_); }
  [[noreturn]] void refuse(Cause cause, uint64_t amount) const {
    refuse_operand(warp_, instruction_, lane_, cause, amount);
  }

  uint64_t destination() const { return rank_ ? in_block_of_rank(input(kDestination), *rank_) : input(kDestination); }

  /// With pairs, a multicast signals the block of each pair that is odd if the given mbarrier's is.
  uint64_t mbarrier() const {
    const uint64_t given = input(kMbarrier);
    if (!rank_) return given;
    const Block* owner = form_.in_pairs ? block_of_shared(*warp_.block, given) : nullptr;
    return in_block_of_rank(given, owner == nullptr ? *rank_ : (*rank_ & ~1U) | (owner->rank & 1));
  }

  /// `.cp_mask`: only some bytes of each chunk, which go one at a time.
  void move_masked(const Parcel::Places& from, const Parcel::Places& to) {
    for (const unsigned byte : EachLane{static_cast<uint16_t>(input(kBlocks))}) {
      std::array places{from, to};
      for (Parcel::Places& side : places) {
        for (uint64_t& address : side.addresses) address += byte;
      }
      Parcel parcel(warp_, instruction_, transfer_, 1);
      parcel.fetch(places[0]);
      parcel.deliver(places[1], {});
    }
  }

  uint64_t move_range() {
    const uint64_t size = input(kSize);
    if (size % kChunkBytes != 0 || size > warp_.block->shared.size) refuse("bulk-copy-size", size);
    const uint64_t target = destination();
    const uint64_t source = input(kSource);
    for (uint64_t done = 0; done < size;) {
      Parcel::Places from;
      Parcel::Places to;
      for (unsigned chunk = 0; chunk < kWarpSize && done < size; ++chunk, done += kChunkBytes) {
        from.set(chunk, source + done, kChunkBytes, kChunkBytes);
        to.set(chunk, target + done, kChunkBytes, kChunkBytes);
      }
      if (form_.masks) {
        move_masked(from, to);
        continue;
      }
      Parcel parcel(warp_, instruction_, transfer_);
      parcel.fetch(from);
      parcel.deliver(to, form_.reductions[0]);
    }
    return size;
  }

  TensorMap read_map() const {
    const uint64_t address = input(form_.to_global ? kDestination : kSource);
    Parcel::Places places;
    for (unsigned chunk = 0; chunk < sizeof(TensorMap) / kChunkBytes; ++chunk)
      places.set(chunk, address + (uint64_t{chunk} * kChunkBytes), kChunkBytes, kChunkBytes);
    Parcel parcel(warp_, instruction_, transfer_);
    parcel.fetch(places, Transfer::Operand::tensor_map);
    TensorMap map;
    std::memcpy(&map, parcel.chunk(0).data(), sizeof map);
    const uint64_t window = address & kWindowMask;
    if (window == kLocalWindow || window == kSharedWindow) refuse("tensor-map-out-of-reach", address);
    if (!map.is_valid() || map.last_dimension + 1 != form_.rank || map.is_im2col() != form_.im2col ||
        (form_.rows != 1 && (map.box[1] != 1 || map.interleave != 0)) ||
        (form_.to_global && map.element == TensorElement::b4_padded) ||
        (form_.reduces && form_.reductions[static_cast<size_t>(map.element)].operation == nullptr)) {
      refuse("bad-tensor-map", form_.rank);
    }
    return map;
  }

  TensorBox::Coordinates read_corner(const TensorMap& map, unsigned row) const {
    TensorBox::Coordinates corner{};
    for (unsigned dimension = 0; dimension < form_.rank; ++dimension) {
      corner[dimension] = static_cast<int32_t>(input(kSize + dimension + (dimension == 0 ? 0 : row)));
      if (form_.to_global && corner[dimension] < 0) refuse("tensor-store-before-start", dimension);
    }
    if (const uint64_t excess = corner[0] * map.element_bits() / 8 % uint64_t{kChunkBytes};
        excess != 0 && map.interleave == 0)
      refuse("tensor-box-misaligned", excess);
    for (unsigned index = 0; form_.im2col && index < map.image_rank(); ++index) {
      const unsigned dimension = map.image_dimension(index);
      if (corner[dimension] < map.lower[index] || corner[dimension] >= map.window_end(index))
        refuse("im2col-start-outside-window", dimension);
      if (form_.to_global && (map.lower[index] < 0 || map.upper[index] > 0))
        refuse("im2col-store-with-padding", dimension);
    }
    return corner;
  }

  TensorBox::Coordinates read_offsets(const TensorMap& map) const {
    TensorBox::Coordinates offsets{};
    for (unsigned index = 0; form_.im2col && !form_.to_global && index < map.image_rank(); ++index) {
      const auto offset = static_cast<uint16_t>(input(kSize + form_.rank + index));
      if ((offset >> map.im2col_bits()) != 0) refuse("im2col-offset-too-large", offset);
      offsets[map.image_dimension(index)] = offset;
    }
    return offsets;
  }

  uint64_t move_box() {
    const TensorMap map = read_map();
    uint64_t start = form_.to_global ? input(kSource) : destination();
    if (const uint64_t excess = start % kTensorAlignment; excess != 0)
      refuse_operand(warp_, instruction_, lane_, "tensor-tile-misaligned", excess, Failure::misaligned_address);
    uint64_t bytes = 0;
    for (unsigned row = 0; row < form_.rows; ++row) {
      TensorBox box(map, read_corner(map, row), read_offsets(map), start);
      start += box.row_room();
      bytes += move_chunks(map, box);
    }
    return bytes;
  }

  /// Returns the bytes that count towards an mbarrier, which padding does not.
  uint64_t move_chunks(const TensorMap& map, TensorBox& box) {
    if (box.chunks() * kChunkBytes > warp_.block->shared.size) refuse("bulk-copy-size", box.chunks() * kChunkBytes);
    for (uint64_t done = 0; done < box.chunks(); done += kWarpSize) {
      const unsigned count = std::min<uint64_t>(kWarpSize, box.chunks() - done);
      Parcel::Places shared;
      Parcel::Places global{.alignment = static_cast<uint8_t>(box.carried() == kChunkBytes ? kChunkBytes : 4)};
      PerLane<uint64_t> lengths;
      for (unsigned index = 0; index < count; ++index) {
        const TensorBox::Chunk chunk = box.next();
        shared.set(index, chunk.shared, kChunkBytes, kChunkBytes);
        // An H100 stores the whole of a chunk in which a row ends.
        global.set(index, chunk.global, form_.to_global && chunk.length != 0 ? box.carried() : chunk.length,
                   kChunkBytes);
        lengths[index] = chunk.length;
      }
      Parcel parcel(warp_, instruction_, transfer_);
      parcel.fetch(form_.to_global ? shared : global);
      for (unsigned index = 0; !form_.to_global && index < count; ++index)
        box.finish_load(parcel.chunk(index), lengths[index]);
      for (unsigned index = 0; form_.to_global && map.element == TensorElement::b6 && index < count; ++index) {
        TensorBox::pack_six_bits(parcel.chunk(index));
        parcel.spread_undefined(index);
      }
      parcel.deliver(form_.to_global ? global : shared, form_.reductions[static_cast<size_t>(map.element)]);
    }
    return box.chunks() * box.carried();
  }

  Warp& warp_;
  const Instruction& instruction_;
  const BulkForm& form_;
  unsigned lane_;
  std::optional<unsigned> rank_;  // of the block, in a multicast
  Transfer transfer_;
};

bool all_agree(const Warp& warp, const Instruction& instruction, LaneMask lanes) {
  for (const Operand& input : instruction.inputs()) {
    for (const unsigned lane : EachLane{lanes}) {
      if (warp.value(input, lane) != warp.value(input, first_lane(lanes))) return false;
    }
  }
  return true;
}

Flow run_bulk_copy(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const auto& form = instruction.detail_as<BulkForm>();
  // CUTLASS lets a whole warp issue the same store, which leaves what one would.
  if (form.to_global && !form.reduces && all_agree(warp, instruction, lanes)) lanes = lane_bit(first_lane(lanes));
  for (const unsigned lane : EachLane{lanes}) {
    if (!form.multicasts) {
      BulkCopy(warp, instruction, lane, std::nullopt).run();
      continue;
    }
    const uint32_t ranks = multicast_ranks(warp, instruction, lane, warp.value(instruction.input(kBlocks), lane));
    for (const unsigned rank : EachLane{ranks}) BulkCopy(warp, instruction, lane, rank).run();
  }
  return Flow::next;
}

/// Unlike an atomic in global memory, it keeps subnormals.
uint64_t add_tensor_floats(uint64_t old, uint64_t operand) {
  constexpr uint32_t kCanonicalNan = 0x7fff'ffff;
  const float sum =
      std::bit_cast<float>(static_cast<uint32_t>(old)) + std::bit_cast<float>(static_cast<uint32_t>(operand));
  return std::isnan(sum) ? kCanonicalNan : std::bit_cast<uint32_t>(sum);
}

Parcel::Reduction reduction_of(std::string_view operation, Type type) {
  return {find_atomic_operation(operation, type, Space::global), static_cast<uint8_t>(ptx::bits_of(type) / 8)};
}

void take_reductions(Decoding& decoding, BulkForm& form) {
  decoding.take("noftz");
  const std::optional<Type> given = form.rank == 0 ? std::optional(decoding.take_type()) : std::nullopt;
  const std::string_view operation = decoding.take_prefixed("").value_or("");
  // In the order of TensorElement.
  constexpr std::array kTypes = {Type::u8,  Type::u16, Type::u32, Type::s32, Type::u64, Type::s64,
                                 Type::f16, Type::f32, Type::f32, Type::f64, Type::bf16};
  for (size_t element = 0; element < kTypes.size(); ++element)
    form.reductions[element] = reduction_of(operation, given.value_or(kTypes[element]));
  static constexpr AtomicForm kAddTensorFloats{AtomicForm::Kind::add_f32, add_tensor_floats};
  if (form.rank != 0 && operation == "add")
    form.reductions[static_cast<size_t>(TensorElement::f32)].operation = &kAddTensorFloats;
  if (std::ranges::none_of(form.reductions, &Parcel::Reduction::operation)) decoding.unsupported();
}

}  // namespace

void bulk_copy(Decoding& decoding, bool reduces) {
  BulkForm form{.multicasts = decoding.take("multicast::cluster"), .reduces = reduces};
  if (decoding.take("tensor")) {
    const auto last_dimension = decoding.take_one_of({"1d", "2d", "3d", "4d", "5d"});
    if (!last_dimension) decoding.unsupported();
    form.rank = *last_dimension + 1;
    form.im2col = !decoding.take("tile") && decoding.take_one_of({"im2col", "im2col_no_offs"});
    if (form.rank == 2 && decoding.take_one_of({"tile::gather4", "tile::scatter4"})) form.rows = 4;
    form.in_pairs = decoding.take_one_of({"cta_group::1", "cta_group::2"}) == 1U;
  }
  const auto take_side = [&] {
    const auto space = decoding.take_one_of({"global", "shared", "shared::cta", "shared::cluster"});
    if (!space) decoding.unsupported();
    return *space == 0 ? Space::global : Space::shared;
  };
  const Space to = take_side();
  const Space from = take_side();
  form.to_global = to == Space::global;
  if (!decoding.take(form.to_global ? "bulk_group" : "mbarrier::complete_tx::bytes")) decoding.unsupported();
  form.masks = form.to_global && form.rank == 0 && !reduces && decoding.take("cp_mask");
  drop_cache_hints(decoding);
  if (reduces) take_reductions(decoding, form);
  if (!decoding.remaining().empty()) decoding.unsupported();  // before its operands are taken for malformed

  const size_t mbarrier = form.rank == 0 ? 3 : 2;
  const bool has_offsets = form.im2col && !form.to_global;
  std::vector<Operand> inputs{
      generic_address(decoding, 0, to), generic_address(decoding, 1, from),
      form.to_global ? decoding.constant(0, Type::u64) : generic_address(decoding, mbarrier, Space::shared),
      form.multicasts ? decoding.input(mbarrier + (has_offsets ? 2 : 1), Type::b16) : decoding.constant(0, Type::u32)};
  if (form.masks) inputs[kBlocks] = decoding.input(decoding.ptx().operands.back(), Type::b16);
  if (form.rank == 0) {
    inputs.push_back(decoding.input(2, Type::u32));
  } else {
    for (const ptx::Operand& item : std::span(decoding.operand(form.to_global ? 0 : 1).items).subspan(1))
      std::ranges::copy(decoding.inputs(item, Type::s32), std::back_inserter(inputs));
    if (has_offsets)
      std::ranges::copy(decoding.inputs(decoding.operand(mbarrier + 1), Type::b16), std::back_inserter(inputs));
    if (inputs.size() != kSize + form.rank + form.rows - 1 + (has_offsets ? form.rank - 2 : 0))
      throw Error("the coordinates do not match the tensor's rank");
  }
  const BulkForm* kept = decoding.keep(form);
  emit_pipelined(decoding, run_bulk_copy, {}, inputs).detail = kept;
}

}  // namespace heddle

#include "engine/parcel.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "engine/access.h"

namespace heddle {
namespace {

/// `to(chunk)` and `from(chunk)` say where each lies. Whole chunks take one move each, so their cache misses overlap.
template <class To, class From>
void copy_chunks(LaneMask chunks, unsigned size, To to, From from) {
  if (size == kChunkBytes) {
    for (const unsigned chunk : EachLane{chunks}) std::memcpy(to(chunk), from(chunk), kChunkBytes);
  } else {
    for (const unsigned chunk : EachLane{chunks}) std::memcpy(to(chunk), from(chunk), size);
  }
}

auto place_in(const Access& access) {
  return
      [bytes = access.region.bytes, offsets = access.offsets.data()](unsigned chunk) { return bytes + offsets[chunk]; };
}

template <class Word>
void combine(std::byte* memory, const std::byte* bytes, const AtomicForm& operation) {
  Word operand;
  std::memcpy(&operand, bytes, sizeof operand);
  const std::atomic_ref word(*reinterpret_cast<Word*>(memory));
  for (Word old = word.load(); !word.compare_exchange_weak(old, static_cast<Word>(operation.combine(old, operand)));) {
  }
}

void reduce_into(std::byte* memory, const std::byte* bytes, unsigned size, Parcel::Reduction reduction) {
  for (unsigned at = 0; at < size; at += reduction.element_size) {
    switch (reduction.element_size) {
      case 2: combine<uint16_t>(memory + at, bytes + at, *reduction.operation); break;
      case 4: combine<uint32_t>(memory + at, bytes + at, *reduction.operation); break;
      default: combine<uint64_t>(memory + at, bytes + at, *reduction.operation);
    }
  }
}

}  // namespace

void Parcel::Places::set(unsigned chunk, uint64_t address, uint64_t length, unsigned chunk_bytes) {
  addresses[chunk] = address;
  if (length >= chunk_bytes) {
    whole |= lane_bit(chunk);
  } else if (length != 0) {
    partial |= lane_bit(chunk);
    lengths[chunk] = length;
  }
}

template <class Visit>
void Parcel::for_each_access(const Places& places, MemoryForm form, unsigned largest, Visit visit) {
  const auto touch = [&](const PerLane<uint64_t>& addresses, LaneMask chunks, unsigned at, unsigned size) {
    form.element_size = std::min(size, largest);
    form.elements = size / form.element_size;
    transfer_.payload = &chunks_[0][at];
    for (Accesses accesses(warp_, instruction_, form, addresses, chunks, &transfer_); Access* access = accesses.next();)
      visit(*access, at);
  };
  touch(places.addresses, places.whole, 0, chunk_bytes_);
  for (const unsigned chunk : EachLane{places.partial}) {
    for (unsigned at = 0, size = 0; at < places.lengths[chunk]; at += size) {
      size = std::min<unsigned>(std::bit_floor(places.lengths[chunk] - at), places.alignment);
      PerLane<uint64_t> addresses{};
      addresses[chunk] = places.addresses[chunk] + at;
      touch(addresses, lane_bit(chunk), at, size);
    }
  }
}

std::optional<Parcel::Undefined> Parcel::find_undefined(unsigned chunk, unsigned count) const {
  uint32_t bytes = 0;
  for (unsigned byte = 0; byte < count; ++byte) bytes |= undefined_bits_[chunk][byte] != 0 ? lane_bit(byte) : 0;
  return bytes == 0 ? std::nullopt : std::optional(Undefined{bytes, origins_[chunk]});
}

void Parcel::fetch(const Places& from, Transfer::Operand operand) {
  transfer_.operand = operand;
  for_each_access(from, {}, kChunkBytes, [&](const Access& access, unsigned at) {
    const unsigned size = access.form.size();
    copy_chunks(access.lanes, size, [&](unsigned chunk) { return &chunks_[chunk][at]; }, place_in(access));
    if (access.region.definedness.all_defined() || !warp_.block->worker->rules.tracks_definedness) return;
    for (const unsigned chunk : EachLane{access.lanes}) {
      const uint32_t undefined = access.region.definedness.undefined(access.offsets[chunk], size);
      if (undefined == 0) continue;
      if (!has_lane(spoilt_, chunk)) undefined_bits_[chunk] = {};
      spoilt_ |= lane_bit(chunk);
      for (unsigned done = 0; done < size; done += 8) {
        const unsigned piece = std::min(size, 8U);
        const uint64_t bits = access.region.definedness.undefined_bits(access.offsets[chunk] + done, piece);
        std::memcpy(&undefined_bits_[chunk][at + done], &bits, piece);
      }
      origins_[chunk] = origin_of_bytes(access, chunk, undefined);
    }
  });
}

void Parcel::deliver_definedness(const Access& access, unsigned at, bool defines) const {
  Definedness& definedness = access.region.definedness;
  const unsigned size = access.form.size();
  if (defines && !definedness.all_defined()) {
    if (access.pattern == Access::Pattern::contiguous && access.lanes == kAllLanes) {
      definedness.define(access.offsets[0], uint64_t{size} * kWarpSize);
    } else {
      for (const unsigned chunk : EachLane{access.lanes}) definedness.define(access.offsets[chunk], size);
    }
  }
  for (const unsigned chunk : EachLane{defines || definedness.all_defined() ? 0 : access.lanes}) {
    const uint32_t undefined = definedness.undefined(access.offsets[chunk], size);
    if (undefined == 0) continue;
    OriginId origin = origin_of_bytes(access, chunk, undefined);
    origin.computed = true;
    definedness.spoil(access.offsets[chunk], undefined, origin);
  }
  for (const unsigned chunk : EachLane{access.lanes & spoilt_}) {
    OriginId origin = origins_[chunk];
    origin.computed |= !defines;
    for (unsigned done = 0; done < size; done += 8) {
      uint64_t bits = 0;
      std::memcpy(&bits, &undefined_bits_[chunk][at + done], std::min(size, 8U));
      definedness.spoil_bits(access.offsets[chunk] + done, bits, origin);
    }
  }
}

void Parcel::deliver(const Places& to, Reduction reduction) {
  const bool stores = reduction.operation == nullptr;
  transfer_.operand = Transfer::Operand::destination;
  constexpr MemoryForm kStore{.kind = AccessKind::write};
  constexpr MemoryForm kReduce{
      .kind = AccessKind::atomic, .order = Order::relaxed, .scope = Scope::gpu, .reduction = true};
  for_each_access(to, stores ? kStore : kReduce, stores ? kChunkBytes : reduction.element_size,
                  [&](Access& access, unsigned at) {
                    deliver_definedness(access, at, stores);
                    access.written = access.lanes;
                    const auto own = [&](unsigned chunk) { return &chunks_[chunk][at]; };
                    if (stores) return copy_chunks(access.lanes, access.form.size(), place_in(access), own);
                    for (const unsigned chunk : EachLane{access.lanes})
                      reduce_into(place_in(access)(chunk), own(chunk), access.form.size(), reduction);
                  });
}

}  // namespace heddle

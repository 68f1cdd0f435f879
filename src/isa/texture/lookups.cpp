// tex and tld4. Texels are read as `ld.global.nc` would read them: a write to them in the same launch is a race.
#include "engine/access.h"
#include "engine/taint.h"
#include "isa/lanewise.h"
#include "isa/texture/footprint.h"
#include "isa/texture/texels.h"
#include "isa/texture/texture.h"
#include "support/error.h"

namespace heddle::texture {
namespace {

using Channels = std::array<Words, 4>;

float linear_from_srgb(float value) {
  return value <= 0.04045F ? value / 12.92F : std::pow((value + 0.055F) / 1.055F, 2.4F);
}

class Sampling {
 public:
  Sampling(Warp& warp, const Instruction& instruction, const Texture& texture, LaneMask lanes)
      : warp_(warp), instruction_(instruction), texture_(texture), format_(texture.image.format), lanes_(lanes) {}

  void run(const Lookup& lookup) {
    Footprint footprint;
    find_footprint(texture_, lookup, lanes_, footprint);
    find_unobserved_image(footprint[0]);
    Channels result, texel;
    unsigned count = format_.channels;
    if (lookup.form.gathers) {
      const unsigned channel = lookup.form.gathered_channel;
      for (count = 0; count < result.size(); ++count) {
        read(footprint[count], lanes_, texel);
        result[count] = channel < format_.channels ? texel[channel] : Words(0);
      }
    } else if (footprint.size() == 1 || !format_.holds_reals()) {
      read(footprint[0], lanes_, result);
    } else {
      blend(footprint, result);
    }
    for (; count < result.size(); ++count) result[count] = 0;
    deliver(result, lookup.form.result);
  }

 private:
  /// Taps lie in their image. So if that is in bounds and nothing watches it, they need no checks of their own.
  void find_unobserved_image(const Tap& tap) {
    const Worker& worker = *warp_.block->worker;
    const Image::Level& level = texture_.image.levels[0];
    if (!worker.observers.empty() || worker.rules.tracks_definedness || texture_.image.level_count != 1) return;
    const uint64_t rows = uint64_t{level.size.y} * level.size.z;
    const uint64_t bytes = ((rows - 1) * level.pitch) + (uint64_t{level.size.x} * format_.bytes());
    const Accesses::Window window =
        Accesses(warp_, instruction_, texel_form_, tap.addresses, 0).window_at(level.address);
    if (window.region != nullptr && level.address - window.first + bytes <= window.size) unobserved_ = window;
  }

  /// Fills the channels that the format has, as registers hold them.
  void read(const Tap& tap, LaneMask lanes, Channels& channels) {
    const bool sees_border = (lanes & ~tap.inside) != 0 && !form().integer_coordinates;
    for (unsigned channel = 0; channel < format_.channels; ++channel)
      channels[channel] = sees_border ? border(channel) : 0;
    if (unobserved_.region != nullptr) {
      copy(unobserved_.region->bytes, unobserved_.origin, tap.addresses, lanes & tap.inside, channels);
    } else {
      Accesses accesses(warp_, instruction_, texel_form_, tap.addresses, lanes & tap.inside);
      while (const Access* access = accesses.next()) {
        copy(access->region.bytes, 0, access->offsets, access->lanes, channels);
        if (!access->region.definedness.all_defined()) note_undefined(*access);
      }
    }
    for (unsigned channel = 0; channel < format_.channels; ++channel) widen(channels[channel], channel);
  }

  /// An integer texture takes the bits of the border colour as they are.
  uint32_t border(unsigned channel) const {
    const uint32_t bits = to_bits(texture_.sampler.border[channel]);
    return format_.holds_reals() ? pack_channel(format_, bits) : bits & (~0U >> (32 - (8 * format_.channel_bytes)));
  }

  /// `origin` is the place of the first of the bytes.
  void copy(const std::byte* bytes, uint64_t origin, const PerLane<uint64_t>& places, LaneMask lanes,
            Channels& channels) const {
    const auto gather = [&]<class Stored>(Stored) {
      for (unsigned channel = 0; channel < format_.channels; ++channel) {
        auto* words = reinterpret_cast<uint32_t*>(&channels[channel]);
        const uint64_t start = reinterpret_cast<uint64_t>(bytes) - origin + (channel * sizeof(Stored));
        const auto load = [&](unsigned lane) { words[lane] = *reinterpret_cast<const Stored*>(start + places[lane]); };
        if (lanes == kAllLanes) {
          for (unsigned lane = 0; lane < kWarpSize; ++lane) load(lane);
        } else {
          for (const unsigned lane : EachLane{lanes}) load(lane);
        }
      }
    };
    switch (format_.channel_bytes) {
      case 1: return gather(uint8_t{});
      case 2: return gather(uint16_t{});
      default: return gather(uint32_t{});
    }
  }

  void note_undefined(const Access& access) {
    if (!warp_.block->worker->rules.tracks_definedness) return;
    for (const unsigned lane : EachLane{access.lanes}) {
      for (const unsigned byte : EachLane{access.region.definedness.undefined(access.offsets[lane], format_.bytes())}) {
        undefined_[byte / format_.channel_bytes] |= lane_bit(lane);
        origins_[lane] = origin_of_bytes(access, lane, lane_bit(byte));
      }
    }
  }

  void widen(Words& words, unsigned channel) const {
    const unsigned spare = 32 - (8U * format_.channel_bytes);
    if (spare == 0) return;
    if (format_.kind == TexelFormat::Kind::floating) {
      for (unsigned lane = 0; lane < kWarpSize; ++lane) words[lane] = to_bits(Float16::widen(words[lane]));
      return;
    }
    if (format_.kind == TexelFormat::Kind::signed_integer)
      words = Words(Ints(words << spare) >> static_cast<int32_t>(spare));
    if (!format_.normalized) return;
    Floats reals = __builtin_convertvector(Ints(words), Floats) / static_cast<float>(largest_channel(format_));
    if (texture_.sampler.srgb && channel < 3) {
      for (const unsigned lane : EachLane{lanes_}) reals[lane] = linear_from_srgb(reals[lane]);
    }
    words = Words(reals < -1 ? Floats(-1) : reals);
  }

  void blend(const Footprint& footprint, Channels& channels) {
    using Doubles = LaneVector<double>;
    std::array<Doubles, 4> sums;
    for (unsigned channel = 0; channel < format_.channels; ++channel) sums[channel] = 0;
    for (const Tap& tap : footprint) {
      const LaneMask counted = lanes_ & lanes_where(tap.weights != 0);
      if (counted == 0) continue;
      Channels texel;
      read(tap, counted, texel);
      const Doubles weights = __builtin_convertvector(tap.weights / float{kWhole}, Doubles);
      for (unsigned channel = 0; channel < format_.channels; ++channel)
        sums[channel] +=
            weights * __builtin_convertvector(tap.weights != 0 ? Floats(texel[channel]) : Floats(0), Doubles);
    }
    for (unsigned channel = 0; channel < format_.channels; ++channel)
      channels[channel] = Words(round_to_16_bits(__builtin_convertvector(sums[channel], Floats)));
  }

  /// Narrow formats are filtered at that precision.
  Floats round_to_16_bits(Floats values) const {
    if (format_.normalized) {
      const float steps = format_.kind == TexelFormat::Kind::signed_integer ? 32767 : 65535;
      return __builtin_elementwise_floor((values * steps) + 0.5F) / steps;
    }
    if (format_.channel_bytes == 4) return values;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) values[lane] = Float16::widen(Float16::narrow(values[lane]));
    return values;
  }

  void deliver(Channels& channels, Type type) {
    const size_t together = type == Type::f16x2 ? 2 : 1;
    if (type == Type::f16 || type == Type::f16x2) {
      for (Words& words : channels) {
        for (const unsigned lane : EachLane{lanes_}) words[lane] = Float16::narrow(float_from_bits(words[lane]));
      }
    }
    for (size_t first = 0; first < channels.size(); first += together) {
      const Operand& result = instruction_.result(first / together);
      const Words words = together == 1 ? channels[first] : channels[first] | channels[first + 1] << 16;
      warp_.write(result, __builtin_bit_cast(PerLane<uint32_t>, words), lanes_);
      const LaneMask undefined =
          form().gathers ? undefined_[form().gathered_channel] : undefined_[first] | undefined_[first + together - 1];
      for (const unsigned lane : EachLane{undefined}) set_taint(warp_, result, lane, {~0U, origins_[lane]});
    }
  }

  const LookupForm& form() const { return instruction_.detail_as<LookupForm>(); }

  Warp& warp_;
  const Instruction& instruction_;
  const Texture& texture_;
  TexelFormat format_;
  LaneMask lanes_;
  std::array<LaneMask, 4> undefined_{};  // by channel
  MemoryForm texel_form_{.space = Space::global,
                         .element_size = format_.channel_bytes,
                         .elements = format_.channels,
                         .non_coherent = true};
  Accesses::Window unobserved_;
  PerLane<OriginId> origins_;
};

Flow run_lookup(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const Lookup lookup{instruction.detail_as<LookupForm>(), warp, instruction};
  for_each_object(warp, instruction, lanes, Texture::Kind::texture, [&](const Texture& texture, LaneMask same) {
    Sampling(warp, instruction, texture, same).run(lookup);
  });
  return Flow::next;
}

/// Adds three inputs, one for each axis.
void append_vector(Decoding& decoding, std::vector<Operand>& inputs, size_t operand, unsigned axes, Type type) {
  std::vector<Operand> parts;
  if (operand < decoding.ptx().operands.size()) parts = leading_inputs(decoding, decoding.operand(operand), axes, type);
  parts.resize(3, decoding.constant(0, Type::b32));
  inputs.insert(inputs.end(), parts.begin(), parts.end());
}

std::vector<Operand> lookup_inputs(Decoding& decoding, const LookupForm& form) {
  const Type coordinate = form.integer_coordinates ? Type::s32 : Type::f32;
  const unsigned axes = form.geometry.coordinates;
  const size_t offset = 2 + static_cast<size_t>(form.level);  // a level is one operand, and gradients are two
  const std::vector<ptx::Operand>& operands = decoding.ptx().operands;
  if (operands.size() < offset) throw Error("too few operands");
  if (operands.size() > offset && operands.back().kind != ptx::Operand::Kind::list) throw Unsupported("depth textures");

  std::vector<Operand> inputs = place_inputs(decoding, operands[1], form.geometry, coordinate);
  append_vector(decoding, inputs, offset, axes, Type::s32);
  if (form.level == LookupForm::Level::given) inputs.push_back(decoding.input(2, coordinate));
  if (form.level == LookupForm::Level::from_gradients) {
    if (form.geometry.cube) throw Unsupported("gradients on a cubemap");
    append_vector(decoding, inputs, 2, axes, Type::f32);
    append_vector(decoding, inputs, 3, axes, Type::f32);
  }
  return inputs;
}

void emit_lookup(Decoding& decoding, LookupForm form) {
  form.geometry = take_geometry(decoding);
  form.result = decoding.take_type();
  const bool packed = form.result == Type::f16x2;
  const std::optional<unsigned> coordinate = decoding.take_one_of({"f32", "s32"});
  form.integer_coordinates = coordinate == 1U;
  const bool is_planar = form.geometry.cube || form.geometry.coordinates == 2;
  if (!coordinate || !decoding.take(packed ? "v2" : "v4") || width_of(form.result) != Width::b32 ||
      (form.integer_coordinates && (form.geometry.cube || form.gathers)) || (form.gathers && !is_planar)) {
    decoding.unsupported();
  }
  const std::vector<Operand> inputs = lookup_inputs(decoding, form);
  const ptx::Operand& written = decoding.operand(0);
  const bool asks_residency = written.kind == ptx::Operand::Kind::pair;
  const std::vector<Operand> results = decoding.results(asks_residency ? written.items[0] : written, form.result);
  if (results.size() != (packed ? 2 : 4)) throw Error("the operand's length does not match the vector's");
  const LookupForm* detail = decoding.keep(form);
  Instruction& instruction = decoding.emit(Op::other, run_lookup, results, inputs);
  instruction.detail = detail;
  instruction.memory = {.space = Space::global, .non_coherent = true};
  if (asks_residency)
    emit_copy(decoding, decoding.result(written.items[1], Type::pred), decoding.constant(1, Type::pred));
}

void define_tex(Decoding& decoding) {
  const unsigned level = decoding.take_one_of({"base", "level", "grad"}).value_or(0);
  emit_lookup(decoding, {.level = static_cast<LookupForm::Level>(level)});
}

void define_tld4(Decoding& decoding) {
  const std::optional<unsigned> channel = decoding.take_one_of({"r", "g", "b", "a"});
  if (!channel) decoding.unsupported();
  emit_lookup(decoding, {.gathers = true, .gathered_channel = *channel});
}

}  // namespace

void add_lookups(InstructionSet& set) {
  set["tex"] = define_tex;
  set["tld4"] = define_tld4;
}

}  // namespace heddle::texture

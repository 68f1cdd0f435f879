#include "isa/texture/footprint.h"

#include <algorithm>
#include <cmath>

namespace heddle::texture {
namespace {

using Addressing = Sampler::Addressing;
using Wide = LaneVector<uint64_t>;
using Direction = std::array<float, 3>;

constexpr int32_t kFaces = 6;

template <class To, class From>
To as(const From& vector) {
  return __builtin_convertvector(vector, To);
}

Ints clamped(const Ints& value, const Ints& least, const Ints& greatest) {
  return __builtin_elementwise_min(__builtin_elementwise_max(value, least), greatest);
}

/// Brings NaN to 0, and all else within what an Ints can hold with room to spare.
Floats tamed(const Floats& value) {
  constexpr float kFar = 1 << 29;
  const Floats near = value < -kFar ? Floats(-kFar) : value > kFar ? Floats(kFar) : value;
  return __builtin_elementwise_abs(value) >= 0 ? near : Floats(0);
}

/// The part of `weight` that a fraction gives, to the nearest unit.
Ints share(const Ints& weight, const Ints& fraction) { return ((weight * fraction) + (kWhole / 2)) >> 8; }

// Cubes

/// The axis that a face looks along, and those that run across and down it.
struct Face {
  unsigned normal, across, down;
  float normal_sign, across_sign, down_sign;
};
constexpr std::array<Face, kFaces> kCube = {{{0, 2, 1, 1, -1, -1},
                                             {0, 2, 1, -1, 1, -1},
                                             {1, 0, 2, 1, 1, 1},
                                             {1, 0, 2, -1, 1, -1},
                                             {2, 0, 1, 1, 1, -1},
                                             {2, 0, 1, -1, -1, -1}}};

struct FacePoint {
  int32_t face;
  float x, y;  // from 0 to 1
};

FacePoint project(const Direction& direction) {
  int32_t axis = 2;
  for (const int32_t other : {1, 0}) axis = std::abs(direction[other]) > std::abs(direction[axis]) ? other : axis;
  const int32_t index = (2 * axis) + (direction[axis] < 0 ? 1 : 0);
  const Face& face = kCube[index];
  const float scale = 0.5F / std::abs(direction[axis]);
  return {index, (direction[face.across] * face.across_sign * scale) + 0.5F,
          (direction[face.down] * face.down_sign * scale) + 0.5F};
}

Direction direction_to(FacePoint point) {
  const Face& face = kCube[point.face];
  Direction direction{};
  direction[face.normal] = face.normal_sign;
  direction[face.across] = ((2 * point.x) - 1) * face.across_sign;
  direction[face.down] = ((2 * point.y) - 1) * face.down_sign;
  return direction;
}

// Levels

/// The GPU estimates a length without a square root.
float length_of(Direction vector) {
  for (float& part : vector) part = std::isnan(part) ? 0 : std::abs(part);
  std::ranges::sort(vector);
  return vector[2] + (vector[1] * 11 / 32) + (vector[0] / 4);
}

/// The longest of the two gradients and their two diagonals decides.
float level_of_gradients(const Image& image, const Lookup& lookup, unsigned lane) {
  std::array<Direction, 4> spans{};
  for (unsigned axis = 0; axis < lookup.form.geometry.coordinates; ++axis) {
    const auto size = static_cast<float>(image.levels[0].size[axis]);
    spans[0][axis] = lookup.gradient(0, axis, lane) * size;
    spans[1][axis] = lookup.gradient(1, axis, lane) * size;
    spans[2][axis] = (spans[0][axis] + spans[1][axis]) * 11 / 16;
    spans[3][axis] = (spans[0][axis] - spans[1][axis]) * 11 / 16;
  }
  return std::log2(std::max({length_of(spans[0]), length_of(spans[1]), length_of(spans[2]), length_of(spans[3])}));
}

/// In units of 1 / kWhole.
Ints choose_level(const Texture& texture, const Lookup& lookup, LaneMask lanes) {
  const Sampler& sampler = texture.sampler;
  const auto fixed = [](const Floats& level) { return as<Ints>(tamed(level * float{kWhole})); };
  Floats level = lookup.form.level == LookupForm::Level::given ? lookup.level() : Floats(0);
  if (lookup.form.level == LookupForm::Level::from_gradients) {
    for (const unsigned lane : EachLane{lanes}) level[lane] = level_of_gradients(texture.image, lookup, lane);
  }
  const Ints biased = fixed(level) + fixed(lookup.form.level == LookupForm::Level::base ? 0 : sampler.level_bias);
  const Ints allowed = clamped(biased, fixed(sampler.least_level), fixed(sampler.greatest_level));
  return clamped(allowed, 0, (texture.image.level_count - 1) * kWhole);
}

// Texels

/// Where each lane's point falls along one axis: between `first` and the texel after it.
struct Span {
  Ints first = 0, fraction = 0;
};

bool filters(const LookupForm& form, const Sampler& sampler) {
  return form.gathers || (sampler.filters && !form.integer_coordinates);
}

[[gnu::always_inline]] inline Span locate(const Lookup& lookup, const Sampler& sampler, const Floats& coordinate,
                                          unsigned axis, const Ints& size) {
  const auto shifted = [&](const Ints& texel) { return Ints(Words(texel) + lookup.offset(axis)); };
  if (lookup.form.integer_coordinates) return {shifted(Ints(coordinate))};
  const bool scaled = sampler.normalized_coordinates || lookup.form.geometry.cube;
  const Floats position = tamed(scaled ? coordinate * as<Floats>(size) : coordinate);
  const Floats whole = __builtin_elementwise_floor(position);
  if (!filters(lookup.form, sampler)) return {shifted(as<Ints>(whole))};
  const Ints from_centre = as<Ints>(((position - whole) * float{kWhole}) + 0.5F) - (kWhole / 2);
  return {shifted(as<Ints>(whole) + (from_centre >> 8)), from_centre & (kWhole - 1)};
}

/// Calls `add(right, below, weight)` for the texels around a point, in the order in which tld4 returns them.
template <class Add>
[[gnu::always_inline]] inline void for_each_corner(const Ints& weight, const Span& x, const Span& y, unsigned axes,
                                                   Add add) {
  const Ints on_right = share(weight, x.fraction);
  const Ints on_left = weight - on_right;
  const Ints bottom_right = share(on_right, y.fraction);
  const Ints top_left = share(on_left, kWhole - y.fraction);
  if (axes > 1) {
    add(0, 1, on_left - top_left);
    add(1, 1, bottom_right);
  }
  add(1, 0, on_right - bottom_right);
  add(0, 0, top_left);
}

/// A GPU reads a plain 1D texture as a row at y = 0, so that filtering can blend in the border above it.
unsigned count_axes(const Geometry& geometry, const Sampler& sampler) {
  if (geometry.cube) return 2;
  const bool sees_border = !geometry.layered && sampler.addressing[1] == Addressing::border;
  return std::max(geometry.coordinates, sees_border ? 2U : 1U);
}

/// Most lookups fall inside a flat image of one level, where no addressing mode matters. Returns whether this one does.
bool add_interior(const Texture& texture, const Lookup& lookup, LaneMask lanes, Footprint& footprint) {
  const Image::Level& level = texture.image.levels[0];
  const Geometry& geometry = lookup.form.geometry;
  const unsigned axes = count_axes(geometry, texture.sampler), texel_bytes = texture.image.format.bytes();
  const uint64_t bytes = (level.pitch * level.size.y) + (uint64_t{level.size.x} * texel_bytes);
  if (geometry.cube || geometry.layered || axes > 2 || bytes > UINT32_MAX || level.size.count() == 0) return false;
  const uint32_t reach = filters(lookup.form, texture.sampler) ? 1 : 0;
  const auto span_of = [&](unsigned axis) {
    return locate(lookup, texture.sampler, lookup.coordinate(axis), axis, static_cast<int32_t>(level.size[axis]));
  };
  const Span x = span_of(0), y = axes > 1 ? span_of(1) : Span{};
  if ((lanes & lanes_where(Words(x.first) >= level.size.x - reach)) != 0) return false;
  if (axes > 1 && (lanes & lanes_where(Words(y.first) >= level.size.y - reach)) != 0) return false;

  const Wide first = as<Wide>((Words(y.first) * static_cast<uint32_t>(level.pitch)) + (Words(x.first) * texel_bytes));
  const auto add = [&](uint64_t right, uint64_t below, const Ints& weight) {
    footprint.resize(footprint.size() + 1, boost::container::default_init);
    Tap& tap = footprint.back();
    const Wide addresses = first + (level.address + (right * texel_bytes) + (below * level.pitch));
    tap.addresses = __builtin_bit_cast(PerLane<uint64_t>, addresses);
    tap.weights = as<Floats>(weight);
    tap.inside = lanes;
  };
  if (reach == 0) {
    add(0, 0, kWhole);
  } else {
    for_each_corner(kWhole, x, y, axes, add);
  }
  return true;
}

struct Index {
  Ints texel;
  LaneMask inside = kAllLanes;
};

Index apply(Addressing addressing, const Ints& index, const Ints& size) {
  const LaneMask inside = lanes_where(Words(index) < Words(size));
  if (addressing == Addressing::border || inside == kAllLanes) return {index, inside};
  if (addressing == Addressing::clamp) return {clamped(index, 0, size - 1)};
  const Ints period = addressing == Addressing::wrap ? size : 2 * size;
  Ints rest = index % period;
  rest += rest < 0 ? period : Ints(0);
  return {rest < size ? rest : period - 1 - rest};
}

/// Adds the taps of one level of the image, which may differ from lane to lane.
class LevelTaps {
 public:
  LevelTaps(const Texture& texture, const Lookup& lookup, LaneMask lanes, const Ints& level, Footprint& footprint)
      : image_(texture.image), sampler_(texture.sampler), form_(lookup.form), lanes_(lanes), footprint_(footprint) {
    select(level);
    std::array<Floats, 3> point{lookup.coordinate(0), lookup.coordinate(1), lookup.coordinate(2)};
    const int32_t layer_slices = form_.geometry.cube ? kFaces : 1;
    const Ints last_layer = __builtin_elementwise_max((size_[2] / layer_slices) - 1, Ints(0));
    slice_ = Ints(__builtin_elementwise_min(lookup.layer(), Words(last_layer))) * layer_slices;
    if (form_.geometry.cube) choose_faces(point);
    for (unsigned axis = 0; axis < axes_; ++axis) {
      Span& span = spans_[axis] = locate(lookup, sampler_, point[axis], axis, size_[axis]);
      // It is the coordinate that is clamped, which shows in how the weights are rounded.
      if (filters_ && sampler_.addressing[axis] == Addressing::clamp && !crosses_faces())
        span.fraction = Words(span.first) < Words(size_[axis] - 1) ? span.fraction : Ints(0);
    }
  }

  void add(const Ints& weight) {
    if (axes_ < 3) return add_slice({slice_}, weight);
    const Ints upper = share(weight, spans_[2].fraction);
    add_slice(index(2, 0), weight - upper);
    if (filters_) add_slice(index(2, 1), upper);
  }

 private:
  void select(const Ints& level) {
    const auto take = [&](const Image::Level& chosen, const Ints& where) {
      address_ = as<Wide>(where) != 0 ? Wide(chosen.address) : address_;
      pitch_ = as<Wide>(where) != 0 ? Wide(chosen.pitch) : pitch_;
      for (unsigned axis = 0; axis < 3; ++axis)
        size_[axis] = where != 0 ? Ints(static_cast<int32_t>(chosen.size[axis])) : size_[axis];
    };
    take(image_.levels[0], 1);
    for (int32_t number = 1; number < image_.level_count; ++number) {
      if (lanes_where(level == number) != 0) take(image_.levels[number], level == number);
    }
  }

  void choose_faces(std::array<Floats, 3>& point) {
    for (const unsigned lane : EachLane{lanes_}) {
      const FacePoint on_face = project({point[0][lane], point[1][lane], point[2][lane]});
      slice_[lane] += on_face.face;
      point[0][lane] = on_face.x;
      point[1][lane] = on_face.y;
    }
  }

  Index index(unsigned axis, int32_t step) const {
    Addressing addressing = sampler_.addressing[axis];
    if (form_.geometry.cube && !filters_) addressing = Addressing::clamp;
    if (form_.integer_coordinates || crosses_faces()) addressing = Addressing::border;
    return apply(addressing, Ints(Words(spans_[axis].first) + static_cast<uint32_t>(step)), size_[axis]);
  }

  bool crosses_faces() const { return form_.geometry.cube && sampler_.seamless && filters_; }

  void add_slice(const Index& slice, const Ints& weight) {
    if (!filters_) return add_tap(index(0, 0), index(1, 0), slice, weight);
    for_each_corner(weight, spans_[0], spans_[1], axes_, [&](int32_t right, int32_t below, const Ints& part) {
      add_tap(index(0, right), index(1, below), slice, part);
    });
    if (crosses_faces()) share_out_corners(std::span(footprint_.end() - 4, footprint_.end()));
  }

  void add_tap(Index x, Index y, Index slice, const Ints& weight) {
    if (crosses_faces()) cross_edges(x, y, slice);
    const Wide row = as<Wide>((Words(slice.texel) * Words(size_[1])) + Words(y.texel));
    const Wide addresses = address_ + (row * pitch_) + (as<Wide>(x.texel) * uint64_t{image_.format.bytes()});
    footprint_.push_back({__builtin_bit_cast(PerLane<uint64_t>, addresses), as<Floats>(weight),
                          x.inside & y.inside & slice.inside & lanes_where(slice.texel < size_[2])});
  }

  /// A texel just past one edge of a face is the nearest one on the next face.
  void cross_edges(Index& x, Index& y, Index& slice) const {
    const LaneMask crossing = lanes_ & (x.inside ^ y.inside);
    for (const unsigned lane : EachLane{crossing}) {
      const int32_t size = size_[0][lane];
      const auto centre = [&](int32_t texel) { return (static_cast<float>(texel) + 0.5F) / static_cast<float>(size); };
      const auto texel = [&](float at) {
        return std::clamp(static_cast<int32_t>(at * static_cast<float>(size)), 0, size - 1);
      };
      const int32_t face = slice.texel[lane] % kFaces;
      const FacePoint next = project(direction_to({face, centre(x.texel[lane]), centre(y.texel[lane])}));
      slice.texel[lane] += next.face - face;
      x.texel[lane] = texel(next.x);
      y.texel[lane] = texel(next.y);
    }
    x.inside |= crossing;
    y.inside |= crossing;
  }

  /// Only three texels meet at a cube's corner, and they share the weight of the fourth.
  void share_out_corners(std::span<Tap> taps) const {
    for (Tap& missing : taps) {
      for (const unsigned lane : EachLane{lanes_ & ~missing.inside}) {
        const float third = missing.weights[lane] / 3;
        for (Tap& tap : taps) tap.weights[lane] = &tap == &missing ? 0 : tap.weights[lane] + third;
      }
    }
  }

  const Image& image_;
  const Sampler& sampler_;
  const LookupForm& form_;
  LaneMask lanes_;
  Footprint& footprint_;
  bool filters_ = filters(form_, sampler_);
  unsigned axes_ = count_axes(form_.geometry, sampler_);
  Wide address_ = 0, pitch_ = 0;
  std::array<Ints, 3> size_{};
  Ints slice_;
  std::array<Span, 3> spans_;
};

}  // namespace

void find_footprint(const Texture& texture, const Lookup& lookup, LaneMask lanes, Footprint& footprint) {
  const auto add = [&](const Ints& level, const Ints& weight) {
    LevelTaps(texture, lookup, lanes, level, footprint).add(weight);
  };
  if (texture.image.level_count == 1) {
    if (!add_interior(texture, lookup, lanes, footprint)) add(0, kWhole);
    return;
  }
  const Ints level = choose_level(texture, lookup, lanes);
  if (!texture.sampler.blends_levels || lookup.form.integer_coordinates)
    return add((level + (kWhole / 2)) >> 8, kWhole);
  const Ints fraction = level & (kWhole - 1);
  add(level >> 8, kWhole - fraction);
  add((level + kWhole - 1) >> 8, fraction);
}

}  // namespace heddle::texture

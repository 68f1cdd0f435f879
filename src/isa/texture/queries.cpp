// txq and suq. Of the attributes in the PTX ISA, a GPU answers only for the sizes when it is given an object.
#include "isa/texture/objects.h"
#include "isa/texture/texture.h"

namespace heddle::texture {
namespace {

/// Layers count as one more dimension, and any beyond that has size 0.
uint32_t size_along(const Image& image, unsigned axis, uint32_t level) {
  if (level >= image.level_count) return 0;
  const Dim3 size = image.levels[level].size;
  if (axis < image.dimensions) return size[axis];
  return image.layered && axis == image.dimensions ? size.z : 0;
}

template <Texture::Kind kind>
Flow run_query(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  for_each_object(warp, instruction, lanes, kind, [&](const Texture& texture, LaneMask same) {
    for (const unsigned lane : EachLane{same}) {
      const auto level = static_cast<uint32_t>(warp.value(instruction.input(1), lane));
      warp.set_value(instruction.result(), lane, size_along(texture.image, instruction.argument, level));
    }
  });
  return Flow::next;
}

template <Texture::Kind kind>
void define_query(Decoding& decoding) {
  const std::optional<unsigned> axis = decoding.take_one_of({"width", "height", "depth"});
  if (!axis || !decoding.take("b32")) decoding.unsupported();
  const bool has_level = kind == Texture::Kind::texture && decoding.take("level");
  const std::array inputs = {object_of(decoding, decoding.operand(1)),
                             has_level ? decoding.input(2, Type::u32) : decoding.constant(0, Type::u32)};
  decoding.emit(Op::other, run_query<kind>, std::array{decoding.result(0, Type::b32)}, inputs).argument = *axis;
}

}  // namespace

void add_queries(InstructionSet& set) {
  set["txq"] = define_query<Texture::Kind::texture>;
  set["suq"] = define_query<Texture::Kind::surface>;
}

}  // namespace heddle::texture

#include "isa/memory/modifiers.h"

namespace heddle {

Space take_space(Decoding& decoding) {
  if (decoding.take("global")) return Space::global;
  if (decoding.take("const")) return Space::constant;
  if (decoding.take_one_of({"shared", "shared::cta", "shared::cluster"})) return Space::shared;
  if (decoding.take("local")) return Space::local;
  return decoding.take_one_of({"param", "param::entry", "param::func"}) ? Space::param : Space::generic;
}

std::optional<Order> take_order(Decoding& decoding) {
  const auto order = decoding.take_one_of({"weak", "relaxed", "acquire", "release", "acq_rel", "sc"});
  return order ? std::optional(static_cast<Order>(*order)) : std::nullopt;
}

std::optional<Scope> take_scope(Decoding& decoding) {
  const auto scope = decoding.take_one_of({"cta", "cluster", "gpu", "sys"});
  return scope ? std::optional(static_cast<Scope>(*scope)) : std::nullopt;
}

void drop_cache_hints(Decoding& decoding) {
  while (decoding.take_one_of({"ca", "cg", "cs", "lu", "cv", "wb", "wt"}) || decoding.take_prefixed("L1::") ||
         decoding.take_prefixed("L2::")) {
  }
}

Type take_shape(Decoding& decoding, MemoryForm& form) {
  constexpr unsigned kLargestVector = 32;
  const auto vector = decoding.take_one_of({"v2", "v4", "v8"});
  const Type type = decoding.take_type();
  const unsigned bytes = ptx::bits_of(type) / 8;
  form.element_size = std::min(bytes, 8U);
  form.elements = (vector ? 2U << *vector : 1) * (type == Type::b128 ? 2 : 1);
  form.sign_extends = is_signed(type);
  if (bytes == 0 || form.size() > kLargestVector) decoding.unsupported();
  return type;
}

}  // namespace heddle

#include "report/elements.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <span>

#include "report/places.h"
#include "report/source_text.h"
#include "session/wire.h"
#include "syntax/declarations.h"

namespace heddle {
namespace {

using Facts = std::map<std::string, std::string>;

enum class Number : uint8_t { signed_integer, unsigned_integer, real, brain_float };

struct Type {
  std::string_view names;  // each between bars
  unsigned size;
  Number number;
  unsigned components = 1;
};

using enum Number;
constexpr auto kTypes = std::to_array<Type>({
    {"|char|signed char|int8_t|int8|", 1, signed_integer},
    {"|unsigned char|uint8_t|uint8|bool|", 1, unsigned_integer},
    {"|short|short int|int16_t|int16|", 2, signed_integer},
    {"|unsigned short|ushort|uint16_t|uint16|", 2, unsigned_integer},
    {"|int|int32_t|int32|", 4, signed_integer},
    {"|unsigned|unsigned int|uint|uint32_t|uint32|", 4, unsigned_integer},
    {"|long|long int|long long|long long int|int64_t|int64|", 8, signed_integer},
    {"|unsigned long|unsigned long long|unsigned long long int|size_t|uint64_t|uint64|", 8, unsigned_integer},
    {"|half|__half|float16|", 2, real},
    {"|nv_bfloat16|__nv_bfloat16|bfloat16|", 2, brain_float},
    {"|float|float32|", 4, real},
    {"|double|float64|", 8, real},
    {"|half2|__half2|", 2, real, 2},
    {"|float2|", 4, real, 2},
    {"|float4|", 4, real, 4},
    {"|double2|", 8, real, 2},
    {"|int2|", 4, signed_integer, 2},
    {"|int4|", 4, signed_integer, 4},
    {"|uint2|", 4, unsigned_integer, 2},
    {"|uint4|", 4, unsigned_integer, 4},
});

const Type* type_named(std::string_view name) {
  if (name.starts_with("std::")) name.remove_prefix(5);
  const std::string key = fmt::format("|{}|", name);
  const auto type = std::ranges::find_if(kTypes, [&](const Type& it) { return it.names.find(key) != key.npos; });
  return type == kTypes.end() ? nullptr : &*type;
}

int64_t number(const Facts& facts, const std::string& name) {
  const auto fact = facts.find(name);
  return fact == facts.end() ? 0 : std::strtoll(fact->second.c_str(), nullptr, 10);
}

float from_half(uint64_t bits) {
  const int exponent = static_cast<int>(bits >> 10) & 31;
  const auto fraction = static_cast<float>(bits & 1023);
  const float magnitude = exponent == 31  ? (fraction == 0 ? INFINITY : NAN)
                          : exponent == 0 ? std::ldexp(fraction, -24)
                                          : std::ldexp(fraction + 1024, exponent - 25);
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

/// With a point, so that it cannot be taken for an integer. fmt's `{:#}` differs between its releases.
std::string spell_real(auto value) {
  const std::string shortest = fmt::format("{}", value);
  return shortest.find_first_not_of("-0123456789") == std::string::npos ? shortest + ".0" : shortest;
}

std::string spell(uint64_t bits, const Type& type) {
  const unsigned spare = 64 - (8 * type.size);
  if (type.number == signed_integer) return std::to_string(static_cast<int64_t>(bits << spare) >> spare);
  if (type.number == unsigned_integer) return std::to_string(bits << spare >> spare);
  if (type.size == 8) return spell_real(std::bit_cast<double>(bits));
  if (type.size == 2 && type.number == real) return spell_real(from_half(bits));
  return spell_real(std::bit_cast<float>(static_cast<uint32_t>(type.size == 2 ? bits << 16 : bits)));
}

/// An access may be wider than an element, if the compiler has joined several.
void spell_values(Facts& facts, const Type& type) {
  const int64_t size = number(facts, "value_size");
  if (size < type.size || size > 8) return;
  const unsigned shift = 8 * ((number(facts, "offset") & (size - 1)) / type.size * type.size);
  for (const std::string name : {"stored", "read_before", "left_first"}) {
    if (const auto bits = facts.find(name + "_bits"); bits != facts.end())
      facts[name] = spell(std::strtoull(bits->second.c_str(), nullptr, 16) >> shift, type);
  }
}

/// Of the first allocation among these sites.
const Frame* allocating_frame(auto first, auto end) {
  const auto site = std::ranges::find(first, end, Role::allocation, &Site::role);
  return site == end ? nullptr : users_frame(site->frames);
}

/// From `cudaMalloc(&name, ...)`, or from `Vector name(...)` and the like.
std::string allocation_name(const Frame& frame) {
  const std::string_view line = source_line(frame.file, frame.line);
  const size_t call = line.find("lloc");
  const size_t start = line.find('&', call), end = line.find(',', call);
  // With two on one line, either could be meant.
  const bool is_alone = line.find("lloc", end) == std::string_view::npos;
  if (start < end && is_alone) return std::string(line.substr(start + 1, line.find_first_of(",) ", start) - start - 1));
  const bool returns_status = line.find("cudaMalloc") != line.npos || line.find("Alloc(") != line.npos;
  const syntax::File* file = is_alone && !returns_status ? syntax::parsed(frame.file) : nullptr;
  return file == nullptr ? "" : syntax::variable_set_at(*file, frame.line);
}

/// If the device knows the memory only by its number, names it after the line that allocates it.
bool rename_allocation(std::string& name, const Frame* frame) {
  if (frame == nullptr || !name.starts_with("allocation ")) return false;
  name = allocation_name(*frame);
  if (name.empty()) name = "allocation at " + place_name(*frame);
  return true;
}

/// Looks for the declaration from each of the frames in turn.
std::optional<syntax::Array> declaration_of(const std::string& name, std::span<const Frame> frames, uint64_t extent) {
  const auto count = [&](const std::string& written) -> uint64_t {
    const Type* type = type_named(written);
    return type == nullptr ? 0 : extent / (uint64_t{type->size} * type->components);
  };
  for (const Frame& frame : frames) {
    const syntax::File* file = frame.line == 0 || is_library(frame) ? nullptr : syntax::parsed(frame.file);
    if (file == nullptr) continue;
    const syntax::Bindings bindings = syntax::template_arguments(*file, frame.line, frame.function);
    if (auto array = syntax::array_named(*file, name, frame.line, bindings, count)) return array;
  }
  return std::nullopt;
}

/// "[3][17]". Only the first index can lie outside its extent.
std::string subscripts(const syntax::Array& array, int64_t offset, uint64_t extent) {
  const Type* type = type_named(array.type);
  uint64_t count = 1;
  for (const uint64_t each : array.extents) count *= each;
  const bool has_shape = !array.extents.empty() && extent % count == 0;
  const auto size = static_cast<int64_t>(type != nullptr ? type->size * type->components
                                         : has_shape     ? extent / count
                                                         : 0);
  if (size == 0 || array.rank == 0 || (array.rank > 1 && !has_shape)) return {};
  const auto floor_divide = [](int64_t a, int64_t b) { return (a / b) - (a % b < 0 ? 1 : 0); };
  int64_t index = floor_divide(offset, size);
  std::string text;
  for (size_t axis = array.rank; axis-- > 1;) {
    const int64_t outer = floor_divide(index, static_cast<int64_t>(array.extents[axis]));
    text.insert(0, fmt::format("[{}]", index - (outer * static_cast<int64_t>(array.extents[axis]))));
    index = outer;
  }
  return fmt::format("[{}]{}", index, text);
}

}  // namespace

void name_memory(const Finding& finding, Facts& facts) {
  if (facts.contains(kSourceAllocationFact))
    rename_allocation(facts["source"], allocating_frame(finding.sites.begin(), finding.sites.end()));
  const auto variable = facts.find("variable");
  if (variable == facts.end() || finding.sites.empty()) return;
  std::vector<Frame> frames = finding.sites[0].frames;
  // Outer frames first: a function's parameter may have the name of its caller's array.
  std::ranges::reverse(frames);
  if (variable->second.starts_with("allocation ")) {
    const Frame* frame = allocating_frame(finding.sites.rbegin(), finding.sites.rend());
    if (!rename_allocation(variable->second, frame)) return;
    frames = {*frame};
  }
  // Only a kernel's own access has an extent, and one offset that is the whole story.
  if (!facts.contains("element") && facts.contains("extent") && facts.contains("offset")) {
    const auto extent = static_cast<uint64_t>(number(facts, "extent"));
    if (const std::optional<syntax::Array> array = declaration_of(variable->second, frames, extent)) {
      // A buffer of bytes is usually carved into other types.
      const Type* type = type_named(array->type);
      if (type == nullptr || type->size > 1 || number(facts, "value_size") <= 1) facts.emplace("type", array->type);
      if (const std::string index = subscripts(*array, number(facts, "offset"), extent); !index.empty())
        facts["element"] = variable->second + index;
    }
  }
  if (const Type* type = facts.contains("type") ? type_named(facts["type"]) : nullptr) spell_values(facts, *type);
}

}  // namespace heddle

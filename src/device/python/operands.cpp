#include "device/python/operands.h"

#include <algorithm>
#include <bit>
#include <boost/container_hash/hash.hpp>
#include <cstring>

#include "device/findings.h"
#include "device/machine.h"
#include "engine/fault.h"
#include "screen/ranges.h"

namespace heddle::device {
namespace {

using Access = TensorOperand::Access;
using Value = OperandDetails::Value;

Buffer& buffer_of(Machine& machine, const TensorOperand& operand) {
  const uint64_t reach = operand.view(0).reach();
  Buffer* buffer = machine.memory.find(operand.address);
  if (buffer != nullptr && buffer->contains(operand.address, reach)) return *buffer;
  const Role role = operand.access == Access::read ? Role::read : Role::write;
  report_memory_error(machine, "tensor-without-memory", host_site(role), operand.address, reach);
  throw already_reported(Status::illegal_address);
}

std::optional<uint64_t> first_undefined(const Buffer& buffer, const TensorView& view) {
  if (!buffer.definedness.first_undefined(view.offset, view.reach())) return std::nullopt;
  for (const ByteRange range : view.ranges()) {
    if (const auto found = buffer.definedness.first_undefined(range.first, range.end - range.first)) return found;
  }
  return std::nullopt;
}

std::vector<ByteRange> touched_ranges(const TensorView& view, const uint8_t* touched) {
  std::vector<ByteRange> ranges;
  view.for_each_element([&](uint64_t offset) {
    if (*touched++ == 0) return;
    if (ranges.empty() || ranges.back().end != offset) ranges.push_back({offset, offset});
    ranges.back().end += view.element_bytes;
  });
  return ranges;
}

void set_values(Definedness& definedness, const TensorView& view, const Value* values, OriginId origin) {
  const unsigned size = view.element_bytes;
  view.for_each_element([&](uint64_t offset) {
    const Value value = *values++;
    if (value == Value::defined) return definedness.define(offset, size);
    // Most of these are elements that the operator left alone.
    if (value == Value::copied && definedness.undefined(offset, size) != 0) return;
    origin.computed = value == Value::computed;
    definedness.spoil(offset, lanes_below(size), origin);
  });
}

std::vector<ByteRange>& list_for(Access access, AllocationUse& use) {
  return access == Access::read ? use.reads : access == Access::accumulate ? use.strong_writes : use.writes;
}

void note_use(Footprint& footprint, Buffer& buffer, Access access, std::vector<ByteRange> ranges) {
  auto use = std::ranges::lower_bound(footprint, buffer.id, {}, [](const auto& it) { return it.allocation->id; });
  if (use == footprint.end() || use->allocation != &buffer) use = footprint.insert(use, {&buffer});
  std::vector<ByteRange>& list = list_for(access, *use);
  ranges.insert(ranges.end(), list.begin(), list.end());
  normalize(ranges);
  list = std::move(ranges);
}

}  // namespace

TensorView TensorOperand::view(uint64_t base) const {
  const auto* sizes = reinterpret_cast<const uint64_t*>(this + 1);
  return {address - base, type->bytes, {sizes, axes}, {sizes + axes, axes}};
}

Operands operands_in(std::span<uint64_t> words) {
  Operands operands;
  while (!words.empty()) {
    auto* operand = reinterpret_cast<TensorOperand*>(words.data());
    if (operand->view(0).count() != 0) operands.push_back(operand);
    words = words.subspan((sizeof(TensorOperand) / sizeof(uint64_t)) + (2 * operand->axes));
  }
  return operands;
}

bool open_operands(Machine& machine, const Operands& operands) {
  bool reads_undefined = false;
  for (TensorOperand* operand : operands) {
    Buffer& buffer = buffer_of(machine, *operand);
    const TensorView view = operand->view(buffer.address);
    operand->bytes = buffer.bytes + view.offset;
    if (buffer.host_can_touch() && !buffer.registered && machine.checking())
      machine.memory.host_definedness.find_host_writes(buffer);
    if (operand->access != Access::overwrite) reads_undefined |= first_undefined(buffer, view).has_value();
  }
  return reads_undefined;
}

Footprint close_operands(Machine& machine, const Operands& operands) {
  const bool checking = machine.checking();
  Footprint footprint;
  footprint.reserve(operands.size());
  for (const TensorOperand* operand : operands) {
    if (!checking && operand->access != Access::result) continue;
    Buffer& buffer = buffer_of(machine, *operand);
    const TensorView view = operand->view(buffer.address);
    std::vector<ByteRange> ranges = view.ranges();
    if (operand->access == Access::result) {
      for (const auto [first, end] : ranges)
        std::memcpy(buffer.bytes + first, operand->bytes + (first - view.offset), end - first);
      tensor_layouts().describe(buffer, *operand->type, view);
    }
    if (!checking) continue;
    const OperandDetails details = operand->details != nullptr ? *operand->details : OperandDetails{};
    if (details.values != nullptr) {
      set_values(buffer.definedness, view, details.values, {.index = static_cast<uint32_t>(details.origin)});
    } else if (operand->access != Access::read) {
      for (const auto [first, end] : ranges) buffer.definedness.define(first, end - first);
    }
    if (details.touched != nullptr) ranges = touched_ranges(view, details.touched);
    note_use(footprint, buffer, operand->access, std::move(ranges));
  }
  return footprint;
}

uint64_t find_undefined(Machine& machine, const TensorOperand& operand, Value* values) {
  const Buffer& buffer = buffer_of(machine, operand);
  const Definedness& definedness = buffer.definedness;
  const TensorView view = operand.view(buffer.address);
  const std::optional<uint64_t> first = first_undefined(buffer, view);
  if (!first) return 0;
  OriginId origin = definedness.origin(*first);
  const bool has_computed = definedness.first_computed(view.offset, view.reach()).has_value();
  view.for_each_element([&](uint64_t offset) {
    const uint32_t bytes = definedness.undefined(offset, view.element_bytes);
    const OriginId own = bytes != 0 && has_computed ? definedness.origin(offset, bytes) : OriginId{};
    *values++ = bytes == 0 ? Value::defined : own.computed ? Value::computed : Value::copied;
    if (own.computed && !origin.computed) origin = own;
  });
  if (origin.index != 0) return origin.index;
  const HostStack stack = HostStack::here();
  size_t key = boost::hash_value(stack.returns);
  boost::hash_combine(key, buffer.id);
  return add_origin(key, {Undefined::unwritten_memory, host_site(Role::origin, stack), name_of(buffer), /*kernel=*/"",
                          buffer.allocated_at})
      .index;
}

void report_undefined_answer(Machine& machine, const TensorOperand& operand, uint64_t origin) {
  const Buffer& buffer = buffer_of(machine, operand);
  const UndefinedOrigin& source = origin_of({.index = static_cast<uint32_t>(origin)});
  Finding finding{.kind = Kind::uninitialized_read,
                  .cause = "undefined-value-reaches-host",
                  .kernel = source.kernel,
                  .sites = {source.site, host_site(Role::use)}};
  describe_origin(finding, source);
  describe_allocation(finding, buffer, first_undefined(buffer, operand.view(buffer.address)).value_or(0));
  machine.journal.record(std::move(finding));
}

}  // namespace heddle::device

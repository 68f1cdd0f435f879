#include "device/python/tensor_layouts.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "device/status.h"

namespace heddle::device {
namespace {

constexpr size_t kMostRetired = 4096;
constexpr std::string_view kUnnamed = "allocation ";

using Layout = TensorLayouts::Layout;

Layout layout_of(const ElementType& type, const TensorView& view) {
  return {&type, view.offset, {view.sizes.begin(), view.sizes.end()}, {view.strides.begin(), view.strides.end()}};
}

/// Out of bounds, the outermost axis goes on. Empty between the elements of a view.
std::string index_at(const Layout& layout, int64_t offset) {
  const auto divide = [](int64_t& rest, uint64_t by) {
    const auto step = static_cast<int64_t>(by);
    const int64_t quotient = (rest / step) - (rest % step < 0 ? 1 : 0);
    rest -= quotient * step;
    return quotient;
  };
  offset -= static_cast<int64_t>(layout.offset);
  int64_t element = divide(offset, layout.type->bytes);
  std::vector<size_t> axes(layout.sizes.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::sort(axes, {}, [&](size_t axis) { return std::pair(~layout.strides[axis], axis); });
  std::vector<int64_t> index(axes.size());
  for (const size_t axis : axes) {
    const bool counts = layout.strides[axis] != 0 && (layout.sizes[axis] != 1 || axis == axes.back());
    if (counts) index[axis] = divide(element, layout.strides[axis]);
  }
  return element != 0 || index.empty() ? "" : fmt::format("[{}]", fmt::join(index, ", "));
}

void describe_element(Facts& facts, const Layout& layout) {
  facts["type"] = layout.type->name;
  facts["shape"] = fmt::format("[{}]", fmt::join(layout.sizes, ", "));
  if (!facts.contains("offset")) return;
  const std::string index = index_at(layout, std::strtoll(facts["offset"].c_str(), nullptr, 10));
  if (!index.empty()) facts["element"] = facts["variable"] + index;
}

}  // namespace

void TensorLayouts::add(const Buffer& buffer, std::string stream) { tensors_[buffer.id].stream = std::move(stream); }

void TensorLayouts::describe(const Buffer& buffer, const ElementType& type, const TensorView& view) {
  const auto tensor = tensors_.find(buffer.id);
  if (tensor != tensors_.end() && !tensor->second.made) tensor->second.made = layout_of(type, view);
}

void TensorLayouts::name(const Buffer& buffer, std::string name) { tensors_[buffer.id].name = std::move(name); }

void TensorLayouts::pass(const Buffer& buffer, const ElementType& type, const TensorView& view) {
  tensors_[buffer.id].passed = layout_of(type, view);
}

void TensorLayouts::end_launch(const Buffer& buffer) { tensors_[buffer.id].passed.reset(); }

void TensorLayouts::retire(const Buffer& buffer) {
  retired_.push_back(buffer.id);
  if (retired_.size() <= kMostRetired) return;
  tensors_.erase(retired_.front());
  retired_.pop_front();
}

const TensorLayouts::Tensor* TensorLayouts::rename(Finding& finding, const char* fact) const {
  const auto named = finding.facts.find(fact);
  if (named == finding.facts.end() || !named->second.starts_with(kUnnamed)) return nullptr;
  const auto found = tensors_.find(std::strtoull(named->second.c_str() + kUnnamed.size(), nullptr, 10));
  if (found == tensors_.end()) return nullptr;
  const auto& [id, tensor] = *found;
  named->second = tensor.name.empty() ? fmt::format("tensor{}", id) : tensor.name;
  return &tensor;
}

void TensorLayouts::annotate(Finding& finding) const {
  if (rename(finding, "source") != nullptr) finding.facts["source_tensor"] = finding.facts["source"];
  const Tensor* tensor = rename(finding, "variable");
  if (tensor == nullptr) return;
  if (const auto& layout = tensor->passed ? tensor->passed : tensor->made) describe_element(finding.facts, *layout);
  // Triton's compiler gives several lanes the same element, and relies on the shuffles of a reduction to order them.
  finding.in_library |= tensor->passed && finding.cause == "ordered-by-shuffle" && !finding.facts.contains("language");
  if (tensor->stream.empty()) return;
  finding.facts["home_stream"] = tensor->stream;
  if (finding.cause == "unordered-streams") finding.cause = "unordered-torch-streams";
  // The "allocation" is a use of a freed tensor, which this one has inherited (tensor_allocator.h).
  if (finding.cause == "use-not-after-allocation")
    finding.cause =
        finding.facts["first_stream"] == tensor->stream ? Cause("tensor-used-too-soon") : "missing-record-stream";
}

TensorLayouts& tensor_layouts() {
  static auto& instance = *new TensorLayouts;
  return instance;
}

}  // namespace heddle::device

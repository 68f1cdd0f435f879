// PyTorch's own CUDA kernels have no PTX, so Python runs the CPU's operator on the memory of the CUDA tensors instead.
// It opens the operands, computes, and closes them. What they say was touched then enters the stream as a task.
#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <span>

#include "device/python/tensor_layouts.h"

namespace heddle::device {

struct Machine;

/// What few operands need. Each array has a byte for each element, in the order of the indices, or is null.
struct OperandDetails {
  enum Value : uint8_t { defined, copied, computed };  // from an undefined one

  const uint8_t* touched;  // not 0 where the operator touched it
  const Value* values;     // that the operator left
  uint64_t origin;         // of those that are not defined, from `find_undefined`
};

/// One tensor of an operator. Python lays it out in the same way, followed by its sizes and its strides.
struct TensorOperand {
  // clang-format off
  enum class Access : uint64_t {
    read, overwrite, update,
    accumulate,  // a GPU updates it atomically
    result,      // the operator left it at `bytes`, with the same strides
  };
  // clang-format on

  uint64_t address;
  std::byte* bytes;  // heddle's view, once it is open
  Access access;
  const OperandDetails* details;
  const ElementType* type;
  uint64_t axes;

  /// Within the buffer that starts at `base`.
  TensorView view(uint64_t base) const;
};

using Operands = boost::container::small_vector<TensorOperand*, 8>;

/// Leaves out those without elements.
Operands operands_in(std::span<uint64_t> words);

/// Reports and refuses an operand that is not the device's. Returns whether one that is read has undefined bytes.
bool open_operands(Machine& machine, const Operands& operands);
/// Delivers the results, and returns what was touched.
Footprint close_operands(Machine& machine, const Operands& operands);

/// Fills in a value for each element. Returns their origin, or 0 if all are defined.
uint64_t find_undefined(Machine& machine, const TensorOperand& operand, OperandDetails::Value* values);
/// What an operator tells the host depends on undefined elements of this operand.
void report_undefined_answer(Machine& machine, const TensorOperand& operand, uint64_t origin);

}  // namespace heddle::device

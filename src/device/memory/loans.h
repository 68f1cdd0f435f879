// The storage of a Python program's tensors, which kernels may touch while it is lent. docs/python.md has the rules.
#pragma once

#include "device/memory/memory.h"

namespace heddle::device {

struct Machine;

/// Words that still hold `filler` count as never written.
void find_unwritten_words(Buffer& buffer, uint32_t filler);

/// Warns of accesses outside Buffer::view.
void check_view(Machine& machine, const Buffer& buffer, const std::shared_ptr<const Visit>& visit);

}  // namespace heddle::device

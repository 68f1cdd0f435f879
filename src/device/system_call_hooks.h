// A system call on a protected page would fail rather than fault. So the preloaded library wraps the C library's
// common calls, and announces their buffers through these hooks once the device has filled them in.
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct HeddleSystemCallHooks {
  bool (*begin)(const void* buffer, size_t size, bool writes);
  void (*end)(const void* buffer, size_t size);  // only if `begin` returned true
};

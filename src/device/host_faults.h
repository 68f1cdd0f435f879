// Host code that meets device memory or a protected page, in an instruction or in a system call.
#pragma once

namespace heddle::device {

/// Puts heddle's handlers in front of the program's, which still get every signal that is not heddle's.
void catch_host_faults();

/// Fills in the hooks of preload_hooks.h.
void catch_system_calls();

}  // namespace heddle::device

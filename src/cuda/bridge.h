// All that libheddle_device.so exports. Only heddle's other libraries call these.
#pragma once

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/// The function that libcudart.so.MAJOR exports under this name, or null if heddle lacks it.
void* heddle_runtime_entry(const char* name, int major);
__attribute__((noreturn)) void heddle_unsupported(const char* name);
/// A binary carries a CUDA runtime that cannot be redirected. Ends the process if the binary is the program itself.
void heddle_cannot_redirect(const char* path, bool is_program);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

// `_exit` runs no destructors, so the device hears of it here.
#include <stdlib.h>
#include <unistd.h>

#include "device/preload_hooks.h"

__attribute__((visibility("default"))) HeddleExitHook heddle_exit_hook;

__attribute__((visibility("default"))) void _exit(int status) {
  if (heddle_exit_hook != NULL) heddle_exit_hook();
  _Exit(status);
}

// Looking up entry points by name. The headers overload some of the names, so they are left out.
#include <string.h>

#include "cuda/bridge.h"

void* heddle_blas_entry(const char* name, int major) {
  (void)major;
#define ENTRY(symbol)                                      \
  {                                                        \
    extern char code_##symbol __asm__(#symbol);            \
    if (strcmp(name, #symbol) == 0) return &code_##symbol; \
  }
#define TYPED_GEMM(plain, strided, batched, T, type) ENTRY(plain) ENTRY(strided) ENTRY(batched)
#include "blas_implemented.inc"
#include "cuda/blas/typed_gemm.inc"
  return NULL;
}

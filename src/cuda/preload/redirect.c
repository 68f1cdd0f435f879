#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cuda/preload/preload.h"

enum { kPageBytes = 4096, kFunctionAlignment = 16, kCouldNotCheck = 125 };

struct __attribute__((packed)) Jump {
  uint8_t load_rax[2];
  void* target;
  uint8_t jump_to_rax[2];
};

static __attribute__((noreturn)) void fail(const char* what, const char* why) {
  fprintf(stderr, "heddle: %s: %s\n", what, why);
  _Exit(kCouldNotCheck);
}

static void sibling_path(char path[PATH_MAX], const char* name) {
  Dl_info self;
  dladdr((void*)sibling_path, &self);
  const char* slash = strrchr(self.dli_fname, '/');
  snprintf(path, PATH_MAX, "%.*s%s", slash != NULL ? (int)(slash + 1 - self.dli_fname) : 0, self.dli_fname, name);
}

void* load_sibling(const char* name) {
  char path[PATH_MAX];
  sibling_path(path, name);
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library == NULL) fail("its installation is broken", dlerror());
  return library;
}

bool is_sibling(const char* path) {
  const char* name = strrchr(path, '/') + 1;
  if (strncmp(name, "libcu", strlen("libcu")) != 0 && strncmp(name, "libheddle", strlen("libheddle")) != 0)
    return false;
  char own_path[PATH_MAX];
  sibling_path(own_path, name);
  struct stat own, other;
  return stat(own_path, &own) == 0 && stat(path, &other) == 0 && own.st_dev == other.st_dev &&
         own.st_ino == other.st_ino;
}

static const char* public_name(const struct SymbolTable* table, const Elf64_Sym* symbol) {
  if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF ||
      symbol->st_name >= table->names_size) {
    return NULL;
  }
  const char* name = table->names + symbol->st_name;
  return strncmp(name + strspn(name, "_"), "cuda", strlen("cuda")) == 0 ? name : NULL;
}

void protect(Elf64_Addr first, Elf64_Addr end, int protection) {
  first -= first % kPageBytes;
  if (mprotect((void*)first, end - first, protection) != 0) {
    fail("cannot redirect the static CUDA runtime; relink with `nvcc -cudart shared`", strerror(errno));
  }
}

void write_jump(Elf64_Addr function, void* target) {
  const struct Jump jump = {{0x48, 0xb8}, target, {0xff, 0xe0}};
  memcpy((void*)function, &jump, sizeof jump);
}

void redirect(const struct SymbolTable* table, Elf64_Addr base) {
  const bool is_cuda_12 = find_symbol(table, "cudaGetDeviceProperties_v2") != NULL;
  void* runtime = load_sibling(is_cuda_12 ? "libcudart.so.12" : "libcudart.so.13");
  const Elf64_Sym* const last = table->symbols + table->count;

  Elf64_Addr first = UINT64_MAX, end = 0;
  for (const Elf64_Sym* symbol = table->symbols; symbol != last; ++symbol) {
    if (public_name(table, symbol) == NULL) continue;
    if (base + symbol->st_value < first) first = base + symbol->st_value;
    if (base + symbol->st_value + sizeof(struct Jump) > end) end = base + symbol->st_value + sizeof(struct Jump);
  }
  protect(first, end, PROT_READ | PROT_WRITE | PROT_EXEC);
  for (const Elf64_Sym* symbol = table->symbols; symbol != last; ++symbol) {
    const char* name = public_name(table, symbol);
    void* target = name != NULL ? dlsym(runtime, name) : NULL;
    if (target == NULL) continue;
    // A short function is followed by padding, if functions are aligned.
    if (symbol->st_size < sizeof(struct Jump) && symbol->st_value % kFunctionAlignment != 0) {
      fail(name, "too short to redirect; relink with `nvcc -cudart shared`");
    }
    write_jump(base + symbol->st_value, target);
  }
  protect(first, end, PROT_READ | PROT_EXEC);
  dlerror();
}

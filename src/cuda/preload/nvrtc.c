// NVRTC's cubins have no PTX, so a program that asks for one is given the PTX instead, which the driver loads just as
// well. Each compilation also gets line info.
#include <string.h>
#include <sys/mman.h>

#include "cuda/preload/preload.h"

typedef int Compile(void* program, int count, const char* const* options);
static Compile* compile;

static int compile_with_lines(void* program, int count, const char* const* options) {
  enum { kInternalError = 11 };
  if (compile == NULL) return kInternalError;
  if (count < 0 || (count > 0 && options == NULL)) return compile(program, count, options);
  const char* all[count + 1];
  bool has_lines = false;
  for (int i = 0; i < count; ++i) {
    all[i] = options[i];
    has_lines |= strstr(all[i], "-lineinfo") != NULL || strstr(all[i], "-generate-line-info") != NULL ||
                 strstr(all[i], "-device-debug") != NULL || strcmp(all[i], "-G") == 0;
  }
  all[count] = "-lineinfo";
  return compile(program, has_lines ? count : count + 1, all);
}

/// Programs that are linked with NVRTC find this one first.
__attribute__((alias("compile_with_lines"), visibility("default"))) Compile nvrtcCompileProgram;

static void replace(const struct SymbolTable* table, Elf64_Addr base, const char* name, const char* by) {
  const Elf64_Sym *symbol = find_symbol(table, name), *replacement = find_symbol(table, by);
  if (symbol == NULL || replacement == NULL) return;
  const Elf64_Addr function = base + symbol->st_value;
  protect(function, function + symbol->st_size, PROT_READ | PROT_WRITE | PROT_EXEC);
  write_jump(function, (void*)(base + replacement->st_value));
  protect(function, function + symbol->st_size, PROT_READ | PROT_EXEC);
}

void adapt_nvrtc(const struct SymbolTable* table, Elf64_Addr base) {
  const Elf64_Sym* symbol = find_symbol(table, "nvrtcCompileProgram");
  if (symbol == NULL || symbol->st_shndx == SHN_UNDEF) return;
  replace(table, base, "nvrtcGetCUBIN", "nvrtcGetPTX");
  replace(table, base, "nvrtcGetCUBINSize", "nvrtcGetPTXSize");
  if (compile != NULL) return;
  // For programs that use dlsym. The function is still needed, so its symbol is changed instead of its code.
  compile = (Compile*)(base + symbol->st_value);
  Elf64_Sym* loaded = (Elf64_Sym*)(base + table->address) + (symbol - table->symbols);
  protect((Elf64_Addr)loaded, (Elf64_Addr)(loaded + 1), PROT_READ | PROT_WRITE | PROT_EXEC);
  loaded->st_value = (Elf64_Addr)compile_with_lines - base;
  protect((Elf64_Addr)loaded, (Elf64_Addr)(loaded + 1), PROT_READ | PROT_EXEC);
}

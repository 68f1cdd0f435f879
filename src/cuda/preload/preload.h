#pragma once

#include <link.h>
#include <stdbool.h>
#include <stddef.h>

/// The symbols of a binary, as its file has them.
struct SymbolTable {
  const Elf64_Sym* symbols;
  size_t count;
  const char* names;
  size_t names_size;
};

/// Null if the table has no symbol of that name.
const Elf64_Sym* find_symbol(const struct SymbolTable* table, const char* name);

/// Loads one of the libraries beside this one, or ends the process.
void* load_sibling(const char* name);
bool is_sibling(const char* path);

/// Overwrites the start of each of the runtime's public functions with a jump to heddle's. `base` is the load address.
void redirect(const struct SymbolTable* table, Elf64_Addr base);

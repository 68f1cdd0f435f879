// Looking up entry points by name.
#include "cuda/bridge.h"
#include "cuda/runtime/api.h"

using namespace heddle::runtime;

bool heddle::runtime::remove_per_thread_suffix(std::string_view& name) {
  const bool per_thread = name.ends_with("_ptsz") || name.ends_with("_ptds");
  if (per_thread) name = name.substr(0, name.rfind('_'));
  return per_thread;
}

void* heddle_runtime_entry(const char* exported_name, int major) {
#define ENTRY(name) make_entry<&name>(#name),
  static const Entry kEntries[] = {
#include "implemented.inc"
  };
  std::string_view name = exported_name;
  const bool per_thread = remove_per_thread_suffix(name);
  if (major == 12) {
    if (const auto older = cuda12_entry(name)) return per_thread ? older->per_thread : older->plain;
    // CUDA 13 gave the plain names to the latest versions.
    if (name.ends_with("_v2") || name.ends_with("_v3")) name = name.substr(0, name.rfind('_'));
  }
  const Entry* entry = std::ranges::lower_bound(kEntries, name, {}, &Entry::name);
  if (entry == std::end(kEntries) || entry->name != name) return nullptr;
  return per_thread ? entry->per_thread : entry->plain;
}

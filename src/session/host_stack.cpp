#include "session/host_stack.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>

#include <array>
#include <filesystem>

namespace heddle {
namespace {

// Thrust calls CUDA from about thirty frames down.
constexpr int kMaxFrames = 64;

const link_map* binary_at(const void* address) {
  Dl_info symbol;
  link_map* binary = nullptr;
  return dladdr1(address, &symbol, reinterpret_cast<void**>(&binary), RTLD_DL_LINKMAP) != 0 ? binary : nullptr;
}

bool is_program(const link_map& binary) { return *binary.l_name == '\0'; }

}  // namespace

HostStack HostStack::here() {
  std::array<void*, kMaxFrames> returns;
  const int count = backtrace(returns.data(), kMaxFrames);
  return {std::vector<void*>(returns.begin(), returns.begin() + count)};
}

std::vector<Frame> HostStack::frames() const {
  static const link_map* const own = binary_at(reinterpret_cast<const void*>(&binary_at));
  std::vector<Frame> frames;
  for (const void* address : returns) {
    const link_map* binary = binary_at(address);
    if (binary == nullptr || (binary == own && !is_program(*binary))) continue;
    std::error_code ignored;
    // One byte back lies within the call; the return address may belong to the next line.
    frames.push_back(
        {.binary = std::filesystem::canonical(is_program(*binary) ? "/proc/self/exe" : binary->l_name, ignored),
         .address = reinterpret_cast<uint64_t>(address) - binary->l_addr - 1});
  }
  return frames;
}

}  // namespace heddle

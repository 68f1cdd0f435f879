// Any bytes either yield their PTX or are refused with an Error.
#include <cstdint>

#include "ptx/image.h"
#include "support/error.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  heddle::ptx::extract_ptx(std::as_bytes(std::span(data, size)));
  return 0;
} catch (const heddle::Error&) {
  return 0;
}

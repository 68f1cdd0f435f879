// Any bytes are either refused with an Error, or are a witness that can be written and read back unchanged.
#include <cstdint>
#include <cstdlib>

#include "cli/witness.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string text;
  try {
    text = heddle::witness_text(heddle::parse_witness({reinterpret_cast<const char*>(data), size}, "input"));
  } catch (const heddle::Error&) {
    return 0;
  }
  if (heddle::witness_text(heddle::parse_witness(text, "copy")) != text) std::abort();
  return 0;
}

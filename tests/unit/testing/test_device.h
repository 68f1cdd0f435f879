// Runs PTX text through the real decoder, engine and checks, with no CUDA runtime and no nvcc.
#pragma once

#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "check/launch_job.h"

namespace heddle::testing {

struct Geometry {
  Dim3 grid, block;
  uint32_t dynamic_shared_bytes = 0;
  Dim3 cluster;
  bool cooperative = false;
};

/// A module with one kernel, `k(out, in)`. The body starts with those two addresses in %out and %in, and with %t and %b
/// holding %tid.x and %ctaid.x; %r0-%r31, %d0-%d15, %f0-%f15 and %p0-%p7 are declared.
std::string kernel_with(const std::string& body, const std::string& declarations = "");

class TestDevice : public Journal {
 public:
  explicit TestDevice(Mode mode = Mode::check);
  ~TestDevice() override;

  /// Zeroed, and defined unless told otherwise. Returns its address.
  uint64_t allocate(uint64_t bytes, bool defined = true);
  template <class T>
  uint64_t upload(const std::vector<T>& values) {
    const uint64_t address = allocate(values.size() * sizeof(T));
    std::memcpy(memory.find(address)->bytes, values.data(), values.size() * sizeof(T));
    return address;
  }
  template <class T = uint32_t>
  std::vector<T> download(uint64_t address) const {
    const Allocation& allocation = *memory.find(address);
    std::vector<T> values(allocation.size / sizeof(T));
    std::memcpy(values.data(), allocation.bytes, values.size() * sizeof(T));
    return values;
  }

  /// Prepares the module's first kernel. Each argument fills one parameter with its low bytes.
  Launch prepare(const std::string& ptx, Geometry shape, const std::vector<uint64_t>& arguments = {});
  LaunchResult launch(Launch launch);
  LaunchResult launch(const std::string& ptx, Geometry shape, const std::vector<uint64_t>& arguments = {}) {
    return launch(prepare(ptx, shape, arguments));
  }

  void finish() { launcher_.finish(); }

  /// Of the findings so far: sorted, and each once.
  std::vector<std::string> causes(Severity severity = Severity::error) const;

  void record(Finding finding) override;
  void incomplete(const std::string& reason) override { gaps.push_back(reason); }
  void count(const Tally& /*tally*/) override {}

  Settings settings;
  AddressSpace memory;
  std::vector<Finding> findings;
  std::vector<std::string> gaps;

 private:
  std::vector<std::vector<Slot>> storage_;
  uint64_t next_address_ = 0x7000'0000'0000;
  uint64_t launches_ = 0;
  Launcher launcher_{settings, *this};
};

}  // namespace heddle::testing

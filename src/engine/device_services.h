// What a kernel can ask of the device: its heap, and the runtime that launches further kernels.
#pragma once

#include <cstdint>

namespace heddle {

struct Instruction;
struct Warp;

// clang-format off
enum class Service : uint8_t {
  allocate, free, parameter_buffer, launch, create_handle, destroy_handle, record_event, wait_for_event,
  take_last_error, peek_last_error, describe_error, set_condition,
};
// clang-format on

/// One for each launch. Workers call it at once.
class DeviceServices {
 public:
  virtual ~DeviceServices() = default;
  /// The launch starts, perhaps not for the first time. What earlier attempts asked for is undone.
  virtual void begin_attempt() = 0;
  /// The arguments are the instruction's inputs. Throws Fault.
  virtual uint64_t call(Service service, Warp& warp, const Instruction& instruction, unsigned lane) = 0;
};

}  // namespace heddle

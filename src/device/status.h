// Errors that CUDA hands to the program, as opposed to findings and to heddle's own errors.
#pragma once

#include <cstdint>
#include <utility>

#include "session/finding.h"

namespace heddle::device {

/// The numbers are CUDA's. Its runtime and its driver agree on them.
enum class Status : uint16_t {
  success = 0,
  invalid_value = 1,
  out_of_memory = 2,
  initialization = 3,
  invalid_configuration = 9,
  invalid_pitch = 12,
  invalid_symbol = 13,
  invalid_channels = 20,
  invalid_direction = 21,
  invalid_filter = 26,
  invalid_normalization = 27,
  too_many_pending_launches = 69,
  invalid_function = 98,
  invalid_device = 101,
  invalid_context = 201,
  no_kernel_image = 209,
  unsupported_limit = 215,
  peer_access_unsupported = 217,
  operating_system = 304,
  invalid_handle = 400,
  illegal_state = 401,
  not_found = 500,
  not_ready = 600,
  illegal_address = 700,
  launch_out_of_resources = 701,
  peer_access_already_enabled = 704,
  peer_access_not_enabled = 705,
  context_destroyed = 709,
  assertion = 710,
  already_registered = 712,
  not_registered = 713,
  illegal_instruction = 715,
  misaligned_address = 716,
  launch_failure = 719,
  cooperative_launch_too_large = 720,
  not_permitted = 800,
  not_supported = 801,
  capture_unsupported = 900,
  capture_invalidated = 901,
  capture_merge = 902,
  capture_unmatched = 903,
  capture_unjoined = 904,
  capture_isolation = 905,
  capture_implicit = 906,
  captured_event = 907,
  capture_wrong_thread = 908,
  graph_update_failure = 910,
  invalid_cluster_size = 912,
};

using Facts = std::map<std::string, std::string>;

/// Thrown to end a call with an error code.
struct Refusal {
  Status status;
  /// Why. The entry point reports it, with the error's name and the host's line.
  std::optional<Finding> finding = {};
  /// Another finding already tells of it.
  bool reported = false;
};

/// A refusal that is a finding whichever call meets it.
inline Refusal misuse(Status status, Cause cause, Facts facts = {}) {
  return {status, Finding{.kind = Kind::api_misuse, .cause = cause, .facts = std::move(facts)}};
}

inline Refusal already_reported(Status status) { return {.status = status, .reported = true}; }

inline void require(bool condition, Status otherwise = Status::invalid_value) {
  if (!condition) throw Refusal{otherwise};
}

/// What a pointer argument refers to.
template <class T>
T& required(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

}  // namespace heddle::device

// The other processes with which this one shares device memory or events.
//
// Under `check` they take turns at running tasks, and tell each other what those did to shared memory, what they
// released there, and what the host has waited for. Each process then judges its own tasks against the others' earlier
// ones. Processes are treated as threads are: heddle does not see their barriers, so what one has waited for counts for
// all. Launches of different processes are checked in the order in which they ran, and not tried in others.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "device/memory/memory.h"

namespace heddle::device {

struct Machine;

/// Names a device in all processes, even if they number it differently.
uint32_t gpu_of(unsigned device);

class Peers {
 public:
  explicit Peers(Machine& machine);
  ~Peers();

  void join();
  bool has_joined() const { return state_ != nullptr; }
  /// These bytes of the buffer are those of a file, from an offset there.
  void share(const Buffer& buffer, ByteRange bytes, int file, uint64_t offset);
  void forget(const Buffer& buffer);
  bool shares(const Allocation& allocation) const;

  /// Learns what the others have done, and runs `body` while they wait.
  void take_turn(const std::function<void()>& body = {});
  /// During a turn: reports the task's races with other processes, and tells them of it.
  void add(const std::shared_ptr<const TaskRecord>& task, std::span<const std::shared_ptr<const Visit>> visits);
  /// The host has waited for more.
  void tell_what_host_knows();
  void record_event(uint64_t event, const Clock& clock);
  Clock clock_of_event(uint64_t event);

  /// Counts what the others have done that may wake a launch.
  uint64_t moves() const;
  void note_move();
  /// Nothing within this process can go on. Returns whether that holds of all the others too.
  bool are_all_stuck();
  std::vector<int32_t> processes() const;

 private:
  struct State;

  void catch_up();
  void put_with_acquired(const Clock& clock);

  Machine& machine_;
  std::unique_ptr<State> state_;
};

}  // namespace heddle::device

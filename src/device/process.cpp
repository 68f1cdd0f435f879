#include "device/process.h"

#include <cstdlib>

#include "device/forks.h"
#include "device/host/host_faults.h"
#include "device/python/tally.h"
#include "jit/jit.h"

namespace heddle::device {
namespace {

thread_local unsigned current_ordinal = 0;
thread_local unsigned calls_under_way = 0;

Machine& make_machine() try {
  auto& machine = *new Machine(process_settings(), process_journal());
  catch_host_faults();
  watch_forks();
  jit::prepare_for_work(machine.settings);
  return machine;
} catch (const std::exception& error) {
  stop(error.what());
}

/// Runs after the program's own exit handlers, which may still free memory, and before the journal is closed.
[[gnu::destructor]] void finish() {
  if (!owns_machine()) return;
  if (calls_under_way != 0)
    return process_journal().incomplete("the program exited in the middle of a CUDA call, whose work went unchecked");
  finish_work();
  with_machine([] {
    Machine& m = machine();
    const auto works = [](const Device& device) { return device.failure == Status::success; };
    if (m.checking() && std::ranges::all_of(m.devices, works)) m.memory.report_leaks();
  });
}

}  // namespace

Machine& machine() {
  static Machine& instance = make_machine();
  return instance;
}

Device& current_device() { return machine().devices[current_ordinal]; }

void set_current_device(int ordinal) { current_ordinal = machine().device(ordinal).ordinal; }

Stream& per_thread_stream() {
  // Never destroyed, since exit handlers run after the main thread's thread_locals are gone.
  thread_local std::array<Stream*, kMaxDevices> streams{};
  Stream*& stream = streams[current_ordinal];
  if (stream == nullptr) {
    stream = &machine().streams.add(
        make_stream(machine(), current_ordinal, Stream::Kind::blocking, "a thread's default stream"));
    stream->per_thread = true;
  }
  return *stream;
}

CallUnderWay::CallUnderWay() { ++calls_under_way; }
CallUnderWay::~CallUnderWay() { --calls_under_way; }

void finish_work() {
  with_machine([] {
    machine().queue.finish_launches();
    machine().guard.check_registered();
    report_open_captures(machine());
    python_tally().publish(machine().journal);
  });
}

void call_host_functions_at_exit() {
  [[maybe_unused]] static const int registered = std::atexit([] {
    if (owns_machine()) with_machine([] { machine().queue.call_host_functions(machine().queue.submitted()); });
  });
}

}  // namespace heddle::device

// What heddle's Python package calls, through ctypes.
#include "cuda/driver/api.h"
#include "device/errors_seen.h"
#include "device/memory/loans.h"
#include "device/python/languages.h"
#include "device/python/python_stack.h"
#include "device/python/tally.h"
#include "device/python/tensor_layouts.h"
#include "session/names.h"

using namespace heddle::driver;

#pragma GCC visibility push(default)
extern "C" {

void heddle_imply_context() { driver_is_initialized = context_is_implied = true; }

/// Lets kernels reach the storage of a tensor on the host, until heddle_take_back. Unless `filler` is 0, words that
/// hold it have never been written.
CUresult heddle_lend(uint64_t first, uint64_t end, uint64_t view_first, uint64_t view_end, const char* name,
                     uint32_t filler) {
  return call([&] {
    Buffer& buffer = machine().memory.adopt(as_pointer(first), end - first, current_device().ordinal, 0);
    buffer.allocated_at = {};
    buffer.view = {view_first - first, view_end - first};
    tensor_layouts().name(buffer, name);
    if (filler != 0 && machine().checking()) find_unwritten_words(buffer, filler);
    machine().tensors.resume(buffer);
  });
}

/// Returns once every launch has run, which the program does not learn. The result is that of a synchronization.
CUresult heddle_run_launches() {
  return call([] {
    machine().queue.finish(machine().queue.submitted());
    current_device().require_working();
  });
}

CUresult heddle_take_back(uint64_t first) {
  return call([&] { machine().tensors.take_back(required(machine().memory.find(first))); });
}

void heddle_forget_storage(uint64_t first) {
  with_machine([&] { machine().tensors.forget(first); });
}

CUresult heddle_note_operator(CUstream stream, const char* name, const TensorUse* uses, uint64_t count) {
  return call([&] {
    if (machine().checking()) enqueue(stream_of(stream), machine().tensors.operator_of(name, {uses, count}));
  });
}

/// 90 for 9.0. The first PTX in the process, which would decide it, is too new in a CUDA build of PyTorch.
unsigned heddle_settle_capability() {
  return with_machine([] {
    machine().modules.ignore_targets();
    return machine().modules.capability();
  });
}

void heddle_set_language(const char* kernel, const char* language) {
  with_machine([&] { set_language(kernel, language); });
}

void heddle_name_memory(uint64_t address, const char* name) {
  with_machine([&] {
    if (const Buffer* buffer = machine().memory.find(address)) tensor_layouts().name(*buffer, name);
  });
}

/// On a GPU, a fault would fail every later test too.
void heddle_forget_faults() {
  with_machine([] {
    for (Device& device : machine().devices) device.failure = Status::success;
  });
}

/// Memory that is live now is not reported as leaked.
void heddle_forgive_leaks() {
  with_machine([] {
    for (Buffer* buffer : machine().memory.live()) buffer->allocated_at = {};
  });
}

/// From now on, work that a thread of Python's submits is known by Python's stack, less the frames of `frameworks`.
void heddle_follow_python(unsigned count, const char* const* frameworks) {
  follow_python({frameworks, frameworks + count});
  python_tally().start();
  heddle::excuse_process_while_idle();
}

void heddle_stop_following_python() { stop_following_python(); }

/// Until heddle_leave_python, every call of this thread is known by the stack that Python has now.
PythonStack* heddle_enter_python() { return new PythonStack; }

void heddle_leave_python(PythonStack* stack) { delete stack; }

/// The names are in session/python_counts.h.
void heddle_count(const char* name, uint64_t count) {
  if (heddle::process_settings().mode == heddle::Mode::check) with_machine([&] { python_tally().count(name, count); });
}

/// A line for each kernel that has been checked since the last call: its launches, a space and its name.
const char* heddle_take_recent_launches() {
  thread_local std::string text;
  return (text = python_tally().take_recent_launches()).c_str();
}

bool heddle_is_checking() { return heddle::process_settings().mode == heddle::Mode::check; }

const char* heddle_autotune() { return heddle::spelling(heddle::process_settings().autotune).data(); }

uint64_t heddle_seed() { return heddle::process_settings().seed; }

/// The verdict can no longer be "clean".
void heddle_incomplete(const char* reason) {
  with_machine([&] { machine().journal.incomplete(reason); });
}

uint64_t heddle_error_count() {
  const std::scoped_lock lock(errors_seen().mutex);
  return errors_seen().count;
}

const char* heddle_last_error() {
  thread_local std::string text;
  const std::scoped_lock lock(errors_seen().mutex);
  text = errors_seen().last;
  return text.c_str();
}
}
#pragma GCC visibility pop

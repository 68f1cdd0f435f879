// Findings of the kind api-misuse: work that CUDA refuses, and calls that it leaves undefined.
//
// A refusal is recorded as an error at once, since the program may abort on seeing it. It is taken back, and recorded
// as a warning, if the program fetches the error and then gets the same work accepted, as a tuner does. A status that
// a call returns counts as fetched: heddle cannot see whether the caller looks at it.
#pragma once

#include <string>

#include "device/status.h"
#include "session/host_stack.h"

namespace heddle::device {

struct Machine;

/// Whether this thread was started to run a stream's or a graph's host function.
inline thread_local bool runs_host_function = false;

/// For a call that CUDA leaves undefined but carries out.
void report_misuse(Machine& machine, Cause cause, Facts facts = {}, const HostStack& stack = HostStack::here());

/// Records the finding of a refusal. `retry` names the work that would make up for it, if any: a kernel, or
/// `ROUTINE@RESULT`.
void report_refusal(Machine& machine, Finding finding, Status status, std::string retry, bool fetched);
/// The calling thread has asked for its last error, and got this.
void note_fetched(Status status);
/// The program has run `retry` another way, so its refusal becomes a warning.
void excuse(Finding& refusal, const std::string& retry);
/// Whether `note_accepted` could have any effect. Cheap enough for every launch.
bool awaits_retry();
void note_accepted(Machine& machine, const std::string& retry);

}  // namespace heddle::device

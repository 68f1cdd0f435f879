// The process's one machine, and what CUDA keeps for each host thread.
//
// Only code that is called from outside with no context includes this: CUDA's entry points, and the handlers of
// signals, forks and exit. They pass the machine on to everything else.
#pragma once

#include "device/machine.h"

namespace heddle::device {

/// Made on first use and never destroyed, because the program's destructors may call CUDA.
Machine& machine();

/// The calling thread's.
Device& current_device();
void set_current_device(int ordinal);
Stream& per_thread_stream();

/// Exists while a thread is inside a CUDA call, where a signal handler may end the process.
struct CallUnderWay {
  CallUnderWay();
  ~CallUnderWay();
  CallUnderWay(const CallUnderWay&) = delete;
  CallUnderWay& operator=(const CallUnderWay&) = delete;
};

/// The process is ending, so all that has been submitted must run now.
void finish_work();

template <class Body>
auto with_machine(Body body) {
  return locked(machine(), body);
}

}  // namespace heddle::device

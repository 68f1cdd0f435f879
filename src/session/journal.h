// The device's line to the command line. Entries are written at once, so a crash loses none.
#pragma once

#include <cstdint>
#include <string>

#include "session/finding.h"
#include "session/settings.h"

namespace heddle {

struct Tally {
  uint64_t launches_checked = 0, launches_skipped = 0, launches_run = 0;
  uint64_t schedules = 0;      // summed over the checked launches
  uint64_t schedules_cut = 0;  // hostile ones that their budget cut short or left out
};

/// Safe to call from any thread.
class Journal {
 public:
  virtual ~Journal() = default;
  /// Findings with one cause and the same source lines are merged, and their counts added.
  virtual void record(Finding finding) = 0;
  /// Takes back a finding that was recorded, as many times as its `count` says.
  virtual void retract(const Finding& /*finding*/) {}
  /// Something went unchecked, so the verdict cannot be "clean". The program may go on.
  virtual void incomplete(const std::string& reason) = 0;
  /// Cheap enough for every launch.
  virtual void count(const Tally& tally) = 0;
  /// Bytes for whichever part of the command line knows the topic, such as "timeline". Others may ignore them.
  virtual void attach(const std::string& /*topic*/, const std::string& /*bytes*/) {}
};

/// What `heddle` passed to this process. Both throw Error if it was not started by `heddle`.
/// Asking for the journal is what marks a process as one that uses CUDA.
const Settings& process_settings();
Journal& process_journal();
/// A forked child becomes a process of its own, whose end is expected too.
void restart_process_journal();
/// Says that the process has ended in good order. `exit` does so by itself.
void end_process_journal();
/// Importing a Python package opens the device, even in a worker that never uses it. Such a process may be killed
/// without making the run incomplete, until it calls the second of these, which is cheap.
void excuse_process_while_idle();
void note_process_at_work();

}  // namespace heddle

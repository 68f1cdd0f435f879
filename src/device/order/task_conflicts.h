// From footprints that overlap to findings. Where a launch has a ledger, that has the last word: it knows the very
// instructions, and whether the threads put them in order themselves.
#pragma once

#include <set>

#include "check/races/ledger.h"
#include "device/order/history.h"

namespace heddle::device {

struct Machine;

/// Makes the verdict "incomplete".
void note_undecided(Machine& machine, const std::string& first, const std::string& second,
                    const Allocation& allocation);

/// Whether the clock covers all of the mark's accesses to the bytes that conflict with `access`, by the task's ledger.
bool is_known(const Mark& mark, ByteRange bytes, const AccessClass& access, const Clock& known, const Places& places);

/// Reports each pair of kernels and host stacks once as an error, and once as a warning.
class TaskConflicts {
 public:
  explicit TaskConflicts(Machine& machine) : machine_(machine) {}

  /// The setting in which visits are compared.
  struct Setting {
    const Places& places;
    const Clock& host;  // covers all that is ordered before every visit from now on
    const std::set<const TaskRecord*>* ancestors = nullptr;  // of a kernel that was launched from the device
    std::function<void(Finding&)> annotate;
  };

  /// Adds the visit to the history, and reports its races. Of visits with places, it compares only those of this
  /// process with those of others.
  void add(History& history, std::shared_ptr<const Visit> visit, const Setting& setting);
  /// Returns false if the pair has been reported with this severity.
  bool is_new(const TaskRecord& first, const TaskRecord& second, Severity severity);
  bool has_reported(const TaskRecord& first, const TaskRecord& second) const;
  /// Counts those that were reported before, too.
  uint64_t errors() const { return errors_; }

 private:
  struct Suspect;
  struct Race;
  using Pair = std::tuple<std::vector<void*>, std::vector<void*>, std::string, std::string>;

  static Pair pair_of(const TaskRecord& first, const TaskRecord& second);
  void judge(std::span<const Suspect> suspects, const Setting& setting);
  void report(const Race& race, const Setting& setting);

  Machine& machine_;
  std::map<Pair, std::set<Severity>> reported_;
  uint64_t errors_ = 0;
};

}  // namespace heddle::device

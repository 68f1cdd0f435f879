// Which tasks have used the bytes of one allocation since the host last waited for them.
//
// Most programs order each use of an allocation after all earlier ones. Such uses are only queued. They are indexed by
// byte when a use arrives that is not ordered, or when the queue grows long. An index entry is dropped once a later
// use would expose every race that it could.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "check/clock.h"
#include "check/launch_job.h"
#include "device/clock.h"

namespace heddle {
class Ledger;
}

namespace heddle::device {

/// What a report needs to know about a task that has run.
struct TaskRecord {
  Epoch epoch;
  Epoch previous;            // the task before it in its stream
  Role role = Role::launch;  // or copy, allocation, free
  const char* operation = "";
  unsigned device = 0;
  std::string stream;
  HostStack stack;
  std::shared_ptr<const Kernel> kernel;
  Dim3 grid, block;
  /// Where its strong accesses lie, as addresses, if the kernel has fences: it may synchronise through them.
  std::vector<ByteRange> synchronises_at;
  std::vector<Signal> signals;
  std::shared_ptr<const Ledger> ledger;
  std::optional<heddle::Clock> inherited;  // of a kernel launched from the device: what precedes it in its ancestors
};

/// One task's use of one allocation.
struct Visit {
  std::shared_ptr<const TaskRecord> task;
  AllocationUse use;
  bool system_scope = false;  // of all its strong accesses
};

/// One way in which a visit touched some bytes.
struct Mark {
  std::shared_ptr<const Visit> visit;
  bool writes = false, strong = false;

  Epoch epoch() const { return visit->task->epoch; }
};

class History {
 public:
  using OnMark = std::function<void(const Mark& mark, ByteRange bytes)>;
  using OnConflict = std::function<void(const Mark& earlier, const Mark& later, uint64_t offset)>;

  /// `after` covers all that is ordered before the visit, and `host` all that is ordered before every future one.
  void add(std::shared_ptr<const Visit> visit, const Clock& after, const Clock& host, const OnConflict& on_conflict);
  /// Forgets what `host` covers. Returns whether anything is left.
  bool retire(const Clock& host);
  /// The marks that `host` does not cover, cut to `bytes`.
  void for_each(ByteRange bytes, const Clock& host, const OnMark& on_mark) const;

 private:
  struct Segment {
    uint64_t end = 0;
    boost::container::small_vector<Mark, 1> marks;
  };
  using Index = std::map<uint64_t, Segment>;

  bool is_queue_long() const;
  void index_queue(const Clock& host, const OnConflict& on_conflict);
  void stamp(ByteRange bytes, const Mark& mark, const Clock* after, const Clock& host, const OnConflict& on_conflict);
  Index::iterator split_at(uint64_t offset);

  Clock frontier_;                                    // covers every visit
  std::vector<std::shared_ptr<const Visit>> queued_;  // each is ordered after all visits before it
  Index index_;
};

}  // namespace heddle::device

#pragma once

#include "check/launch_job.h"
#include "device/launches/kernel_requests.h"
#include "device/order/task_record.h"

namespace heddle::device {

struct Machine;

/// Prints a launch's output and passes on its fault. Ends the process after a hang.
void pass_on(Machine& machine, const LaunchResult& result, unsigned device);

/// Of the kernel before a launch in its stream, if any, and of the launch itself.
struct Overlaps {
  std::shared_ptr<const Overlap> ahead;
  std::shared_ptr<Overlap> own;
};

enum class Progress : uint8_t { ended, moved, blocked };

/// A launch from its start to its end, with what it borrows from the device meanwhile.
class RunningLaunch {
 public:
  RunningLaunch(KernelWork work, TaskRecord record, Overlaps overlaps = {}, bool is_child = false);

  /// Under `explore` it is not started, but handed to the search.
  Launch take() { return std::move(*launch_); }

  /// Runs it until it ends or must wait, prints its output, passes on its fault and checks it against other tasks.
  /// If it gets past a wait though no work of another device or process has run meanwhile, that is reported.
  Progress advance(bool peers_have_moved = false);
  /// Whether the host could end its wait.
  bool sees_the_host() const { return sees_the_host_; }
  /// See Launcher::Job.
  bool stop_giving_way() { return job_ && job_->stop_giving_way(); }
  void give_up() { job_->give_up(); }

  Machine& machine() const { return machine_; }
  const TaskRecord& record() const { return record_; }
  /// What it has touched, if it is a parent or a child.
  std::span<const std::shared_ptr<const Visit>> visits() const { return visits_; }
  const std::vector<NestedOperation>& operations() const { return requests_.operations; }
  /// Gives back memory, to which the visits may refer. Returns what the launch enqueued, in order.
  std::vector<NestedOperation> release();

 private:
  bool needs_ledger() const;
  void check_stretch(LaunchResult& result, bool ends);

  Machine& machine_;
  TaskRecord record_;
  Overlaps overlaps_;
  bool is_child_;
  KernelRequests requests_;
  std::shared_ptr<Launch> launch_;
  Buffer* grid_workspace_ = nullptr;
  std::unique_ptr<Launcher::Job> job_;
  bool has_begun_ = false, is_followed_ = false, sees_the_host_ = false;
  std::vector<std::shared_ptr<const Visit>> visits_;
};

}  // namespace heddle::device

// An analysis is an observer of a launch, with what it makes of the events. Several can listen to one pass. To add one,
// write its factory in a file of its own, and name that in analyses.inc.
#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "check/launch_job.h"
#include "engine/worker.h"

namespace heddle {

/// One execution of a launch.
struct Pass {
  const Launch& launch;
  const Settings& settings;
  const Schedule& schedule;
  bool is_committed = false;  // its effects are the ones that the program will see
};

/// A schedule that the recorded execution suggests, and that is worth a try.
struct Prediction {
  std::pair<uint32_t, uint32_t> pcs;  // tell it from the kernel's other predictions
  std::vector<uint64_t> clusters;     // all that it needs
  std::vector<Delay> delays;
  Cause hang_cause;  // if every delayed thread then spins for ever
};

/// A pass may be rolled back and repeated. An analysis is made anew each time, and only the last is asked for results.
class Analysis {
 public:
  virtual ~Analysis() = default;

  /// Called once for each worker, before the pass.
  virtual Observer& observer_for(Worker& worker) = 0;
  /// Whether its observers may run at the same time. If not, the pass uses one core.
  virtual bool is_parallel() const { return false; }

  virtual void report(std::vector<Finding>& /*findings*/) {}
  // These two are for the committed pass.
  virtual void predict(std::vector<Prediction>& /*predictions*/) const {}
  virtual void commit(LaunchResult& /*result*/) {}
};

/// Returns null if there is nothing to do in this pass.
using AnalysisFactory = std::function<std::unique_ptr<Analysis>(const Pass&)>;

/// An analysis with an observer of its own on each worker.
template <class Listener>
class ParallelAnalysis : public Analysis {
 public:
  Observer& observer_for(Worker& worker) override { return listeners_.emplace_back(worker); }
  bool is_parallel() const final { return true; }

 protected:
  std::deque<Listener> listeners_;
};

/// An analysis that is one observer, which all workers share.
template <class Listener>
class SerialAnalysis : public Analysis {
 public:
  template <class... Arguments>
  explicit SerialAnalysis(Arguments&&... arguments) : listener(std::forward<Arguments>(arguments)...) {}
  Observer& observer_for(Worker& /*worker*/) final { return listener; }

  Listener listener;
};

#define HEDDLE_ANALYSIS(factory) std::unique_ptr<Analysis> factory(const Pass& pass);
#include "check/analyses.inc"
#undef HEDDLE_ANALYSIS

}  // namespace heddle

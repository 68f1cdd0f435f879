// The screen for the shared memory of a pipelined kernel: an exact detector on each worker, which sees only that
// worker's clusters. It misses the orderings that pass through other workers, so it can err only towards a race.
#pragma once

#include <deque>

#include "check/race_detector.h"

namespace heddle {

class ClusterDetectors {
 public:
  explicit ClusterDetectors(const Launch& launch) : launch_(launch) {}

  void watch(Worker& worker);
  /// After the run. Returns false if there may be an error, which only a pass on one worker can settle.
  bool add_warnings(std::vector<Finding>& findings);

 private:
  struct Watch {
    Watch(const Launch& launch, const Suspects& watched) : detector(launch, watched, inquiry, false) {}

    Inquiry inquiry;
    RaceDetector detector;
  };

  const Launch& launch_;
  Suspects no_global_memory_;
  std::deque<Watch> watches_;
};

}  // namespace heddle

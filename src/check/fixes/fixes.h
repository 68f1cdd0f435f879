// Trying fixes for a launch's races. An edit is a fix if, in a rerun with it, the race is gone and nothing new appears.
// The races that go with it share the fix, and a report shows them as one.
//
// Trying a fix only adds facts to findings. It removes none, and changes no cause or severity.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "check/trial.h"

namespace heddle {

/// What has been tried for one kernel. A later launch reruns only for races that are new.
class Fixes {
 public:
  Fixes();
  ~Fixes();

  bool has_work(std::span<const Finding> findings) const;
  /// For the findings of one execution, each of which says in `execution.hostile` if that was not the friendly one.
  /// `work` is the launch's. Memory must be as it was before the launch, and is left so.
  void try_for(std::span<const Finding> findings, const Launch& launch, const Settings& settings,
               const Suspicions& suspicions, uint64_t work);
  /// In place of the committed pass, if the launch is large and only lacks barriers: runs it with them, and adds the
  /// findings of a sample that had none (sampling.cpp). Otherwise it leaves memory as it was.
  std::optional<Trial> run_mended(const Pass& pass);
  /// From those of that run to the kernel's own.
  void restore_pcs(Footprint& footprint) const;
  /// Adds what is known of the finding.
  void explain(Finding& finding) const;

 private:
  class Search;
  struct State;

  std::optional<Trial> screen_with_fixes(const Pass& pass, std::span<const Finding> sampled);

  std::unique_ptr<State> state_;
  uint64_t launches_ = 0;
  unsigned probes_in_vain_ = 0;
};

}  // namespace heddle

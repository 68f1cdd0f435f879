// Compiles the kernels that are worth it. docs/internals/jit.md describes how.
#pragma once

#include "engine/worker.h"
#include "session/settings.h"

namespace heddle {
class Suspects;
}

namespace heddle::jit {

/// For tests, which also want the code that another machine or a short launch would get. As in Recipe.
struct Flavor {
  std::string_view cpu;
  bool is_draft = false;
};

/// Gives the worker a FastTier, if compiled code can serve its rules and observers, which must all be set.
/// A Meter among them is served in full. `workers` share the launch; they may outnumber the cores. The settings must
/// outlive the worker.
///
/// With `watched`, the observers after the screen hear of strong accesses, of those to allocations with a watched line,
/// of fences, barriers and __syncwarp, and of blocks. They may miss other accesses, shuffles, votes and exits.
void equip(Worker& worker, unsigned workers, const Settings& settings, const Suspects* watched = nullptr,
           Flavor flavor = {});

/// A program has started. With cores to spare, one loads the compiler while the program prepares its input.
void prepare_for_work(const Settings& settings);
/// The program holds this much memory. If that suggests large launches, an idle core starts the workers and
/// loads the compiler.
void expect_work(uint64_t allocated_bytes, const Settings& settings);

}  // namespace heddle::jit

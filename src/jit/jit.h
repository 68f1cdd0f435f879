// Compiles the kernels that are worth it. docs/jit.md describes how.
#pragma once

#include "engine/worker.h"
#include "session/settings.h"

namespace heddle::jit {

/// Gives the worker a FastTier, if compiled code can serve its rules and observers, which must all be set.
/// `workers` run the launch side by side. The settings must outlive the worker. `cpu` is as in Recipe.
void equip(Worker& worker, unsigned workers, const Settings& settings, std::string_view cpu = {});

}  // namespace heddle::jit

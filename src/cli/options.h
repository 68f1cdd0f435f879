// Options that several commands share.
#pragma once

#include "cli/command.h"
#include "cli/outputs.h"

namespace heddle {

/// As `heddle` starts out: all cores, and the given mode.
Settings default_settings(Mode mode);

// Each appends to `options`. What they set must outlive the command.
void add_output_options(std::vector<Option>& options, Outputs& outputs);
/// --jobs, --jit, and the what-if device.
void add_device_options(std::vector<Option>& options, Settings& settings);
void add_shard_option(std::vector<Option>& options, Settings& settings);

}  // namespace heddle

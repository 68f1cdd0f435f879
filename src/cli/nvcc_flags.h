// What heddle needs from nvcc: PTX, line info and the shared runtime.
#pragma once

#include "cli/command.h"

namespace heddle {

/// For somebody else's build. It produces all that it did, and also PTX for each architecture that it already names:
/// another architecture would change __CUDA_ARCH__, and with it the code that is checked.
Words flags_for_build(const Words& flags);

/// For a program that only heddle will run. Machine code is left out where it can be, since it is most of the wait.
Words flags_for_heddle(const Words& flags);

/// The values of an option, which nvcc takes as `-name value` or `-name=value`, and for one letter also as `-nvalue`.
Words values_of(const Words& flags, std::string_view short_name, std::string_view long_name);

}  // namespace heddle

#pragma once

#include "isa/decoding.h"

namespace heddle::texture {

/// tex and tld4.
void add_lookups(InstructionSet& set);
/// suld, sust and sured.
void add_surfaces(InstructionSet& set);
/// txq and suq.
void add_queries(InstructionSet& set);

}  // namespace heddle::texture

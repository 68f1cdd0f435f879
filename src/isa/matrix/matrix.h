#pragma once

#include "isa/decoding.h"

namespace heddle::matrix {

void add_mma(InstructionSet& set);
/// ldmatrix, stmatrix and movmatrix.
void add_moves(InstructionSet& set);
void add_wmma(InstructionSet& set);
void add_wgmma(InstructionSet& set);

}  // namespace heddle::matrix

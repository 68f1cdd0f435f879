// Moving a warp's values between its registers and its frame.
#pragma once

#include "engine/warp.h"
#include "jit/program.h"

namespace heddle::jit {

/// Fills the frame for a checkpoint, from the lanes that are to run and the groups that wait. Returns false if they
/// are not as the code there assumes. The warp is not changed.
bool absorb(const Program& program, uint32_t checkpoint, const Warp& warp, LaneMask lanes,
            std::span<const Group> waiting, Frame& frame);

/// Sets the live registers of every group at the frame's checkpoint, and files the groups that wait.
/// Returns the running group.
Group materialize(const Program& program, const Frame& frame, Warp& warp);

}  // namespace heddle::jit

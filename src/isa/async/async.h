// Asynchronous copies, mbarriers, clusters and the fences that go with them.
#pragma once

#include "isa/decoding.h"

namespace heddle {

void add_async(InstructionSet& set);

// These share an opcode with an ordinary instruction, whose definition has taken the modifier that tells them apart.
void cluster_barrier(Decoding& decoding);
void proxy_fence(Decoding& decoding);
void mbarrier_init_fence(Decoding& decoding);
/// `st.async` and `red.async`.
void async_store(Decoding& decoding);
/// Comes first in a `wgmma.mma_async`.
void emit_wgmma_issue(Decoding& decoding);
/// `wgmma.fence`, `wgmma.commit_group` and `wgmma.wait_group`. Returns false for any other `wgmma`.
bool wgmma_synchronization(Decoding& decoding);

}  // namespace heddle

// Tells the screen of an affine site's accesses in as few pieces as it can, and keeps their definedness.
#pragma once

#include "jit/sites.h"

namespace heddle::jit {

/// The lanes of a site's accesses, before their displacements.
struct AffineLanes {
  uint64_t base;
  Strides strides;
  LaneMask active;

  uint64_t address(unsigned lane) const { return base + lane_offset(strides, lane); }
};

/// `lanes` gives offsets into the region. Either pointer may be null. Returns false if a load meets undefined bytes.
bool announce(const Site& site, const Warp& warp, const AffineLanes& lanes, const screen::Probe* probe,
              Definedness* definedness);

}  // namespace heddle::jit

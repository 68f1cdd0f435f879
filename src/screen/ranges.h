#pragma once

#include <algorithm>

#include "screen/footprint.h"

namespace heddle {

/// For ranges that are sorted by their first bytes.
inline void join_touching(std::vector<ByteRange>& ranges) {
  size_t kept = 0;
  for (const ByteRange& range : ranges) {
    if (kept != 0 && range.first <= ranges[kept - 1].end) {
      ranges[kept - 1].end = std::max(ranges[kept - 1].end, range.end);
    } else {
      ranges[kept++] = range;
    }
  }
  ranges.resize(kept);
}

/// For ranges in any order.
inline void normalize(std::vector<ByteRange>& ranges) {
  if (!std::ranges::is_sorted(ranges, {}, &ByteRange::first)) std::ranges::sort(ranges, {}, &ByteRange::first);
  join_touching(ranges);
}

}  // namespace heddle

// Immediate post-dominators, by the iteration of Cooper, Harvey and Kennedy on the reversed graph.
#include "decode/passes.h"

namespace heddle {

std::vector<std::vector<uint32_t>> predecessors_of(const Kernel& kernel) {
  std::vector<std::vector<uint32_t>> predecessors(kernel.blocks.size());
  for (uint32_t block = 0; block < kernel.blocks.size(); ++block) {
    for (const uint32_t successor : kernel.blocks[block].successors) predecessors[successor].push_back(block);
  }
  return predecessors;
}

void find_rejoin_points(Kernel& kernel) {
  const auto end = static_cast<uint32_t>(kernel.blocks.size());
  const auto leaves = [&](uint32_t block) {
    const Op last = kernel.code[kernel.blocks[block].end - 1].op;
    return last == Op::exit || last == Op::ret;
  };
  std::vector<std::vector<uint32_t>> predecessors = predecessors_of(kernel);
  predecessors.emplace_back();
  for (uint32_t block = 0; block < end; ++block) {
    if (leaves(block)) predecessors[end].push_back(block);
  }

  std::vector<uint32_t> post_order, number(end + 1, kNone), path{end};
  std::vector<bool> seen(end + 1);
  while (!path.empty()) {
    std::vector<uint32_t>& pending = predecessors[path.back()];
    if (pending.empty()) {
      number[path.back()] = post_order.size();
      post_order.push_back(path.back());
      path.pop_back();
      continue;
    }
    const uint32_t next = pending.back();
    pending.pop_back();
    if (!seen[next]) path.push_back(next);
    seen[next] = true;
  }

  std::vector<uint32_t> parent(end + 1, kNone);
  parent[end] = end;
  const auto meet = [&](uint32_t a, uint32_t b) {
    while (a != b) {
      uint32_t& lower = number[a] < number[b] ? a : b;
      lower = parent[lower];
    }
    return a;
  };
  for (bool changed = true; changed;) {
    changed = false;
    for (auto block = post_order.rbegin() + 1; block != post_order.rend(); ++block) {
      uint32_t found = leaves(*block) ? end : kNone;
      for (const uint32_t successor : kernel.blocks[*block].successors) {
        if (parent[successor] != kNone) found = found == kNone ? successor : meet(found, successor);
      }
      changed |= found != parent[*block];
      parent[*block] = found;
    }
  }
  for (uint32_t block = 0; block < end; ++block)
    kernel.blocks[block].rejoin = parent[block] == end ? kNone : parent[block];
}

}  // namespace heddle

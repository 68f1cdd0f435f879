#include "engine/warp.h"

#include <algorithm>

namespace heddle {

uint64_t Warp::value(const Operand& operand, unsigned lane) const {
  if (operand.width == Width::pred) return has_lane(predicate(operand), lane) ? 1 : 0;
  return operand.width == Width::b32 ? read<uint32_t>(operand)[lane] : read<uint64_t>(operand)[lane];
}

void Warp::set_value(const Operand& operand, unsigned lane, uint64_t value) const {
  switch (operand.width) {
    case Width::pred: write_predicate(operand, value != 0 ? kAllLanes : 0, lane_bit(lane)); break;
    case Width::b32: reg<uint32_t>(operand)[lane] = static_cast<uint32_t>(value); break;
    case Width::b64: reg<uint64_t>(operand)[lane] = value; break;
  }
}

void Warp::broadcast(const Operand& operand, uint64_t value, LaneMask lanes) const {
  const auto fill = [&](auto word) {
    PerLane<decltype(word)> words;
    words.fill(word);
    write(operand, words, lanes);
  };
  switch (operand.width) {
    case Width::pred: write_predicate(operand, value != 0 ? kAllLanes : 0, lanes); break;
    case Width::b32: fill(static_cast<uint32_t>(value)); break;
    case Width::b64: fill(value); break;
  }
}

void Warp::add_group(Group group) {
  if (group.lanes == 0) return;
  auto place = groups.begin();
  for (; place != groups.end() && place->pc <= group.pc; ++place) {
    if (place->pc == group.pc && place->wait == group.wait) {
      place->lanes |= group.lanes;
      return;
    }
  }
  groups.insert(place, group);
}

void Warp::send(LaneMask lanes, uint32_t target, Wait wait) {
  active &= ~lanes;
  add_group({target, lanes, wait});
}

void Warp::move_parked(LaneMask lanes, uint32_t step, Wait wait) {
  if (groups.size() == 1 && groups[0].lanes == lanes) {
    groups[0] = {groups[0].pc + step, lanes, wait};
    return;
  }
  const auto before = groups;
  groups.clear();
  for (const Group& group : before) {
    add_group({group.pc, group.lanes & ~lanes, group.wait});
    add_group({group.pc + step, group.lanes & lanes, wait});
  }
}

LaneMask Warp::lanes_in(Wait wait) const {
  LaneMask lanes = 0;
  for (const Group& group : groups) lanes |= group.wait == wait ? group.lanes : 0;
  return lanes;
}

}  // namespace heddle

#include "isa/control/externals.h"

#include <map>

#include "engine/fault.h"
#include "isa/control/device_printf.h"

namespace heddle {
namespace {

Flow run_assert_fail(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const unsigned lane = first_lane(lanes);
  Finding finding =
      make_finding(*warp.block->launch, Kind::assertion, "assert", {site_of(warp, instruction.pc, lanes, Role::fault)});
  finding.facts["condition"] = read_string(warp, instruction, lane, warp.value(instruction.input(0), lane));
  throw Fault{Failure::assertion, std::move(finding)};
}

}  // namespace

const External* find_external(std::string_view name) {
  static const auto& externals = *new std::map<std::string_view, External>{
      {"vprintf", {run_printf, 2}},
      {"__assertfail", {run_assert_fail, 5}},
  };
  const auto found = externals.find(name);
  return found == externals.end() ? nullptr : &found->second;
}

}  // namespace heddle

// Ending and pausing threads. Branches and calls need labels, so they are part of the decoder.
#include "engine/barriers.h"
#include "engine/fault.h"
#include "isa/families.h"

namespace heddle {
namespace {

Flow run_trap(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  throw Fault{Failure::trap, make_finding(*warp.block->launch, Kind::assertion, "trap",
                                          {site_of(warp, instruction.pc, lanes, Role::fault)})};
}

Flow run_nanosleep(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  warp.clock += warp.value(instruction.input(0), first_lane(lanes));
  return Flow::next;
}

void exit(Decoding& decoding) { decoding.emit(Op::exit, run_exit, {}, {}); }

void trap(Decoding& decoding) { decoding.emit(Op::exit, run_trap, {}, {}); }

void nanosleep(Decoding& decoding) {
  const Operand duration = decoding.input(0, decoding.take_type());
  decoding.emit(Op::sleep, run_nanosleep, {}, {&duration, 1});
}

/// Profiler events change no result.
void pmevent(Decoding& decoding) { decoding.take("mask"); }

}  // namespace

void add_control(InstructionSet& set) {
  set.insert({{"exit", exit}, {"trap", trap}, {"brkpt", trap}, {"nanosleep", nanosleep}, {"pmevent", pmevent}});
}

}  // namespace heddle

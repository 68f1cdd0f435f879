// How long the interpreter takes over one arithmetic instruction, for a full warp.
#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <algorithm>

#include "decode/decode.h"
#include "engine/warp.h"

namespace heddle {
namespace {

// Registers: %p predicates, %h 16 bits, %r 32 bits and %d 64 bits. The result is number 0.
constexpr std::array kStatements = {
    "mov.b32 %r0, {%h1, %h2}",
    "selp.b32 %r0, %r1, %r2, %p1",
    "and.pred %p0, %p1, %p2",
    "add.s32 %r0, %r1, %r2",
    "add.s64 %d0, %d1, %d2",
    "mad.lo.s32 %r0, %r1, %r2, %r3",
    "mul.wide.s32 %d0, %r1, %r2",
    "mul.hi.u32 %r0, %r1, %r2",
    "mul.hi.u64 %d0, %d1, %d2",
    "div.u32 %r0, %r1, %r2",
    "rem.s32 %r0, %r1, %r2",
    "div.s64 %d0, %d1, %d2",
    "dp4a.s32.s32 %r0, %r1, %r2, %r3",
    "madc.hi.cc.u32 %r0, %r1, %r2, %r3",
    "shl.b32 %r0, %r1, 3",
    "shr.s64 %d0, %d1, %r2",
    "shf.l.wrap.b32 %r0, %r1, %r2, %r3",
    "lop3.b32 %r0, %r1, %r2, %r3, 150",
    "popc.b32 %r0, %r1",
    "clz.b64 %r0, %d1",
    "brev.b32 %r0, %r1",
    "bfe.u32 %r0, %r1, 3, 5",
    "bfi.b64 %d0, %d1, %d2, 3, 5",
    "fns.b32 %r0, %r1, 3, 2",
    "prmt.b32 %r0, %r1, %r2, %r3",
    "setp.lt.s32 %p0, %r1, %r2",
    "setp.gt.f64 %p0, %d1, %d2",
    "set.eq.f16x2.f16x2 %r0, %r1, %r2",
    "fma.rn.f32 %r0, %r1, %r2, %r3",
    "fma.rn.ftz.f32 %r0, %r1, %r2, %r3",
    "fma.rm.f32 %r0, %r1, %r2, %r3",
    "div.rn.f32 %r0, %r1, %r2",
    "max.f32 %r0, %r1, %r2",
    "max.ftz.f32 %r0, %r1, %r2",
    "fma.rn.f64 %d0, %d1, %d2, %d3",
    "sqrt.rn.f64 %d0, %d1",
    "add.rz.f64 %d0, %d1, %d2",
    "mul.rp.f64 %d0, %d1, %d2",
    "fma.rm.f64 %d0, %d1, %d2, %d3",
    "div.rz.f64 %d0, %d1, %d2",
    "sqrt.rp.f64 %d0, %d1",
    "ex2.approx.ftz.f32 %r0, %r1",
    "lg2.approx.f32 %r0, %r1",
    "sin.approx.f32 %r0, %r1",
    "tanh.approx.f32 %r0, %r1",
    "rsqrt.approx.f32 %r0, %r1",
    "add.f16 %h0, %h1, %h2",
    "mul.f16x2 %r0, %r1, %r2",
    "fma.rn.f16x2 %r0, %r1, %r2, %r3",
    "fma.rn.bf16x2 %r0, %r1, %r2, %r3",
    "max.f16x2 %r0, %r1, %r2",
    "tanh.approx.bf16x2 %r0, %r1",
    "cvt.s64.s32 %d0, %r1",
    "cvt.rn.f32.s32 %r0, %r1",
    "cvt.rn.f64.u64 %d0, %d1",
    "cvt.rni.s32.f32 %r0, %r1",
    "cvt.rzi.u64.f64 %d0, %d1",
    "cvt.f32.f16 %r0, %h1",
    "cvt.rn.f16.f32 %h0, %r1",
    "cvt.rn.bf16x2.f32 %r0, %r1, %r2",
    "cvt.rz.f16.f64 %h0, %d1",
    "cvt.rn.satfinite.e4m3x2.f32 %h0, %r1, %r2",
    "cvt.rn.f16x2.e5m2x2 %r0, %h1",
    "vadd.s32.s32.s32.sat.min %r0, %r1.b1, %r2.h0, %r3",
    "vmad.s32.s32.s32.sat.shr7 %r0, %r1, %r2, %r3",
    "vabsdiff4.u32.u32.u32.add %r0, %r1, %r2, %r3",
};

// The loads and stores never run. They only keep the decoder from folding the statement away.
constexpr auto kModule = R"(.version 9.0
.target sm_90
.address_size 64
.entry run() {{
.reg .pred %p<3>; .reg .b16 %h<4>; .reg .b32 %r<5>; .reg .b64 %d<4>;
ld.shared.v4.b16 {{%h0, %h1, %h2, %h3}}, [0]; ld.shared.v4.b32 {{%r0, %r1, %r2, %r3}}, [0];
ld.shared.v2.b64 {{%d0, %d1}}, [0]; ld.shared.v2.b64 {{%d2, %d3}}, [0];
setp.eq.b32 %p0, %r0, 0; setp.eq.b32 %p1, %r1, 0; setp.eq.b32 %p2, %r2, 0;
{};
addc.u32 %r4, %r0, 0; st.shared.b32 [0], %r4; @%p0 st.shared.b16 [0], %h0; st.shared.b64 [0], %d0;
}})";
constexpr uint32_t kStatementLine = 9;
constexpr uint32_t kOrdinaryValue = 0x3fc3'3fc5;  // a normal number in every format

void time_statement(benchmark::State& state, const char* statement) {
  const auto program = std::make_shared<ptx::Program>(
      std::vector<std::shared_ptr<const ptx::Module>>{ptx::parse_module(fmt::format(kModule, statement), statement)});
  const auto kernel = decode_kernel(program, *program->find("run"), {}, BranchOrder::then_first);
  std::vector<Instruction> steps;
  std::ranges::copy_if(kernel->code, std::back_inserter(steps), [&](const Instruction& step) {
    return step.op == Op::lanewise && kernel->sources[step.source].instruction->line == kStatementLine;
  });
  if (steps.empty()) return state.SkipWithError("the statement was not decoded");

  Slot filled{};
  filled.words.fill(kOrdinaryValue);
  std::vector<Slot> registers(kernel->register_slots, filled);
  Warp warp;
  warp.registers = reinterpret_cast<std::byte*>(registers.data());
  warp.constants = reinterpret_cast<const std::byte*>(kernel->constants.data());
  for ([[maybe_unused]] auto iteration : state) {
    // A result may have been given an input's register, and must not drift into the subnormals.
    for (const Operand& input : steps.front().inputs()) {
      if (input.is_register() && input.offset == steps.back().result().offset) *warp.reg<Slot>(input) = filled;
    }
    for (const Instruction& step : steps) step.run(warp, step, kAllLanes);
  }
  state.counters["steps"] = static_cast<double>(steps.size());
}

}  // namespace
}  // namespace heddle

int main(int argc, char** argv) {
  for (const char* statement : heddle::kStatements) {
    benchmark::RegisterBenchmark(statement, heddle::time_statement, statement);
  }
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}

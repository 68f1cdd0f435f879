#include "explore/transfer_kernel.h"

#include <cstring>

#include "decode/decode.h"

namespace heddle::explore {
namespace {

// One thread for each row. It moves a word wherever both sides are aligned, and a byte elsewhere.
constexpr const char* kText = R"(
.version 8.0
.target sm_70
.address_size 64
.visible .entry transfer(.param .align 8 .b8 p[64]) {
  .reg .b64 to, from, row, slice, y, z, end, low;
  .reg .b32 value, pattern, index, shift;
  .reg .pred copies, done, narrow;
  mov.u32 index, %ctaid.x; cvt.u64.u32 y, index;
  mov.u32 index, %ctaid.y; cvt.u64.u32 z, index;
  ld.param.u64 to, [p]; ld.param.u64 row, [p + 8]; ld.param.u64 slice, [p + 16];
  mad.lo.u64 to, y, row, to; mad.lo.u64 to, z, slice, to;
  ld.param.u64 from, [p + 24]; ld.param.u64 row, [p + 32]; ld.param.u64 slice, [p + 40];
  setp.ne.u64 copies, from, 0;
  mad.lo.u64 from, y, row, from; mad.lo.u64 from, z, slice, from;
  ld.param.u64 end, [p + 48]; add.u64 end, end, to;
  ld.param.u32 pattern, [p + 56];
next:
  setp.ge.u64 done, to, end;
  @done ret;
  selp.b64 low, from, 0, copies; or.b64 low, low, to; and.b64 low, low, 3;
  setp.ne.u64 narrow, low, 0;
  sub.u64 low, end, to; setp.lt.or.u64 narrow, low, 4, narrow;
  @narrow bra byte;
  mov.b32 value, pattern;
  @copies ld.global.u32 value, [from];
  st.global.u32 [to], value;
  add.u64 to, to, 4; add.u64 from, from, 4;
  bra next;
byte:
  cvt.u32.u64 shift, to; and.b32 shift, shift, 3; shl.b32 shift, shift, 3; shr.u32 value, pattern, shift;
  @copies ld.global.u8 value, [from];
  st.global.u8 [to], value;
  add.u64 to, to, 1; add.u64 from, from, 1;
  bra next;
}
)";

std::shared_ptr<const Kernel> transfer_kernel(const char* name) {
  const auto program = std::make_shared<const ptx::Program>(
      std::vector<std::shared_ptr<const ptx::Module>>{ptx::parse_module(kText, "heddle's transfers")});
  const auto no_variables = [](const ptx::Variable& /*variable*/) -> uint64_t { return 0; };
  auto kernel = std::const_pointer_cast<Kernel>(
      decode_kernel(program, *program->find("transfer"), no_variables, BranchOrder::then_first));
  kernel->name = name;
  return kernel;
}

void borrow_if_pageable(Task& task, const Movement& transfer, const Movement::Side& side) {
  if (side.address == 0 || task.launch.memory->find(side.address) != nullptr) return;
  auto allocation = std::make_shared<Allocation>();
  allocation->address = side.address;
  allocation->bytes = reinterpret_cast<std::byte*>(side.address);  // NOLINT(performance-no-int-to-ptr)
  allocation->size = ((transfer.depth - 1) * side.slice) + ((transfer.height - 1) * side.row) + transfer.width;
  allocation->id = ~uint64_t{0};
  allocation->name = "host memory";
  task.borrowed.push_back(std::move(allocation));
}

}  // namespace

Task transfer_task(const Movement& transfer, AddressSpace& memory, uint32_t device) {
  static const auto& copy = *new auto(transfer_kernel("cudaMemcpy"));
  static const auto& fill = *new auto(transfer_kernel("cudaMemset"));
  const std::array<uint64_t, 8> parameters{transfer.to.address,   transfer.to.row,   transfer.to.slice,
                                           transfer.from.address, transfer.from.row, transfer.from.slice,
                                           transfer.width,        transfer.pattern};
  const auto bytes = std::as_bytes(std::span(parameters));
  Task task{.launch = {.kernel = transfer.from.address != 0 ? copy : fill,
                       .grid = {static_cast<uint32_t>(transfer.height), static_cast<uint32_t>(transfer.depth)},
                       .parameters = {bytes.begin(), bytes.end()},
                       .device = device,
                       .memory = &memory},
            .is_transfer = true};
  borrow_if_pageable(task, transfer, transfer.to);
  borrow_if_pageable(task, transfer, transfer.from);
  return task;
}

}  // namespace heddle::explore

"""A product in tensor memory, written in Gluon. Run it with `--gpu b200`."""

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell
from triton.experimental.gluon.language.nvidia.blackwell import mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

TILE, DEPTH, WARPS = gl.constexpr(128), gl.constexpr(64), gl.constexpr(4)


@gluon.jit
def new_mbarrier():
    made = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(made, count=1)
    return made


@gluon.jit
def multiply(a, b, c, steps, waits_for_last: gl.constexpr):
    row, column = gl.program_id(0) * TILE, gl.program_id(1) * TILE
    a_tile = gl.allocate_shared_memory(a.dtype, a.block_type.shape, a.layout)
    b_tile = gl.allocate_shared_memory(b.dtype, b.block_type.shape, b.layout)
    c_tile = gl.allocate_shared_memory(c.dtype, c.block_type.shape, c.layout)
    loaded, multiplied = new_mbarrier(), new_mbarrier()
    layout: gl.constexpr = blackwell.TensorMemoryLayout([TILE, TILE], col_stride=1)
    sums = blackwell.allocate_tensor_memory(gl.float32, [TILE, TILE], layout)
    for step in range(steps):
        mbarrier.expect(loaded, a.block_type.nbytes + b.block_type.nbytes)
        tma.async_copy_global_to_shared(a, [row, step * DEPTH], loaded, a_tile)
        tma.async_copy_global_to_shared(b, [step * DEPTH, column], loaded, b_tile)
        mbarrier.wait(loaded, step & 1)
        blackwell.tcgen05_mma(a_tile, b_tile, sums, use_acc=step > 0)  # <-
        blackwell.tcgen05_commit(multiplied)
        if waits_for_last or step < steps - 1:
            mbarrier.wait(multiplied, step & 1)
    c_tile.store(sums.load(blackwell.get_tmem_reg_layout(gl.float32, (TILE, TILE), layout, WARPS)))
    blackwell.fence_async_shared()
    tma.async_copy_shared_to_global(c, [row, column], c_tile)
    tma.store_wait(0)


def check_product(waits_for_last):
    a, b = (torch.randint(-4, 5, shape, device="cuda").half() for shape in ((256, 192), (192, 128)))
    c = torch.empty(256, 128, device="cuda")
    tiles = [(a, [128, 64], gl.float16), (b, [64, 128], gl.float16), (c, [128, 128], gl.float32)]
    descriptors = [
        TensorDescriptor.from_tensor(tensor, block, gl.NVMMASharedLayout.get_default_for(block, kind))
        for tensor, block, kind in tiles
    ]
    multiply[(2, 1)](*descriptors, 3, waits_for_last, num_warps=WARPS.value)
    assert torch.equal(c, a.float() @ b.float())


def test_product():
    check_product(waits_for_last=True)


def test_faulty_product_not_awaited():
    check_product(waits_for_last=False)

"""Run under heddle by tests/e2e/test_python.py. The tests named `faulty` are meant to fail there."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import triton
import triton.language as tl
from heddle.tensors import shared
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def double(source, result, count, masked: tl.constexpr):
    at = tl.program_id(0) * 128 + tl.arange(0, 128)
    values = tl.load(source + at, mask=at < count if masked else None)  # <-
    tl.store(result + at, 2 * values, mask=at < count)


@triton.jit
def total(source, result):
    tl.store(result, tl.load(result) + tl.sum(tl.load(source + tl.program_id(0) * 128 + tl.arange(0, 128))))


@triton.jit
def softmax(source, result, width, block: tl.constexpr):
    at, inside = tl.program_id(0) * width + tl.arange(0, block), tl.arange(0, block) < width
    row = tl.load(source + at, mask=inside, other=-float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(result + at, weights / tl.sum(weights), mask=inside)


@triton.autotune([triton.Config({"step": 32}, num_stages=3), triton.Config({"step": 64}, num_stages=2)], key=[])
@triton.jit
def product(a, b, c, size, step: tl.constexpr):
    rows, columns = tl.program_id(0) * 64 + tl.arange(0, 64), tl.program_id(1) * 64 + tl.arange(0, 64)
    tile = tl.zeros((64, 64), tl.float32)
    for first in range(0, size, step):
        inner = first + tl.arange(0, step)
        tile = tl.dot(tl.load(a + rows[:, None] * size + inner), tl.load(b + inner[:, None] * size + columns), tile)
    tl.store(c + rows[:, None] * size + columns, tile)


@triton.jit
def transpose(source, result):
    row, column = tl.program_id(0) * 32, tl.program_id(1) * 32
    result.store([column, row], source.load([row, column]).T)


@triton.jit
def follow(table, result):
    tl.store(result, tl.load(tl.load(table).to(tl.pointer_type(tl.float32))))


def test_in_place_on_a_cuda_tensor():
    values = torch.arange(200.0, device="cuda")
    assert torch.cuda.is_available() and values.is_cuda
    double[(2,)](values, values, 200, True)
    assert values.to("cuda").tolist() == list(range(0, 400, 2))


def test_faulty_mask():
    double[(2,)](torch.ones(200), torch.empty(200), 200, False)  # <-


def test_faulty_sum():
    total[(4,)](torch.ones(512), torch.zeros(1))


def test_softmax():
    rows, result = torch.randn(5, 300), torch.empty(5, 300)
    softmax[(5,)](rows, result, 300, 512)
    torch.testing.assert_close(result, rows.softmax(1))


def test_product():
    a, b = torch.randn(2, 128, 128).half()
    c = torch.empty(128, 128)
    product[(2, 2)](a, b, c, 128)
    torch.testing.assert_close(c, a.float() @ b.float(), atol=1e-3, rtol=1e-3)


def test_descriptors():
    source, result = torch.randn(64, 64), torch.empty(64, 64)
    transpose[(2, 2)](*(TensorDescriptor.from_tensor(tensor, [32, 32]) for tensor in (source, result)))
    assert torch.equal(result, source.T)


def test_stored_pointer():
    value, result = torch.tensor([0.25]), torch.empty(1)
    with shared(value=value):
        follow[(1,)](torch.tensor([value.data_ptr()]), result)
    assert result.item() == pytest.approx(0.25)


def test_faulty_stored_pointer():
    follow[(1,)](torch.tensor([1 << 50]), torch.empty(1))


def test_launch_after_a_fault():
    test_softmax()


@triton.jit
def add_under_lock(source, result, lock, barrier: tl.constexpr):
    at = tl.arange(0, 512)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(result + at, tl.load(result + at) + tl.load(source + at))
    if barrier:
        tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


def test_lock():
    result = torch.zeros(512)
    add_under_lock[(3,)](torch.ones(512), result, torch.zeros(1, dtype=torch.int32), True)
    assert result.tolist() == [3] * 512


def test_faulty_lock():
    add_under_lock[(3,)](torch.ones(512), torch.zeros(512), torch.zeros(1, dtype=torch.int32), False)


def test_warning_for_a_sum_into_unwritten_memory():
    add_under_lock[(1,)](torch.ones(512), torch.empty(512), torch.zeros(1, dtype=torch.int32), True)


def test_warning_for_a_store_past_a_view():
    double[(2,)](torch.ones(256), torch.zeros(300)[:200], 256, True)


def test_views_within_their_bounds():
    values = torch.ones(3, 100)
    double[(1,)](values[0], values[2], 100, True)
    assert values.sum(1).tolist() == [100, 100, 200]


@triton.jit
def persistent_product(a, b, c, size, specialize: tl.constexpr):
    left = tl.make_tensor_descriptor(a, [size, size], [size, 1], [128, 64])
    right = tl.make_tensor_descriptor(b, [size, size], [size, 1], [128, 64])
    result = tl.make_tensor_descriptor(c, [size, size], [size, 1], [128, 128])
    for index in tl.range(tl.program_id(0), 4, tl.num_programs(0), warp_specialize=specialize):
        row, column = index // 2 * 128, index % 2 * 128
        tile = tl.zeros((128, 128), tl.float32)
        for first in range(0, size, 64):
            tile = tl.dot(left.load([row, first]), right.load([column, first]).T, tile)
        result.store([row, column], tile.to(tl.float16))


@pytest.mark.parametrize(("dtype", "specialize"), [(torch.float8_e4m3fn, False), (torch.float16, True)])
def test_descriptors_made_in_the_kernel(dtype, specialize):
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
    a, b = torch.randint(-2, 3, (2, 208, 208)).to(dtype)
    c = torch.empty(208, 208, dtype=torch.float16)
    persistent_product[(2,)](a, b, c, 208, specialize, num_stages=3)
    assert torch.equal(c.float(), a.float() @ b.float().T)


def doubled(values):
    assert values.is_cuda and values.device.type == "cuda"
    result = torch.empty(len(values), device=values.device)
    with torch.cuda.device(values.device.index):
        double[(1,)](values.contiguous(), result, len(values), True)
    return result


def test_moves_make_copies():
    host = torch.ones(8)
    on_gpu = host.cuda()
    back = on_gpu.cpu()
    double[(1,)](on_gpu, on_gpu, 8, True)
    assert (host[0], back[0], on_gpu[0]) == (1, 1, 2)
    assert on_gpu.to("cuda") is on_gpu


def test_launch_in_a_backward_pass():
    class Double(torch.autograd.Function):
        forward = backward = staticmethod(lambda _, values: doubled(values))

    values = torch.ones(8, device="cuda", requires_grad=True)
    Double.apply(values).sum().backward()
    assert values.grad.tolist() == [2] * 8


def test_launch_in_a_custom_operator():
    operator = torch.library.custom_op(
        "a::b", doubled, mutates_args=(), device_types="cuda", schema="(Tensor x) -> Tensor"
    )
    operator.register_kernel("cpu", torch.zeros_like)
    assert operator(torch.ones(8, device="cuda")).tolist() == [2] * 8


def test_launch_in_another_thread_and_stream():
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    with ThreadPoolExecutor() as pool, torch.cuda.stream(torch.cuda.Stream()):
        start.record()
        assert pool.submit(lambda: doubled(torch.ones(8)).tolist()).result() == [2] * 8
        end.record()
    assert start.elapsed_time(end) > 0


def test_modules_generators_and_autocast():
    layer = torch.nn.Linear(4, 4).cuda()
    with torch.autocast("cuda"):
        assert layer(torch.rand(4, device="cuda", generator=torch.Generator("cuda"))).dtype == torch.float16


def on_a_side_stream(first_waits, then_waits):
    side, values = torch.cuda.Stream(), torch.ones(128, device="cuda")
    if first_waits:
        side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        double[(1,)](values, values, 128, True)
    if then_waits:
        torch.cuda.current_stream().wait_event(side.record_event())
    return values.sum().item()


def test_streams_that_wait():
    assert on_a_side_stream(True, True) == 256


def test_faulty_fork_of_a_stream():
    on_a_side_stream(False, True)


def test_faulty_join_of_a_stream():
    on_a_side_stream(True, False)


def fill_columns(*columns):
    table = torch.zeros(4, 8, device="cuda")
    torch.cuda.synchronize()
    for column in columns:
        with torch.cuda.Stream():
            table[:, column] = 1


def test_streams_that_share_no_element():
    fill_columns(slice(0, 4), slice(4, 8))


def test_faulty_overlap_between_operators():
    fill_columns(slice(0, 5), slice(4, 8))


@pytest.mark.parametrize(
    "wait", [lambda it: it[0].item(), lambda it: it.cpu(), repr, lambda it: it[it > 0], lambda _: torch.ones(1).cuda()]
)
def test_waits_that_operators_imply(wait):
    values = torch.ones(128, device="cuda")
    wait(values)
    with torch.cuda.Stream():
        double[(1,)](values, values, 128, True)


def test_a_prefetcher_and_a_backward_pass():
    side, layer = torch.cuda.Stream(), torch.nn.Linear(4, 4).cuda()
    optimizer = torch.optim.Adam(layer.parameters())
    for batch in torch.utils.data.DataLoader(torch.rand(8, 4), batch_size=4, num_workers=1):
        with torch.cuda.stream(side):
            inputs = batch.to("cuda", non_blocking=True)
        torch.cuda.current_stream().wait_stream(side)
        layer(inputs).sum().backward()
        optimizer.step()
    assert layer.bias.grad.tolist() == [8] * 4


def test_compiled_functions_run_on_the_cpu():
    increment = torch.compile(lambda values: values + 1, backend="eager", fullgraph=True)
    assert doubled(increment(torch.ones(8, device="cuda"))).tolist() == [4] * 8

"""Run under heddle by tests/e2e/test_python.py. The tests named `faulty` are meant to fail there."""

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

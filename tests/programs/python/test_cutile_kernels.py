"""cuTile's kernels. A product would load its tiles through tensor maps on the device's own architecture."""

import cuda.tile as ct
import torch


@ct.kernel
def multiply(a, b, c):
    row = ct.bid(0)
    left, right = ct.load(a, index=(row, 0), shape=(64, 64)), ct.load(b, index=(0, 0), shape=(64, 64))
    ct.store(c, index=(row, 0), tile=ct.mma(left, right, ct.zeros((64, 64), ct.float32)))


@ct.kernel
def add_up(values, total):
    part = ct.sum(ct.load(values, index=(ct.bid(0),), shape=(64,)), axis=0, keepdims=True)
    ct.store(total, index=(0,), tile=ct.load(total, index=(0,), shape=(1,)) + part)  # <- race


def test_product():
    a, b = (torch.randint(-4, 5, (rows, 64), device="cuda").half() for rows in (128, 64))
    c = torch.empty(128, 64, device="cuda")
    ct.launch(torch.cuda.current_stream(), (2,), multiply, (a, b, c))
    assert torch.equal(c, a.float() @ b.float())


def test_faulty_sum():
    values, total = torch.ones(256, device="cuda"), torch.zeros(1, device="cuda")
    ct.launch(torch.cuda.current_stream(), (4,), add_up, (values, total))

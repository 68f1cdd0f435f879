"""PyTorch's own operators on CUDA tensors. Run under heddle by tests/e2e/test_python.py.

The tests named `faulty` are meant to fail there, with the cause that their name ends in."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.testing import assert_close


def on_both(function, *inputs, **tolerances):
    """The values and the gradients on the device are those on the CPU."""
    outcomes = []
    for place in ("cuda", "cpu"):
        leaves = [it.to(place, copy=True).requires_grad_(it.is_floating_point()) for it in inputs]
        result = (copy.deepcopy(function).to(place) if isinstance(function, nn.Module) else function)(*leaves)
        result = result[0] if isinstance(result, tuple) else result
        assert result.device.type == place
        if result.requires_grad:
            result.float().square().sum().backward()
        outcomes.append([it.cpu() for it in (result, *(leaf.grad for leaf in leaves)) if it is not None])
    assert_close(*outcomes, **tolerances)


def test_the_device_is_an_h100():
    assert torch.cuda.get_device_capability() == (9, 0)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x.T[1::2] + 1).softmax(0) @ x,
        lambda x: x.sort(1).values.cumsum(0) % 3,
        lambda x: torch.cat([x, x.flip(0)]).masked_fill(torch.eye(12, 6, device=x.device) > 0, 2),
        lambda x: x[x > 0] * x[torch.tensor([1, 2])].sum(),
        lambda x: torch.add(x.detach(), 1, out=x.new_empty(0)),
        lambda x: torch.mul(x.detach(), 3, out=x.new_zeros(6, 12)[:, ::2]),
        lambda x: torch.fft.fft(x).conj().imag,
        lambda x: torch.linalg.solve(x @ x.T + torch.eye(6, device=x.device), x),
        lambda x: (x * 9).long().bitwise_and(3).to(torch.uint8).float() + x[:0].sum(),
        lambda x: torch.linalg.lstsq(x.detach()[:, :3], x.detach()[:, 3:]).solution,
        lambda x: F.ctc_loss(x[:, None].log_softmax(2), torch.tensor([[1, 2]], device=x.device), [6], [2]),
        lambda x: F.rms_norm(x, (6,), x[0]),
    ],
)
def test_operators(function):
    on_both(function, torch.randn(6, 6), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("module", "shape"),
    [
        (nn.Sequential(nn.Conv2d(4, 4, 3, groups=4), nn.BatchNorm2d(4), nn.MaxPool2d(2)), (2, 4, 8, 8)),
        (nn.Sequential(nn.ConvTranspose1d(4, 2, 3), nn.GroupNorm(2, 2), nn.LogSigmoid()), (2, 4, 8)),
        (nn.BatchNorm1d(4).eval(), (3, 4)),
        (nn.LSTM(4, 3), (5, 2, 4)),
        (nn.GRU(4, 3), (5, 2, 4)),
        (nn.TransformerEncoderLayer(16, 2, 16, dropout=0), (5, 2, 16)),
    ],
)
def test_modules(module, shape):
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        on_both(module, torch.randn(shape), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("backend", [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])
def test_attention(backend):
    def attend(*operands):
        with sdpa_kernel(backend if operands[0].is_cuda else SDPBackend.MATH):
            return F.scaled_dot_product_attention(*operands, is_causal=True)

    on_both(attend, *torch.randn(3, 2, 2, 24, 16).half(), atol=1e-2, rtol=1e-2)


def test_half_types_compute_in_float32():
    values = torch.randn(4, 4096, device="cuda").bfloat16()
    assert torch.equal(values.log_softmax(1), values.float().log_softmax(1).bfloat16())
    assert torch.equal(values.clone().add_(0.1), (values.float() + 0.1).bfloat16())
    assert F.rrelu(values).dtype == torch.bfloat16
    assert values.half().softmax(1, dtype=torch.float32).dtype == values.sum(dtype=torch.float32).dtype == torch.float32
    types = [it.dtype for it in torch.native_layer_norm(values, [4096], None, None, 1e-5)]
    assert types == [torch.bfloat16, torch.float32, torch.float32]
    assert torch.equal(torch.mm(values, values.T, out_dtype=torch.float32), values.float() @ values.float().T)


def test_the_gradient_of_a_bfloat16_loss_is_as_exact_as_an_h100s():
    scores, labels = torch.randn(16, 32000, device="cuda").bfloat16(), torch.arange(16, device="cuda")

    def gradient(values):
        values = values.clone().requires_grad_()
        F.cross_entropy(values, labels, reduction="sum").backward()
        return values.grad.double()

    exact = gradient(scores.double())
    assert ((gradient(scores) - exact) / exact).abs().max() <= 0.03521  # PyTorch gives 0.035202 on an H100


def test_what_a_gpu_refuses():
    values = torch.ones(4, 4, device="cuda")
    for mistake, message in [
        (lambda: values + torch.ones(4), "same device"),
        (lambda: values.new_empty(1 << 40), "out of memory"),
        (lambda: values @ values.half(), "dtype"),
        (lambda: values.view(-1)[1:].add_(values.view(-1)[:-1]), "single memory location"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            mistake()


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs --devices 2")
def test_copies_between_devices():
    values, table = torch.ones(4, device="cuda:1") * 2, torch.zeros(4, 2, device="cuda:0")
    assert table.T.copy_(values).sum().item() == 2 * values.to("cuda:0", torch.half).sum().item() == 16


def test_seeds_and_generators():
    def draw(generator=None):
        values = torch.randn(300, device="cuda", generator=generator)
        return values + torch.randperm(300, device="cuda", generator=generator)

    torch.manual_seed(7)
    first, state, second = draw(), torch.cuda.get_rng_state(), draw()
    torch.cuda.set_rng_state(state)
    assert torch.equal(draw(), second) and not torch.equal(first, second)
    assert torch.equal(draw(torch.Generator("cuda").manual_seed(7)), first)


def test_a_seed_gives_the_numbers_of_an_h100():
    torch.manual_seed(1234)
    draws = [
        torch.rand(5, device="cuda"),
        torch.randn(5, device="cuda"),
        torch.randint(-3, 1000, (5,), device="cuda"),
        torch.empty(5, device="cuda").bernoulli_(0.3),
        torch.randn(5, device="cuda", dtype=torch.bfloat16),
        torch.empty(5, device="cuda", dtype=torch.half).uniform_(-0.3, 0.7),
    ]
    assert [it[1].item() for it in draws] == pytest.approx([0.8167363, 1.6358213, 674, 1, -2.0625, 0.037322998])


def test_default_device_autocast_and_statistics():
    before = torch.cuda.memory_allocated()
    with torch.device("cuda"), torch.autocast("cuda"), torch.inference_mode():
        product = torch.ones(16, 8) @ torch.ones(8, 16)
    assert (product.dtype, product[0, 0].item()) == (torch.float16, 8)
    assert torch.cuda.memory_allocated() - before == 512


def half_written():
    values = torch.empty(4, 8, device="cuda")
    values[:2] = 1
    return values


def test_undefined_elements_that_no_result_uses():
    values, rows = half_written(), torch.arange(4, device="cuda")
    assert (values.exp() @ torch.ones(8, 3, device="cuda"))[:2].sum().item() > 0
    assert torch.where(rows[:, None] < 2, values, 0).sum().item() == 16
    assert torch.cat([values, values]).T.contiguous()[:, 5].sum().item() == 8
    assert values.half().softmax(1)[rows[:2]].sum().item() == 2
    values[rows[2:]] = 2
    assert values.sum().item() == 48


@pytest.mark.parametrize(
    "use",
    [
        lambda it: it.sum().item(),
        lambda it: (it * 0).cpu(),
        lambda it: (it.T.clone() == 5).any().item(),
        lambda it: it.nonzero(),
        lambda it: it.argmax(0).tolist(),
    ],
)
def test_faulty_undefined_value_reaches_host(use):
    use(half_written())


def in_side_stream(work, waits=True):
    side = torch.cuda.Stream()
    if waits:
        side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        return side, work()


def test_faulty_backward_pass_unordered_torch_streams():
    weight = torch.ones(8, device="cuda", requires_grad=True)
    weight.grad = torch.zeros_like(weight)
    loss = weight.square().sum()
    _, _stale = in_side_stream(weight.grad.norm)
    loss.backward()
    torch.cuda.synchronize()


def fill_rows(*rows):
    torch.cuda.Stream()
    table, indices = torch.zeros(4, 8, device="cuda"), torch.tensor(rows, device="cuda")
    for index in indices:
        in_side_stream(lambda index=index: table.index_fill_(0, index, 1))
    torch.cuda.synchronize()


def test_streams_that_index_different_rows():
    fill_rows([0, 2], [1, 3])


def test_faulty_index_unordered_torch_streams():
    fill_rows([0, 2], [2, 3])


def reuse_after_side_stream(protect):
    values = torch.ones(8, device="cuda")
    side, _doubled = in_side_stream(lambda: values * 2)
    protect(values, side)
    values = None
    torch.cuda._sleep(1000)
    torch.zeros(8, device="cuda")
    torch.cuda.synchronize()


def test_record_stream_or_a_wait():
    reuse_after_side_stream(lambda values, side: values.record_stream(side))
    reuse_after_side_stream(lambda _, side: torch.cuda.current_stream().wait_stream(side))


def test_faulty_missing_record_stream():
    reuse_after_side_stream(lambda *_: None)


def test_faulty_tensor_used_too_soon():
    torch.ones(8, device="cuda")
    values = torch.empty(8, device="cuda")
    in_side_stream(values.zero_, waits=False)
    torch.cuda.synchronize()


def test_a_graph_of_a_training_step():
    layer, inputs = nn.Linear(4, 1).cuda(), torch.ones(3, 4, device="cuda")
    start, graph = layer.bias.item(), torch.cuda.CUDAGraph()
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.25)
    with torch.cuda.graph(graph):
        noise = torch.rand(4, device="cuda")
        layer(inputs).sum().backward()
        optimizer.step()
    assert layer.bias.item() == start
    graph.replay()
    first = noise.clone()
    inputs.fill_(2)
    graph.replay()
    assert layer.bias.item() == pytest.approx(start - 1.5)
    assert layer.weight.grad.tolist() == [[6] * 4] and not torch.equal(noise, first)


def test_faulty_graph_tensor_without_memory():
    values, graph = torch.ones(8, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        values.add_(1)
    del values
    graph.replay()


def test_a_data_loader_with_pinned_memory():
    loader = torch.utils.data.DataLoader(torch.ones(8, 4), batch_size=4, num_workers=1, pin_memory=True)
    assert sum(batch.cuda(non_blocking=True).sum() for batch in loader).item() == 32

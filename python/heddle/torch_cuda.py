"""Lets PyTorch's CPU tensors stand for CUDA tensors. The program sees a GPU, while PyTorch itself sees the CPU."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch

from heddle import device, tensors

GPU = torch.device("cuda", 0)
EMPTY = (torch.empty, torch.empty_like, torch.empty_strided, torch.Tensor.new_empty, torch.Tensor.new_empty_strided)
# As CUdevice_attribute numbers them.
ATTRIBUTES = {
    "shared_memory_per_block": 8,
    "warp_size": 10,
    "multi_processor_count": 16,
    "L2_cache_size": 38,
    "max_threads_per_multi_processor": 39,
    "shared_memory_per_multiprocessor": 81,
    "regs_per_multiprocessor": 82,
    "shared_memory_per_block_optin": 97,
}


def names_cuda(place: Any) -> bool:
    return type(place) is int or (isinstance(place, (str, torch.device)) and str(place).partition(":")[0] == "cuda")


def on_cpu(place: Any) -> Any:
    return "cpu" if names_cuda(place) else place


def has_storage(value: Any) -> bool:
    return type(value) in (torch.Tensor, torch.nn.Parameter) and value.is_cpu and torch._C._has_storage(value)


def is_on_gpu(value: Any) -> bool:
    return has_storage(value) and hasattr(value.untyped_storage(), "on_gpu")


class CudaIsCpu(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """It remembers which storage would be on the GPU, because a move between the two makes a copy."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        if function is torch._C._nn._parse_to:
            return function(*args, **kwargs)
        if function is torch.Tensor.pin_memory:
            return args[0].clone()
        kwargs.pop("pin_memory", None)
        was_on_gpu = bool(args) and is_on_gpu(args[0])
        places = [kwargs.get("device"), *(args[1:2] if function is torch.Tensor.to else ())]
        if function is torch.Tensor.cuda or any(map(names_cuda, places)):
            on_gpu = True
        else:
            on_gpu = was_on_gpu and function is not torch.Tensor.cpu and "cpu" not in map(str, places)
        if function is torch.Tensor.cuda:
            function, args, kwargs = torch.Tensor.cpu, args[:1], {}
        if function is torch.Tensor.to:
            args = (args[0], *map(on_cpu, args[1:2]), *args[2:])
        if "device" in kwargs:
            kwargs["device"] = on_cpu(kwargs["device"])
        result = function(*args, **kwargs)
        if not has_storage(result):
            return result
        if args and result is args[0] and on_gpu != was_on_gpu:
            result = result.clone()
        if on_gpu:
            result.untyped_storage().on_gpu = True
        if function in EMPTY:
            tensors.fill_as_unwritten(result)
        return result


def is_in_mode() -> bool:
    return any(isinstance(mode, CudaIsCpu) for mode in torch.overrides._get_current_function_mode_stack())


def seen_by_the_program(name: str, answer: Any) -> property:
    truth = getattr(torch.Tensor, name)

    def get(tensor: torch.Tensor) -> Any:
        asker = device.package_of(sys._getframe(1))
        with torch._C.DisableTorchFunction():
            pretends = asker not in ("torch", "heddle") and tensor.is_cpu
        return answer if pretends and is_in_mode() else truth.__get__(tensor)

    return property(get)


class InOrder:
    """A stream, an event or a choice of device. Each launch ends before its call returns, so none has any effect."""

    cuda_stream = 0
    device = GPU

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __enter__(self) -> InOrder:
        return self

    def __exit__(self, *_: Any) -> None:
        pass

    def query(self) -> bool:
        return True

    def elapsed_time(self, _: InOrder) -> float:
        return 1.0

    def record_event(self, event: InOrder | None = None) -> InOrder:
        return event or InOrder()

    record = wait = wait_event = wait_stream = synchronize = __init__


class LikeItsBase(type(torch.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, cls.__mro__[1])


class Generator(torch.Generator, metaclass=LikeItsBase):  # type: ignore[misc]
    def __new__(cls, device: Any = "cpu") -> Any:
        return super().__new__(cls, on_cpu(device))


def properties(*_: Any, **__: Any) -> SimpleNamespace:
    """The driver's capability follows the first PTX in the process, which in a CUDA build of PyTorch is too new."""
    attributes = {name: device.attribute(number) for name, number in ATTRIBUTES.items()}
    return SimpleNamespace(name="heddle", major=9, minor=0, total_memory=device.memory_bytes(), **attributes)


def refuse_graphs(*_: Any, **__: Any) -> None:
    raise NotImplementedError("heddle: PyTorch's CUDA graphs are unsupported")


def replace_module_functions() -> None:
    answers = {
        "get_device_capability": (9, 0),
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "current_device": 0,
        "current_stream": InOrder(),
        "default_stream": InOrder(),
        "stream": InOrder(),
        **dict.fromkeys(("init", "set_device", "set_stream", "synchronize", "empty_cache"), None),
        **dict.fromkeys(("reset_peak_memory_stats", "manual_seed", "manual_seed_all"), None),
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    torch.cuda.get_device_properties = properties
    torch.cuda.mem_get_info = lambda *_, **__: (device.memory_bytes(),) * 2
    torch.cuda.get_rng_state = lambda *_, **__: torch.get_rng_state()
    torch.cuda.set_rng_state = lambda state, *_, **__: torch.set_rng_state(state)
    torch.cuda.Stream = torch.cuda.Event = torch.cuda.device = torch.cuda.device_of = InOrder
    torch.cuda.CUDAGraph.__new__ = refuse_graphs
    torch.Tensor.record_stream = InOrder.synchronize


def in_mode(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        with CudaIsCpu():
            return function(*arguments, **options)

    return call


def spread_mode() -> None:
    """A mode belongs to one thread, and is off during the calls that it handles, such as `backward`."""
    start = threading.Thread.start

    def start_in_mode(thread: threading.Thread) -> None:
        vars(thread)["run"] = in_mode(thread.run)
        start(thread)

    CudaIsCpu().__enter__()
    threading.Thread.start = start_in_mode  # type: ignore[method-assign,assignment]
    torch.autograd._engine_run_backward = in_mode(torch.autograd._engine_run_backward)


def redirect_custom_operators() -> None:
    """An operator's CUDA implementation takes the place of its CPU one, so that its kernels are checked."""
    register = torch.library.Library.impl
    for_cuda = set()

    def impl(library: Any, name: Any, function: Any, dispatch_key: str = "", **options: Any) -> None:
        key = dispatch_key or library.dispatch_key
        if library.ns in ("aten", "prims") or key not in ("CPU", "CUDA", "CompositeExplicitAutograd"):
            register(library, name, function, key, **options)
        elif key == "CUDA":
            for_cuda.add((library.ns, name))
            register(library, name, in_mode(function), "CPU", **{**options, "allow_override": True})
        elif key != "CPU" or (library.ns, name) not in for_cuda:
            register(library, name, in_mode(function), key, **options)

    torch.library.Library.impl = impl


def pretend() -> None:
    spread_mode()
    redirect_custom_operators()
    replace_module_functions()
    torch.Tensor.is_cuda = seen_by_the_program("is_cuda", True)
    torch.Tensor.device = seen_by_the_program("device", GPU)
    torch.Generator = Generator
    set_default_device, start_autocast = torch.set_default_device, torch.autocast.__init__
    torch.set_default_device = lambda place: set_default_device(on_cpu(place))

    def autocast(self: Any, device_type: str, dtype: Any = None, *rest: Any, **options: Any) -> None:
        usual = torch.float16 if names_cuda(device_type) else None
        start_autocast(self, on_cpu(device_type), dtype or usual, *rest, **options)

    torch.autocast.__init__ = autocast

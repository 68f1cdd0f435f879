"""Lets PyTorch's CPU tensors stand for CUDA tensors."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import torch

from heddle import device

MULTIPROCESSORS = 16  # as CUdevice_attribute numbers it


def spans_in(value: Any, name: str) -> Iterator[device.Span]:
    """A view may reach all of its storage."""
    if isinstance(value, torch.Tensor):
        storage = value.untyped_storage()
        yield device.Span(storage.data_ptr(), storage.data_ptr() + storage.nbytes(), name)
    elif isinstance(value, (tuple, list)):
        for index, member in enumerate(value):
            yield from spans_in(member, f"{name}[{index}]")
    elif hasattr(value, "base"):  # Triton's descriptors and reinterpreted tensors
        yield from spans_in(value.base, name)


def shared(**tensors: torch.Tensor) -> contextlib.AbstractContextManager[None]:
    """Kernels launched inside may reach these tensors through stored pointers. Reports use the keywords as names."""
    return device.lending(span for name, tensor in tensors.items() for span in spans_in(tensor, name))


def on_cpu(place: Any) -> Any:
    names_cuda = isinstance(place, (str, torch.device)) and str(place).partition(":")[0] == "cuda"
    return "cpu" if names_cuda else place


class CudaIsCpu(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        if function is torch.Tensor.cuda:
            return args[0]
        if getattr(function, "__self__", None) is torch.Tensor.is_cuda:
            return True
        if function in (torch.Tensor.to, torch._C._nn._parse_to):
            args = tuple(on_cpu(argument) for argument in args)
        if "device" in kwargs:
            kwargs["device"] = "cpu" if isinstance(kwargs["device"], int) else on_cpu(kwargs["device"])
        return function(*args, **kwargs)


def properties(*_: Any, **__: Any) -> SimpleNamespace:
    """The driver's capability follows the first PTX in the process, which in a CUDA build of PyTorch is too new."""
    return SimpleNamespace(name="heddle", major=9, minor=0, multi_processor_count=device.attribute(MULTIPROCESSORS))


def pretend_cuda() -> None:
    """Each launch ends before its call returns, so there is one stream and nothing to wait for."""
    CudaIsCpu().__enter__()
    answers = {
        "get_device_capability": (9, 0),
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "current_device": 0,
        "current_stream": SimpleNamespace(cuda_stream=0, synchronize=lambda: None),
        "device": contextlib.nullcontext(),
        "set_device": None,
        "synchronize": None,
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    torch.cuda.get_device_properties = properties

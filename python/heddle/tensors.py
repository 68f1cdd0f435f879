"""Lends the storage of PyTorch's CPU tensors to kernels."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from heddle import device

LONGEST_ARGUMENT_LIST = 32  # a longer list holds only tensors, or none


class Watch:
    """Lives as long as a storage. The device knows storages by their addresses, which PyTorch reuses."""

    def __init__(self, address: int) -> None:
        self.address = address
        device.library().heddle_forget_storage(address)
        device.when_collected(self, device.library().heddle_forget_storage, address)


def watched_storage(tensor: torch.Tensor) -> torch.UntypedStorage:
    storage = tensor.untyped_storage()
    if not hasattr(storage, "watch") or storage.watch.address != storage.data_ptr():
        storage.watch = Watch(storage.data_ptr())
    return storage


def has_storage(value: Any) -> bool:
    is_plain = type(value) in (torch.Tensor, torch.nn.Parameter) and not value.is_nested
    return is_plain and value.is_cpu and torch._C._has_storage(value)


def is_on_gpu(value: Any) -> bool:
    return has_storage(value) and hasattr(value.untyped_storage(), "on_gpu")


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if has_storage(value):
        yield value
    elif isinstance(value, (tuple, list)):
        is_data = len(value) > LONGEST_ARGUMENT_LIST and next(tensors_in(value[0]), None) is None
        for member in () if is_data else value:
            yield from tensors_in(member)


def fill_as_unwritten(tensor: torch.Tensor) -> None:
    storage = tensor.untyped_storage()
    words = torch.empty(0, dtype=torch.int32, device="cpu").set_(storage, 0, (storage.nbytes() // 4,))
    words.fill_(device.FILLER)
    storage.began_unwritten = True


def span_of(tensor: torch.Tensor, name: str) -> device.Span:
    storage = watched_storage(tensor)
    last = sum((size - 1) * tensor.stride(axis) for axis, size in enumerate(tensor.shape))
    reach = (last + 1) * tensor.element_size() if tensor.numel() else 0
    return device.Span(
        first=storage.data_ptr(),
        end=storage.data_ptr() + storage.nbytes(),
        name=name,
        view_first=storage.data_ptr() + tensor.storage_offset() * tensor.element_size(),
        view_end=storage.data_ptr() + tensor.storage_offset() * tensor.element_size() + reach,
        began_unwritten=hasattr(storage, "began_unwritten"),
    )


def spans_in(value: Any, name: str) -> Iterator[device.Span]:
    if isinstance(value, torch.Tensor):
        yield span_of(value, name)
    elif isinstance(value, (tuple, list)):
        for index, member in enumerate(value):
            yield from spans_in(member, f"{name}[{index}]")
    elif hasattr(value, "base"):  # Triton's descriptors and reinterpreted tensors
        yield from spans_in(value.base, name)


def shared(**tensors: torch.Tensor) -> contextlib.AbstractContextManager[None]:
    """Kernels launched inside may reach these tensors through stored pointers. Reports use the keywords as names."""
    return device.lending(span for name, tensor in tensors.items() for span in spans_in(tensor, name))

"""Lends the storage of PyTorch's CPU tensors to kernels."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from heddle import device


def fill_as_unwritten(tensor: torch.Tensor) -> None:
    storage = tensor.untyped_storage()
    words = torch.empty(0, dtype=torch.int32, device="cpu").set_(storage, 0, (storage.nbytes() // 4,))
    words.fill_(device.FILLER)
    storage.began_unwritten = True


def span_of(tensor: torch.Tensor, name: str) -> device.Span:
    storage = tensor.untyped_storage()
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

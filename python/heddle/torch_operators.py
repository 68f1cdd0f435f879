"""Tells the device what each of PyTorch's operators would touch on a GPU, so that races between streams show."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from heddle import device, tensors, torch_streams

# The host waits for the result, or for its size.
WAITS = re.compile(
    r"item|tolist|numpy|__(array|bool|complex|contains|float|format|index|int|repr)__|equal|allclose|is_nonzero"
    r"|nonzero|argwhere|masked_select|unique.*|bincount|repeat_interleave|linalg_.*"
)
IN_PLACE = re.compile(
    r"[^_].*_|_foreach_.*_|__(setitem|i(add|sub|mul|truediv|floordiv|mod|pow|and|or|xor|[lr]shift))__"
)
TOUCHES_NOTHING = re.compile(
    r"__[gs]et__|(new_)?empty.*|(requires_grad|detach|t|transpose|swap(axes|dims)|(un)?squeeze|as_strided|resize(_as)?"
    r"|set|rename|share_memory)_"
)
# These take the first tensor only as a pattern, or touch only a part of it that is not known here.
SPARES_THE_FIRST = re.compile(
    r"new_.*|.*_like|__[gs]etitem__|index_.*|masked_.*|scatter.*|gather|take.*|put_|narrow_copy|fill_diagonal_|diag"
)
READS_ONLY_THE_FIRST = re.compile(r"to|.*_as|embedding(_bag)?")


def gpu_tensors_in(value: Any) -> Iterator[torch.Tensor]:
    return filter(tensors.is_on_gpu, tensors.tensors_in(value))


def use_of(tensor: torch.Tensor, writes: bool) -> device.TensorUse:
    storage, axes, width = tensors.watched_storage(tensor), tensor.dim(), tensor.element_size()
    sizes, strides = ((ctypes.c_uint64 * axes)(*values) for values in (tensor.shape, tensor.stride()))
    bounds = storage.data_ptr(), storage.nbytes(), tensor.storage_offset() * width, width
    return device.TensorUse(*bounds, axes, sizes, strides, writes)


def is_plain_index(index: Any) -> bool:
    parts = index if isinstance(index, tuple) else (index,)
    return all(part is None or part is ... or type(part) in (int, slice) for part in parts)


def uses_of(name: str, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> list[device.TensorUse]:
    if name == "__setitem__" and is_plain_index(args[1]):
        name, args = "copy_", (args[0][args[1]], args[2])
    first, rest = args[:1], [args[1:], [value for key, value in kwargs.items() if key != "out"]]
    given = {tensor.untyped_storage().data_ptr() for tensor in tensors.tensors_in([first, rest])}
    made = [tensor for tensor in tensors.tensors_in(result) if tensor.untyped_storage().data_ptr() not in given]
    in_place = IN_PLACE.fullmatch(name) or kwargs.get("inplace")
    if TOUCHES_NOTHING.fullmatch(name) or not (made or in_place or "out" in kwargs or WAITS.fullmatch(name)):
        return []
    first = () if SPARES_THE_FIRST.fullmatch(name) else first
    read = [() if in_place else first, () if READS_ONLY_THE_FIRST.fullmatch(name) else rest]
    written = [made, first if in_place else (), kwargs.get("out")]
    return [use_of(it, False) for it in gpu_tensors_in(read)] + [use_of(it, True) for it in gpu_tensors_in(written)]


def note(name: str, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> None:
    """It has run."""
    if uses := uses_of(name, args, kwargs, result):
        told = "an assignment" if name == "__setitem__" else f"`{name.strip('_') if name.startswith('__') else name}`"
        with device.called_from_python():
            device.note_operator(torch_streams.stream_for_work(), told, uses)


def makes_host_wait(name: str, args: Sequence[Any]) -> bool:
    if name in ("__getitem__", "__setitem__"):
        return any(index.dtype == torch.bool for index in gpu_tensors_in(args[1]))
    return bool(WAITS.fullmatch(name)) or (name == "where" and len(args) == 1)

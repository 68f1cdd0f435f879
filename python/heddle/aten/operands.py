"""An operator's tensors as the device knows them. src/device/python/operands.h lays out the same words."""

from __future__ import annotations

import ctypes
import dataclasses
from array import array
from typing import Any

import torch

from heddle import device

READ, OVERWRITE, UPDATE, ACCUMULATE, RESULT = range(5)  # TensorOperand::Access
BYTES, DETAILS = 1, 3  # among the words of a TensorOperand
READS_UNDEFINED, IS_CAPTURED, STREAMS_MAY_OVERLAP = 1, 2, 4
DEFINED, COPIED, COMPUTED = range(3)  # OperandDetails::Value

WINDOW_START, WINDOW_BYTES = 1 << 12, 1 << 57

Replay = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_uint64)
pointer, word = ctypes.c_void_p, ctypes.c_uint64

library = device.library()
library.heddle_open_operands.argtypes = [ctypes.c_int, pointer, pointer, word]
library.heddle_close_operands.argtypes = [ctypes.c_int, pointer, pointer, word, pointer, ctypes.c_bool]
library.heddle_capture_operator.argtypes = [ctypes.c_int, pointer, pointer, Replay, word]
library.heddle_describe_tensor.argtypes = [pointer]
library.heddle_pass_tensor.argtypes = [pointer, ctypes.c_char_p]
library.heddle_find_undefined.argtypes = [pointer, pointer]
library.heddle_find_undefined.restype = word
library.heddle_report_undefined_answer.argtypes = [pointer, word]
library.heddle_philox.argtypes = [pointer, word, ctypes.c_uint32, word, word]


@dataclasses.dataclass
class Operand:
    """A CUDA tensor among an operator's arguments, without a reference to it."""

    __slots__ = ("access", "container", "dtype", "key", "place", "shape", "signs", "strides")

    container: Any  # the arguments, or a list among them
    key: int | str
    place: int  # of its first word
    access: int
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    signs: tuple[bool, bool] | None  # whether it is a negated view, and whether a conjugated one


class ElementType(ctypes.Structure):
    _fields_ = (("bytes", word), ("name", ctypes.c_char_p))


class Details(ctypes.Structure):
    _fields_ = (("touched", pointer), ("values", pointer), ("origin", word))


def for_good(value: Any) -> int:
    """The address of a ctypes object, which the device may use after the interpreter has shut down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return ctypes.addressof(value)


class ElementTypes(dict[torch.dtype, int]):
    def __missing__(self, dtype: torch.dtype) -> int:
        self[dtype] = for_good(ElementType(dtype.itemsize, str(dtype).removeprefix("torch.").encode()))
        return self[dtype]


class Windows(dict[torch.dtype, torch.Tensor]):
    """CPU tensors that span all addresses. A view of one is the cheapest way to a CPU tensor at any address, and lets
    the CPU's operators see where operands overlap."""

    def __missing__(self, dtype: torch.dtype) -> torch.Tensor:
        with torch.inference_mode(False):
            storage = torch._C._construct_storage_from_data_pointer(WINDOW_START, torch.device("cpu"), WINDOW_BYTES)
            self[dtype] = torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, (0,), (1,))
        return self[dtype]


ELEMENT_TYPES, WINDOWS = ElementTypes(), Windows()


def describe(tensor: torch.Tensor) -> array[int]:
    shape = tensor.shape
    return array(
        "Q", (tensor.data_ptr(), 0, READ, 0, ELEMENT_TYPES[tensor.dtype], len(shape), *shape, *tensor.stride())
    )


def is_pinned(tensor: torch.Tensor) -> bool:
    return torch.cuda.is_initialized() and bool(tensor.is_pinned())


def error_of(status: int) -> Exception:
    text = ctypes.c_char_p()
    library.cuGetErrorString(status, ctypes.byref(text))
    return torch.AcceleratorError(f"CUDA error: {(text.value or b'').decode()}")  # type: ignore[no-any-return]

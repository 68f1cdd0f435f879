"""PyTorch's streams and events, as those of heddle's device."""

from __future__ import annotations

import contextlib
import ctypes
import os
import threading
from collections.abc import Iterator
from typing import Any

import torch

from heddle import device

GPU = torch.device("cuda", 0)
NON_BLOCKING, NOT_READY = 1, 600
STREAMS: list[Stream] = []  # PyTorch never destroys one
CHOSEN = threading.local()
SUBMITTERS: set[int] = set()  # processes that have put work in a stream


def call(name: str, *handles: int) -> None:
    device.raise_unless_success(getattr(device.library(), name)(*map(ctypes.c_void_p, handles)))


def create(name: str, flags: int) -> int:
    handle = ctypes.c_void_p()
    device.raise_unless_success(getattr(device.library(), name)(ctypes.byref(handle), flags))
    return handle.value or 0


def is_done(name: str, handle: int) -> bool:
    status = getattr(device.library(), name)(ctypes.c_void_p(handle))
    if status != NOT_READY:
        device.raise_unless_success(status)
    return bool(status != NOT_READY)


class Event:
    device = GPU

    def __init__(self, *_: Any, **__: Any) -> None:
        self.cuda_event = create("cuEventCreate", 0)
        device.when_collected(self, device.library().cuEventDestroy_v2, ctypes.c_void_p(self.cuda_event))

    def record(self, stream: Stream | None = None) -> None:
        call("cuEventRecord", self.cuda_event, (stream or current_stream()).cuda_stream)

    def wait(self, stream: Stream | None = None) -> None:
        call("cuStreamWaitEvent", (stream or current_stream()).cuda_stream, self.cuda_event, 0)

    def query(self) -> bool:
        return is_done("cuEventQuery", self.cuda_event)

    def synchronize(self) -> None:
        call("cuEventSynchronize", self.cuda_event)

    def elapsed_time(self, end_event: Event) -> float:
        """The same in every run."""
        return 1.0


class Stream:
    device, device_index, priority = GPU, 0, 0
    cuda_stream = 0

    def __init__(self, *_: Any, **__: Any) -> None:
        if STREAMS:
            self.cuda_stream = create("cuStreamCreate", NON_BLOCKING)
        STREAMS.append(self)

    def __enter__(self) -> Stream:
        vars(CHOSEN).setdefault("outer", []).append(current_stream())
        set_stream(self)
        return self

    def __exit__(self, *_: Any) -> None:
        set_stream(CHOSEN.outer.pop())

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        event.wait(self)

    def wait_stream(self, stream: Stream) -> None:
        self.wait_event(stream.record_event())

    def query(self) -> bool:
        return is_done("cuStreamQuery", self.cuda_stream)

    def synchronize(self) -> None:
        call("cuStreamSynchronize", self.cuda_stream)


DEFAULT = Stream()


def current_stream(*_: Any, **__: Any) -> Stream:
    return getattr(CHOSEN, "stream", DEFAULT)


def set_stream(stream: Stream | None) -> None:
    CHOSEN.stream = stream or current_stream()


def stream_for_work() -> int:
    SUBMITTERS.add(os.getpid())
    return current_stream().cuda_stream


def await_current_stream() -> None:
    """A data loader's workers must not touch CUDA. A fault has been raised by its launch already."""
    if os.getpid() in SUBMITTERS:
        device.library().cuStreamSynchronize(ctypes.c_void_p(current_stream().cuda_stream))


@contextlib.contextmanager
def after_every_stream() -> Iterator[None]:
    """A backward pass uses the streams of its forward pass, and joins them. Here it runs in the current one."""
    others = [stream for stream in STREAMS if stream is not current_stream() and os.getpid() in SUBMITTERS]
    for stream in others:
        current_stream().wait_stream(stream)
    yield
    for stream in others:
        stream.wait_stream(current_stream())


def replace_in_torch() -> None:
    torch.cuda.Stream, torch.cuda.Event = Stream, Event
    torch.cuda.current_stream, torch.cuda.set_stream = current_stream, set_stream
    torch.cuda.default_stream = lambda *_, **__: DEFAULT
    torch.cuda.stream = lambda stream: stream or contextlib.nullcontext()
    torch.cuda.synchronize = lambda *_, **__: call("cuCtxSynchronize")
    torch.autograd._engine_run_backward = after_every_stream()(torch.autograd._engine_run_backward)

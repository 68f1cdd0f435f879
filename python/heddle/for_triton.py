"""Triton's NVIDIA backend, handing PTX and CPU tensors to heddle's driver."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import torch
from triton.backends.nvidia.compiler import CUDABackend
from triton.backends.nvidia.driver import CudaDriver, CudaLauncher

from heddle import device, tensors, torch_cuda, torch_streams


class Launcher(CudaLauncher):  # type: ignore[misc]
    launch: Callable[..., None]

    def __init__(self, source: Any, metadata: Any) -> None:
        super().__init__(source, metadata)
        self.names = [str(name) for name in source.signature]
        launch = self.launch

        def launch_with_scratch(*arguments: Any) -> None:
            with device.lending(span for value in arguments for span in tensors.spans_in(value, "scratch")):
                launch(*arguments)

        self.launch = launch_with_scratch

    def __call__(self, *arguments: Any) -> None:
        """The kernel's own arguments come last."""
        first = len(arguments) - len(self.names)
        with torch._C.DisableTorchFunction():
            spans = [
                span for at, name in enumerate(self.names, first) for span in tensors.spans_in(arguments[at], name)
            ]
        with device.called_from_python(), device.lending(spans):
            super().__call__(*arguments)


class Driver(CudaDriver):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.launcher_cls = Launcher
        self.get_current_stream = lambda index: torch_streams.stream_for_work()


def run_once(function: Callable[[], Any], *_: Any, quantiles: Sequence[float] | None = None, **__: Any) -> Any:
    """In place of timing. Every candidate is checked, and the autotuner's choice is the same in each run."""
    function()
    return [1.0] * len(quantiles) if quantiles is not None and len(quantiles) > 1 else 1.0


def adapt(triton: ModuleType) -> None:
    torch_cuda.pretend()
    os.environ["TRITON_LIBCUDA_PATH"] = str(device.LIBRARIES)
    # A cubin loses the PTX's source lines. The hash keeps what is cached apart from what is cached for a GPU.
    CUDABackend.make_cubin = lambda backend, ptx, *_: ptx.encode() + b"\0"
    CUDABackend.hash = lambda backend: f"heddle-{backend.target.arch}"
    triton.backends.backends["nvidia"] = dataclasses.replace(triton.backends.backends["nvidia"], driver=Driver)
    triton.testing.do_bench = triton.testing.do_bench_cudagraph = run_once

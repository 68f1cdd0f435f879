"""Triton's NVIDIA backend, handing PTX and CPU tensors to heddle's driver."""

from __future__ import annotations

import dataclasses
import itertools
import os
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import torch
from triton.backends.nvidia.compiler import CUDABackend
from triton.backends.nvidia.driver import CudaDriver, CudaLauncher

from heddle import device, tensors


class Launcher(CudaLauncher):  # type: ignore[misc]
    launch: Callable[..., None]

    def __init__(self, source: Any, metadata: Any) -> None:
        super().__init__(source, metadata)
        launch = self.launch
        names = [str(name) for name in source.signature]

        def launch_with_tensors(*arguments: Any) -> None:
            # The kernel's arguments come last. The only tensors before them are scratch memory.
            named = itertools.zip_longest(reversed(arguments), reversed(names), fillvalue="scratch")
            spans = [span for value, name in named for span in tensors.spans_in(value, name)]
            with device.called_from_python(), device.lending(spans):
                launch(*arguments)

        self.launch = launch_with_tensors


class Driver(CudaDriver):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.launcher_cls = Launcher
        self.get_current_stream = lambda index: 0
        # Programs pass the index of the active device, and the CPU has none.
        describe = self.utils.get_device_properties
        self.utils.get_device_properties = lambda index: describe(index or 0)

    def get_active_torch_device(self) -> Any:
        return torch.device("cpu")


def run_once(function: Callable[[], Any], *_: Any, quantiles: Sequence[float] | None = None, **__: Any) -> Any:
    """In place of timing. Every candidate is checked, and the autotuner's choice is the same in each run."""
    function()
    return [1.0] * len(quantiles) if quantiles is not None and len(quantiles) > 1 else 1.0


def adapt(triton: ModuleType) -> None:
    tensors.pretend_cuda()
    os.environ["TRITON_LIBCUDA_PATH"] = str(device.LIBRARIES)
    # A cubin loses the PTX's source lines. The hash keeps what is cached apart from what is cached for a GPU.
    CUDABackend.make_cubin = lambda backend, ptx, *_: ptx.encode() + b"\0"
    CUDABackend.hash = lambda backend: f"heddle-{backend.target.arch}"
    triton.backends.backends["nvidia"] = dataclasses.replace(triton.backends.backends["nvidia"], driver=Driver)
    triton.testing.do_bench = run_once

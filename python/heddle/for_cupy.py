"""Gives CuPy's launches Python's stack, and keeps it from using machine code that it cached for a GPU."""

import os
from types import ModuleType
from typing import Any

from heddle import device


def prepare() -> None:
    # The CUB that comes with CuPy has PTX only for the newest GPUs. Without it, CuPy compiles its own kernels.
    os.environ.setdefault("CUPY_ACCELERATORS", "")
    cache = os.environ.get("CUPY_CACHE_DIR", os.path.expanduser("~/.cupy/kernel_cache"))
    if os.path.basename(cache) != "heddle":
        os.environ["CUPY_CACHE_DIR"] = os.path.join(cache, "heddle")


def adapt(cupy: ModuleType) -> None:
    class RawKernel(cupy.RawKernel):  # type: ignore[name-defined,misc]
        def __call__(self, *arguments: Any, **options: Any) -> None:
            with device.called_from_python():
                super().__call__(*arguments, **options)

    vars(cupy)["RawKernel"] = RawKernel

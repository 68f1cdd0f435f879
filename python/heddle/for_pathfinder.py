"""CuPy finds cuBLAS through cuda.pathfinder, which takes NVIDIA's from the installed packages unless one is loaded."""

import ctypes
from types import ModuleType
from typing import Any

from heddle import device


def adapt(pathfinder: ModuleType) -> None:
    load = pathfinder.load_nvidia_dynamic_lib

    def load_heddles_first(name: str) -> Any:
        if name in ("cublas", "cublasLt"):
            for library in device.LIBRARIES.glob(f"lib{name}.so.*"):
                ctypes.CDLL(library.name)
        return load(name)

    vars(pathfinder)["load_nvidia_dynamic_lib"] = load_heddles_first

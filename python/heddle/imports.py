"""Adapts each package just after the program imports it. Other programs load nothing but this module."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

ADAPTERS = {
    "torch": "heddle.for_torch",
    "flag_gems": "heddle.for_flag_gems",
    "flag_gems.utils.code_cache": "heddle.for_flag_gems",
    "torch.utils.cpp_extension": "heddle.for_extensions",
    "torch._inductor.config": "heddle.for_inductor",
    "torch._inductor.runtime.benchmarking": "heddle.for_inductor",
    "torch._inductor.runtime.triton_heuristics": "heddle.for_inductor",
    "triton": "heddle.for_triton",
    "cupy": "heddle.for_cupy",
    "cuda.bindings.cyruntime": "heddle.for_cuda_bindings",
    "cuda.pathfinder": "heddle.for_pathfinder",
    "cuda.core": "heddle.for_cuda_core",
    "numba.cuda": "heddle.for_numba",
    "numba.cuda.cudaimpl": "heddle.for_numba",
    "pycuda.driver": "heddle.for_pycuda",
    "pycuda.compiler": "heddle.for_pycuda",
    "cutlass": "heddle.for_cute",
    "tilelang": "heddle.for_tilelang",
    "cuda.tile": "heddle.for_cutile",
    "jax_plugins.xla_cuda12": "heddle.for_jax",
    "jax_plugins.xla_cuda13": "heddle.for_jax",
}
# Their adapters also act before the import.
PREPARED = {"cupy", "cutlass", "flag_gems", "numba.cuda", "tilelang", "torch"}


class Finder:
    def __init__(self) -> None:
        self.searching: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in ADAPTERS or name in self.searching:
            return None
        self.searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.searching.remove(name)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_adapt(module: ModuleType) -> None:
            if name in PREPARED:
                importlib.import_module(ADAPTERS[name]).prepare()
            execute(module)
            importlib.import_module(ADAPTERS[name]).adapt(module)

        spec.loader.exec_module = execute_and_adapt  # type: ignore[method-assign]
        return spec


def install() -> None:
    if "HEDDLE_SESSION" not in os.environ:  # under `heddle build`, there is no device
        ADAPTERS.clear()
        ADAPTERS["torch.utils.cpp_extension"] = "heddle.for_builds"
    sys.meta_path.insert(0, Finder())

"""cuda.bindings has a stripped copy of CUDA's runtime, which CuPy uses too. Both reach it through Cython's table of
exported functions, so heddle's runtime is entered there."""

import ctypes
import importlib.metadata
from types import ModuleType

from heddle import device


def adapt(cyruntime: ModuleType) -> None:
    major = importlib.metadata.version("cuda-bindings").partition(".")[0]
    runtime = ctypes.CDLL(str(device.LIBRARIES / f"libcudart.so.{major}"))
    set_pointer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
        ("PyCapsule_SetPointer", ctypes.pythonapi)
    )
    for name, capsule in cyruntime.__pyx_capi__.items():
        # CUDA 12's header maps this one name to its second version.
        symbol = f"{name}_v2" if (name, major) == ("cudaGetDeviceProperties", "12") else name
        if hasattr(runtime, symbol):
            set_pointer(capsule, ctypes.cast(runtime[symbol], ctypes.c_void_p))

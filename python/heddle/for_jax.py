"""JAX would otherwise take the CPU for its device, and run without a kernel."""

from types import ModuleType

from heddle import device


def adapt(_plugin: ModuleType) -> None:
    device.unsupported(
        "unsupported: JAX's CUDA plugin does not start without NVIDIA's own driver, whose private functions and "
        "management library it needs. Check a Triton kernel through PyTorch instead"
    )

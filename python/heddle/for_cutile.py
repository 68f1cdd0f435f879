"""cuTile's cubins have PTX and lines as they are. But from Hopper on, it loads tiles through tensor maps that only
NVIDIA's driver knows how to make, so its kernels are compiled for the last GPU before that."""

from types import ModuleType
from typing import Any

from heddle import device

WITHOUT_TENSOR_MAPS = (8, 9)


def adapt(tile: ModuleType) -> None:
    # Otherwise the PTX that CuPy brings would decide it, and cuTile would compile for the newest of all GPUs.
    own = device.capability()
    device.follow_python()
    device.forgive_leaks()
    compile_for = tile.kernel._compile

    def compile_without_maps(kernel: Any, signature: Any, context: Any, *_: Any, **__: Any) -> Any:
        try:
            return compile_for(kernel, signature, context, min(own, WITHOUT_TENSOR_MAPS))
        except tile.TileError:  # it needs what only a newer GPU has
            return compile_for(kernel, signature, context, own)

    tile.kernel._compile = compile_without_maps

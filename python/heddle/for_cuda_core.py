"""cuda.core uses only the driver, so all that it lacks is Python's stack and the kernel's text in reports."""

import os
from types import ModuleType
from typing import Any

from heddle import device, sources


def adapt(core: ModuleType) -> None:
    if not hasattr(core, "launch"):
        return

    class Program(core.Program):  # type: ignore[name-defined,misc]
        def __init__(self, code: Any, code_type: str, options: Any = None) -> None:
            name = getattr(options, "name", None) or "kernel.cu"
            if code_type == "c++" and isinstance(code, str) and not os.path.isfile(name):
                code = sources.with_a_file(code, name)
            super().__init__(code, code_type, options)

    vars(core).update(Program=Program, launch=device.called_from_python()(core.launch))

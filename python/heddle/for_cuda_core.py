"""cuda.core uses only the driver, so all that it lacks is Python's stack in reports."""

from types import ModuleType

from heddle import device


def adapt(core: ModuleType) -> None:
    if hasattr(core, "launch"):
        vars(core)["launch"] = device.called_from_python()(core.launch)

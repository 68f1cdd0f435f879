"""Python imports this as it starts, because `heddle` puts this folder first in PYTHONPATH."""

import importlib.machinery
import importlib.util
import os
import sys

import heddle.imports


def run_the_shadowed_module() -> None:
    here = os.path.dirname(os.path.realpath(__file__))
    others = [folder for folder in sys.path if os.path.realpath(folder) != here]
    spec = importlib.machinery.PathFinder.find_spec(__name__, others)
    if spec is not None and spec.loader is not None:
        sys.modules[__name__] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[__name__])


heddle.imports.install()
run_the_shadowed_module()

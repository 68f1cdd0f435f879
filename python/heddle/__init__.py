"""Adapts Triton, PyTorch, CuPy and cuda.core to heddle's device. docs/python.md describes it."""

"""What heddle adds to one of PyTorch's operators, in microseconds of CPU time. It needs PyTorch's CUDA build:

heddle check python bench/pytorch_operators.py
"""

from __future__ import annotations

import time
import timeit
from collections.abc import Callable

import torch

CALLS, REPEATS = 2000, 7

Operator = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
OPERATORS: dict[str, tuple[Operator, torch.dtype]] = {
    "a.add_(b)": (torch.Tensor.add_, torch.float32),
    "a + b": (torch.add, torch.float32),
    "a @ b": (torch.mm, torch.float32),
    "a + b, bfloat16": (torch.add, torch.bfloat16),
}


def microseconds(operator: Operator, dtype: torch.dtype, device: str) -> float:
    a, b = (torch.zeros(4, 4, dtype=dtype, device=device) for _ in range(2))
    times = timeit.repeat(lambda: operator(a, b), timer=time.process_time, number=CALLS, repeat=REPEATS)
    return min(times) / CALLS * 1e6


for name, (operator, dtype) in OPERATORS.items():
    print(f"{name:16} {microseconds(operator, dtype, 'cuda') - microseconds(operator, dtype, 'cpu'):5.1f}")

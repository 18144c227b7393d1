# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Show calls to the tools that watch PyTorch's dispatcher.

The calls of a backend that is written in Python do not pass through it.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

is_profiling = torch.autograd._profiler_enabled
has_modes = torch._C._len_torch_dispatch_stack


def profiled(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Return the function, within a range of the profiler."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        with torch.profiler.record_function(f"ucxrc:{name}"):
            return function(*arguments, **keywords)

    return call


class _Operator:
    """Passes for an operator of c10d, and does nothing."""

    def __init__(self, name: str) -> None:
        self._overloadpacket = getattr(torch.ops.c10d, name)

    def __call__(self) -> None:
        pass

    def __str__(self) -> str:
        return str(self._overloadpacket.default)


def count(operator: str) -> None:
    """Have each CommDebugMode that is active count a call of this operator."""
    module = sys.modules.get("torch.distributed.tensor.debug")
    for mode in _get_current_dispatch_mode_stack():
        if module is not None and isinstance(mode, module.CommDebugMode):
            mode.__torch_dispatch__(_Operator(operator), ())

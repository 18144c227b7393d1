# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The arithmetic of reductions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed import ReduceOp

_FUNCTIONS: dict[ReduceOp.RedOpType, Callable[..., Tensor]] = {
    ReduceOp.SUM: torch.add,
    ReduceOp.AVG: torch.add,
    ReduceOp.PREMUL_SUM: torch.add,
    ReduceOp.PRODUCT: torch.mul,
    ReduceOp.MIN: torch.minimum,
    ReduceOp.MAX: torch.maximum,
    ReduceOp.BAND: torch.bitwise_and,
    ReduceOp.BOR: torch.bitwise_or,
    ReduceOp.BXOR: torch.bitwise_xor,
}

_SUMS = {ReduceOp.SUM, ReduceOp.AVG, ReduceOp.PREMUL_SUM}
_BITWISE = {ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR}
_FLOAT = set(_FUNCTIONS) - _BITWISE
_INTEGER = set(_FUNCTIONS) - {ReduceOp.PREMUL_SUM}

# PyTorch stores these, and has no arithmetic for them.
_FLOAT8 = [
    torch.float8_e4m3fn,
    torch.float8_e4m3fnuz,
    torch.float8_e5m2,
    torch.float8_e5m2fnuz,
]
_STORED = {*_FLOAT8, torch.uint16, torch.uint32, torch.uint64}

_ALLOWED = {
    **dict.fromkeys([torch.float64, torch.float32, torch.float16], _FLOAT),
    **dict.fromkeys([torch.bfloat16, *_FLOAT8], _FLOAT),
    **dict.fromkeys([torch.complex128, torch.complex64, torch.complex32], _SUMS),
    **dict.fromkeys([torch.int64, torch.int32, torch.int16, torch.int8], _INTEGER),
    **dict.fromkeys([torch.uint32, torch.uint16, torch.uint8], _INTEGER),
    # These wrap around in int64 as they would in uint64.
    torch.uint64: {ReduceOp.SUM, ReduceOp.PRODUCT, *_BITWISE},
    torch.bool: _INTEGER - {ReduceOp.AVG},
}


def _widen(tensor: Tensor) -> Tensor:
    if not tensor.is_floating_point():
        return tensor if tensor.dtype == torch.bool else tensor.long()
    return tensor if tensor.dtype == torch.float64 else tensor.float()


class Reduction:
    """A ReduceOp that suits the given tensors."""

    def __init__(self, op: Any, tensors: Sequence[Tensor]) -> None:
        kind = getattr(op, "op", op)
        for tensor in tensors:
            if kind not in _ALLOWED.get(tensor.dtype, ()):
                raise ValueError(f"ucxrc: cannot reduce {tensor.dtype} by {kind.name}")
        self.name: str = kind.name
        self._function = _FUNCTIONS[kind]
        self._averages = kind == ReduceOp.AVG
        self._factor: Tensor | float | None = None
        if kind == ReduceOp.PREMUL_SUM:
            # Only its pickled form shows the factor in every release of PyTorch.
            self._factor = op.__getstate__()[1]

    def contribution(self, row: Tensor) -> Tensor:
        """Return what this rank puts in. Each rank may have a factor of its own."""
        if self._factor is None:
            return row
        factor = self._factor
        if isinstance(factor, Tensor):
            factor = factor.to(row.device).reshape(())
        return ((row if row.is_complex() else _widen(row)) * factor).to(row.dtype)

    def combine(self, parts: Sequence[Tensor], out: Tensor) -> None:
        """Reduce in rank order, which gives every rank the same bits."""
        if out.is_complex():
            parts = [torch.view_as_real(part) for part in parts]
            out = torch.view_as_real(out)
        if len(parts) == 1:
            out.copy_(parts[0])
            return

        # Small floats are rounded only once, and an average does not overflow.
        small = out.is_floating_point() and out.element_size() < 4
        stored = out.dtype in _STORED
        wide = stored or self._averages or (small and len(parts) > 2)
        total = _widen(parts[0]) if wide else parts[0]
        for part in parts[1:-1]:
            total = self._function(total, _widen(part) if stored else part)

        last = _widen(parts[-1]) if stored else parts[-1]
        if total.dtype == out.dtype:
            total = self._function(total, last, out=out)
        else:
            total = self._function(total, last)
        if self._averages and out.is_floating_point():
            # A division would round differently on the CPU and on a GPU.
            total.mul_(1 / len(parts))
        elif self._averages:
            total.div_(len(parts), rounding_mode="trunc")
        if total is not out:
            out.copy_(total)

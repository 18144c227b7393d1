# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""PyTorch's reductions, as libucp_ext numbers them."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.distributed import ReduceOp

from ucx_cuda_rc.torch.tensors import readable

# In the order of ucp_ext_coll_op_t
_NAMES = "SUM", "AVG", "PRODUCT", "MIN", "MAX", "BAND", "BOR", "BXOR"
_KINDS: Any = ReduceOp.RedOpType.__members__
_NUMBERS = {_KINDS[name].value: index for index, name in enumerate(_NAMES)}
_PREMUL_SUM = _KINDS["PREMUL_SUM"].value


def read(opts: Any) -> tuple[int, Tensor | float | None]:
    """Return the number and the factor. A direct caller may give a ReduceOp or None."""
    op: Any = ReduceOp.SUM if opts is None else getattr(opts, "reduceOp", opts)
    kind = getattr(op, "op", op)
    if (value := kind.value) == _PREMUL_SUM:
        # Only its pickled form shows the factor in every release of PyTorch.
        return 0, op.__getstate__()[1]
    if value not in _NUMBERS:
        raise ValueError(f"ucxrc: cannot reduce by {kind.name}")
    return _NUMBERS[value], None


def scaled(tensor: Tensor, factor: Tensor | float) -> Tensor:
    """Return what this rank puts into a PREMUL_SUM."""
    wide = readable(tensor)
    if tensor.is_floating_point():
        wide = wide if tensor.dtype == torch.float64 else wide.float()
    elif not tensor.is_complex():
        raise ValueError(f"ucxrc: cannot reduce {tensor.dtype} by PREMUL_SUM")
    if isinstance(factor, Tensor):
        factor = factor.data.to(tensor.device).reshape(())
    return (wide * factor).to(tensor.dtype).contiguous()

# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Describe PyTorch's tensors. A long list runs no Python code for each."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

_DTYPE = operator.attrgetter("dtype")
_IS_CUDA = operator.attrgetter("is_cuda")
_NBYTES = operator.attrgetter("nbytes")
_SHAPE = operator.attrgetter("shape")


class Tensors(NamedTuple):
    """A column for each property. The storages must outlive the transfer."""

    addresses: list[int]
    sizes: list[int]
    dtypes: list[Any]
    shapes: list[tuple[int, ...]]
    are_on_gpu: bytes
    storages: list[Any]


def _check_class(torch: Any, kind: Any) -> None:
    if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise TypeError(f"is a {kind.__name__}, which has no memory of its own")
    if issubclass(kind, torch.nn.parameter.UninitializedTensorMixin):
        raise TypeError("is not initialized")


def _cause(torch: Any, tensor: Any, error: Exception) -> str:
    """Say why PyTorch has refused to describe a tensor."""
    if tensor.is_nested:
        return "is a nested tensor"
    if tensor.layout != torch.strided:
        return f"is not contiguous in C order, but has the layout {tensor.layout}"
    return f"has no memory to transfer: {error}"


def _read(torch: Any, tensors: Sequence[Any]) -> Tensors:
    tensor, storage = torch.Tensor, torch.UntypedStorage
    columns = Tensors(
        list(map(tensor.data_ptr, tensors)),
        list(map(_NBYTES, tensors)),
        list(map(_DTYPE, tensors)),
        list(map(_SHAPE, tensors)),
        bytes(map(_IS_CUDA, tensors)),
        # A tensor can get other memory meanwhile, as a parameter does in model.half().
        list(map(tensor.untyped_storage, tensors)),
    )
    if not all(columns.are_on_gpu):
        for each in tensors:
            if not (each.is_cuda or each.is_cpu):
                raise ValueError(f"is on the device {each.device}")
    if not all(map(tensor.is_contiguous, tensors)):
        raise ValueError("is not contiguous in C order")

    # One tensor of each dtype stands for the others.
    samples = dict(zip(columns.dtypes, tensors, strict=True)).values()
    if any(sample.is_quantized for sample in samples):
        raise ValueError("is quantized, and its scale would not travel")
    if any(map(tensor.is_neg, tensors)) or (
        any(map(tensor.is_complex, samples)) and any(map(tensor.is_conj, tensors))
    ):
        raise ValueError("is a conjugated or negated view")

    # A view stays as it is when its storage shrinks, as FSDP makes it do.
    starts = map(storage.data_ptr, columns.storages)
    limits = map(operator.add, starts, map(storage.nbytes, columns.storages))
    overruns = map(
        operator.gt, map(operator.add, columns.addresses, columns.sizes), limits
    )
    if any(map(operator.mul, overruns, columns.sizes)):
        raise ValueError("reaches past its storage, which was freed or shrunk")
    return columns


def describe(torch: Any, tensors: Sequence[Any]) -> Tensors:
    """Raise if any is unfit. The message is right for a list of one."""
    for kind in set(map(type, tensors)):
        _check_class(torch, kind)
    try:
        return _read(torch, tensors)
    except RuntimeError as error:
        raise ValueError(_cause(torch, tensors[0], error)) from None

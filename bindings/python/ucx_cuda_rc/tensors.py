# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Describe PyTorch's tensors: one by one, or a long list with no Python code for each."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from ucx_cuda_rc.views import View

_DTYPE = operator.attrgetter("dtype")
_IS_CPU = operator.attrgetter("is_cpu")
_IS_CUDA = operator.attrgetter("is_cuda")
_NBYTES = operator.attrgetter("nbytes")
_SHAPE = operator.attrgetter("shape")


class Columns(NamedTuple):
    """The properties of a list. The storages must outlive the transfer."""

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


def view_of(torch: Any, tensor: Any) -> View:
    """Describe one tensor, or raise with what makes it unfit."""
    if type(tensor) is not torch.Tensor:
        _check_class(torch, type(tensor))
    if not (tensor.is_cuda or tensor.is_cpu):
        raise ValueError(f"is on the device {tensor.device}")
    if tensor.is_nested:
        raise ValueError("is a nested tensor")
    if tensor.layout != torch.strided or not tensor.is_contiguous():
        raise ValueError("is not contiguous in C order")
    if tensor.is_quantized:
        raise ValueError("is quantized, and its scale would not travel")
    if tensor.is_neg() or tensor.is_conj():
        raise ValueError("is a conjugated or negated view")

    try:
        # A tensor can get other memory meanwhile, as a parameter does in model.half().
        address, storage = tensor.data_ptr(), tensor.untyped_storage()
        room = storage.data_ptr() + storage.nbytes() - address
    except RuntimeError as error:
        raise ValueError(f"has no memory to transfer: {error}") from None

    # A view stays as it is when its storage shrinks, as FSDP makes it do.
    if tensor.nbytes > max(room, 0):
        raise ValueError("reaches past its storage, which was freed or shrunk")
    dtype = tensor.dtype
    return View(address, tensor.shape, None, dtype, dtype.itemsize, False, storage)


def _read(torch: Any, tensors: Sequence[Any]) -> Columns | None:
    tensor, storage = torch.Tensor, torch.UntypedStorage
    addresses, sizes = list(map(tensor.data_ptr, tensors)), list(map(_NBYTES, tensors))
    storages = list(map(tensor.untyped_storage, tensors))
    dtypes, are_on_gpu = list(map(_DTYPE, tensors)), bytes(map(_IS_CUDA, tensors))
    ends = map(operator.add, addresses, sizes)
    needed = map(operator.sub, ends, map(storage.data_ptr, storages))

    # One tensor of each dtype stands for the others.
    samples = dict(zip(dtypes, tensors, strict=True)).values()
    if (
        (0 in are_on_gpu and sum(map(_IS_CPU, tensors)) != are_on_gpu.count(0))
        or not all(map(tensor.is_contiguous, tensors))
        or any(sample.is_quantized for sample in samples)
        or any(map(tensor.is_neg, tensors))
        or (any(map(tensor.is_complex, samples)) and any(map(tensor.is_conj, tensors)))
        or any(map(operator.gt, needed, map(storage.nbytes, storages)))
    ):
        return None
    shapes = list(map(_SHAPE, tensors))
    return Columns(addresses, sizes, dtypes, shapes, are_on_gpu, storages)


def columns_of(torch: Any, arrays: Sequence[Any]) -> Columns | None:
    """Describe a list of plain tensors. With any doubt, leave them to view_of()."""
    if not {torch.Tensor, torch.nn.Parameter}.issuperset(map(type, arrays)):
        return None
    try:
        return _read(torch, arrays)
    except RuntimeError:
        return None

# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Check the caller's tensors, and give them a form that can travel."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

Shape = tuple[int, ...]


def plain(tensor: Tensor) -> Tensor:
    """Return the tensor, if it has dense memory of its own on the CPU or a GPU."""
    if type(tensor) is not Tensor:
        # The result of a functional collective, which may still be under way
        if hasattr(tensor, "trigger_wait"):
            tensor = tensor.trigger_wait()
        if type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__:
            kind = type(tensor).__name__
            raise TypeError(f"ucxrc: a {kind} has no memory of its own to transfer")
    if tensor.layout is not torch.strided:
        raise ValueError(f"ucxrc: tensors must be dense, not {tensor.layout}")
    if not (tensor.is_cuda or tensor.is_cpu):
        raise ValueError(
            f"ucxrc: tensors must be on the CPU or a GPU, not {tensor.device}"
        )
    return tensor


def gpu_of(tensors: Sequence[Tensor]) -> int | None:
    """Return the index of the tensors' GPU, if any is on one."""
    gpu = None
    for tensor in tensors:
        if (index := tensor.get_device()) >= 0:
            if gpu not in (None, index):
                raise ValueError(
                    f"ucxrc: one operation has tensors on GPUs {gpu} and {index}"
                )
            gpu = index
    return gpu


def check_pair(whole: Tensor, part: Tensor, parts: int = 1) -> None:
    """Raise unless the first tensor holds exactly that many of the second."""
    if whole.dtype != part.dtype:
        raise ValueError(f"ucxrc: the dtypes {whole.dtype} and {part.dtype} differ")
    if whole.numel() != parts * part.numel():
        raise ValueError(
            f"ucxrc: a tensor has {whole.numel()} elements,"
            f" but needs {parts} x {part.numel()}"
        )


def travels(tensor: Tensor) -> bool:
    """Tell whether its memory holds its elements in order."""
    return tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()


def readable(tensor: Tensor) -> Tensor:
    """Return its data, once the current stream cannot write it under the CPU."""
    if tensor.is_cpu and torch.cuda.is_initialized() and tensor.is_pinned():
        torch.cuda.current_stream().synchronize()
    return tensor.data


def dense(tensor: Tensor) -> Tensor:
    """Return a copy that travels."""
    return torch.empty(tensor.shape, dtype=tensor.dtype, device=tensor.device).copy_(
        readable(tensor)
    )


def squeezed(shape: Shape) -> Shape:
    """Leave out what leaves the elements in their places."""
    return tuple(size for size in shape if size != 1)


@functools.lru_cache(4096)
def piece_shape(whole: Shape, pieces: int) -> Shape:
    """Return one shape whether the pieces are stacked or concatenated."""
    first, *rest = squeezed(whole) or [1]
    return whole if first % pieces else (first // pieces, *rest)

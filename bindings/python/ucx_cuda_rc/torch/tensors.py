# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Check the caller's tensors, and give them a form that can travel."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor


def plain(tensor: Tensor) -> Tensor:
    """Return an alias whose changes autograd does not see, as with other backends."""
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
    return tensor.data


def gpu_of(tensors: Sequence[Tensor]) -> int | None:
    """Return the index of the tensors' GPU, if any is on one."""
    gpus = {tensor.get_device() for tensor in tensors if tensor.is_cuda}
    if len(gpus) > 1:
        raise ValueError(f"ucxrc: one operation has tensors on GPUs {sorted(gpus)}")
    return gpus.pop() if gpus else None


def record_if_pinned(tensors: Sequence[Tensor]) -> torch.cuda.Event | None:
    """Mark the current stream if a copy with non_blocking=True may be under way."""
    on_host = [tensor for tensor in tensors if tensor.is_cpu]
    if on_host and torch.cuda.is_initialized() and any(map(Tensor.is_pinned, on_host)):
        event: torch.cuda.Event = torch.cuda.current_stream().record_event()
        return event
    return None


def check_pair(whole: Tensor, part: Tensor, parts: int = 1) -> None:
    """Raise unless the first tensor holds exactly that many of the second."""
    if whole.dtype != part.dtype:
        raise ValueError(f"ucxrc: the dtypes {whole.dtype} and {part.dtype} differ")
    if whole.numel() != parts * part.numel():
        raise ValueError(
            f"ucxrc: a tensor has {whole.numel()} elements,"
            f" but needs {parts} x {part.numel()}"
        )


def _travels(tensor: Tensor) -> bool:
    return tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()


def dense(tensor: Tensor) -> Tensor:
    """Return the tensor if its memory holds its elements in order, else a copy."""
    if _travels(tensor):
        return tensor
    return tensor.resolve_conj().resolve_neg().contiguous()


def flatten(tensor: Tensor) -> Tensor:
    """Return the elements in a row: a view if possible, else a copy."""
    # A tensor of one element counts as contiguous with any stride.
    return dense(tensor).as_strided((tensor.numel(),), (1,))


def shaped(rows: Sequence[Tensor], tensors: Sequence[Tensor]) -> list[Tensor]:
    """Give the results of flatten() their shapes back, without dimensions of 1."""
    pairs = zip(rows, tensors, strict=True)
    return [as_rows(row, tensor.shape[1:]) for row, tensor in pairs]


def as_rows(flat: Tensor, row: Sequence[int]) -> Tensor:
    """View the elements as rows of this shape, without dimensions of 1."""
    return flat.view(-1, *row).squeeze() if row and flat.numel() > 1 else flat


def copy_back(tensors: Sequence[Tensor], rows: Sequence[Tensor]) -> None:
    """Fill the tensors for which dense() or flatten() made a copy."""
    for tensor, row in zip(tensors, rows, strict=True):
        if not _travels(tensor):
            tensor.copy_(row.view(tensor.shape))

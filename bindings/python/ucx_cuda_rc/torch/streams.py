# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Find the program's streams, and keep the backend's work out of its CUDA graphs."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import torch

from ucx_cuda_rc import driver
from ucx_cuda_rc.torch.tensors import gpu_of


def refuse_capture(what: str, gpu: int | None) -> None:
    """Raise if the caller is capturing a graph, on its current GPU or on this one."""
    if not torch.cuda.is_initialized():
        return
    is_capturing = torch.cuda.is_current_stream_capturing()
    if not is_capturing and gpu is not None and gpu != torch.cuda.current_device():
        with torch.cuda.device(gpu):
            is_capturing = torch.cuda.is_current_stream_capturing()
    if is_capturing:
        raise RuntimeError(f"ucxrc: a CUDA graph cannot capture {what}")


def find_gpus(
    what: str, opts: Any, tensors: list[torch.Tensor]
) -> tuple[int | None, int | None]:
    """Return a collective's GPU, and the one whose current stream it follows."""
    gpu = followed = gpu_of(tensors)
    if gpu is None and torch.cuda.is_initialized():
        if not tensors:
            gpus = getattr(opts, "device_ids", None) or [torch.cuda.current_device()]
            gpu = followed = gpus[0]
        elif any(map(torch.Tensor.is_pinned, tensors)):
            # A copy with non_blocking=True may still be under way.
            followed = torch.cuda.current_device()
    refuse_capture(what, gpu)
    return gpu, followed


def raw_stream(gpu: int) -> int:
    """Return the current stream's handle, without making an object for it."""
    return torch._C._cuda_getCurrentRawStream(gpu)


@functools.cache
def _side_stream(gpu: int) -> torch.cuda.Stream:
    return torch.cuda.ExternalStream(driver.new_stream(gpu), gpu)


@contextlib.contextmanager
def aside(gpu: int | None) -> Iterator[None]:
    """Give what ends an operation a stream, as the caller's may capture by then."""
    if gpu is None:
        yield
        return
    with (
        torch.cuda.device(gpu),
        driver.relaxed_capture(),
        torch.cuda.stream(_side_stream(gpu)),
    ):
        yield

# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Keep the backend's GPU work out of the program's CUDA graphs."""

from __future__ import annotations

import functools

import torch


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


def new_stream(gpu: int) -> torch.cuda.Stream:
    """Return a stream from another pool than the one that graphs capture by default."""
    return torch.cuda.Stream(gpu, priority=-1)


# For what ends a send or a receive, as the caller's stream may be capturing by then
side_stream = functools.cache(new_stream)


def adopt(stream: torch.cuda.Stream) -> None:
    """Make the stream and its GPU current, in a thread of the backend's."""
    torch.cuda.set_device(stream.device)
    torch.cuda.set_stream(stream)

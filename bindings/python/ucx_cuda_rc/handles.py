# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Get the driver's handles out of each library's streams and events."""

from __future__ import annotations

import sys
from typing import Any

from ucx_cuda_rc import driver


def _handle_of(value: Any, kind: str) -> int:
    # PyTorch's, CuPy's, and then Numba's and cuda.core's
    for name in (f"cuda_{kind}", "ptr", "handle"):
        if hasattr(value, name):
            value = getattr(value, name)
            break

    if hasattr(value, "value"):
        value = value.value or 0
    if isinstance(value, bool | float) or not hasattr(value, "__int__"):
        raise TypeError(f"{type(value).__qualname__} is no CUDA {kind}")
    return int(value)


def stream_handle(stream: Any) -> int:
    """Return the CUstream of a stream object, or of a handle."""
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    if "event" in type(stream).__name__.lower():
        raise TypeError(f"{type(stream).__qualname__} is no CUDA stream")
    return _handle_of(stream, "stream")


def event_handle(event: Any) -> int:
    """Return the CUevent of an event object, or of a handle."""
    if "stream" in type(event).__name__.lower():
        raise TypeError(f"{type(event).__qualname__} is no CUDA event")
    return _handle_of(event, "event")


def thread_streams() -> set[int]:
    """Return streams whose present ends cover all that this thread has queued."""
    if driver.current_context() is None:
        return set()

    # An event on the per-thread stream also follows the legacy stream's work,
    # and unlike one on the legacy stream, it waits for no other thread's.
    streams = {driver.PER_THREAD_STREAM}
    if cupy := getattr(sys.modules.get("cupy"), "cuda", None):
        streams.add(cupy.get_current_stream().ptr)
    torch = getattr(sys.modules.get("torch"), "cuda", None)
    if torch and torch.is_initialized():
        streams.add(torch.current_stream().cuda_stream)
    return streams - {0, driver.LEGACY_STREAM}

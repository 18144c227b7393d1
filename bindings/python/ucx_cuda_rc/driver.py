# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The few calls of the CUDA driver that this package makes itself."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import weakref
from collections.abc import Callable, Iterator
from ctypes import byref, c_void_p

LEGACY_STREAM, PER_THREAD_STREAM = 1, 2

_NOT_INITIALIZED = 3
_STREAM_NON_BLOCKING = 1
_EVENT_DISABLE_TIMING = 2
_CAPTURE_MODE_RELAXED = 2


class CudaError(RuntimeError):
    """A CUDA call failed, or the GPU work that was waited for."""


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def call(name: str, *arguments: object) -> None:
    """Make a driver call, without the GIL."""
    if result := getattr(_library(), name)(*arguments):
        text = ctypes.c_char_p(b"unknown error")
        _library().cuGetErrorName(result, byref(text))
        raise CudaError(f"{name} failed: {(text.value or b'').decode()} ({result})")


def relax_capture() -> Callable[[], object]:
    """Let this thread wait and allocate without invalidating a graph's capture.

    Return the call that undoes that.
    """
    exchange = _library().cuThreadExchangeStreamCaptureMode
    mode = byref(ctypes.c_int(_CAPTURE_MODE_RELAXED))
    # It fails until the driver is initialized, and till then nothing captures.
    is_relaxed = exchange(mode) == 0
    return lambda: is_relaxed and exchange(mode)


@contextlib.contextmanager
def relaxed_capture() -> Iterator[None]:
    """Do the same for a block."""
    undo = relax_capture()
    try:
        yield
    finally:
        undo()


def current_context() -> int | None:
    """Return this thread's context. Without one, it has queued no GPU work."""
    context = c_void_p()
    if _library().cuCtxGetCurrent(byref(context)) not in (0, _NOT_INITIALIZED):
        call("cuCtxGetCurrent", byref(context))
    return context.value


def current_gpu() -> tuple[int, int | None]:
    """Return this thread's GPU and context. Without one, that is the first GPU."""
    gpu = ctypes.c_int()
    try:
        has_context = _library().cuCtxGetDevice(byref(gpu)) == 0
    except OSError:
        has_context = False
    return (gpu.value, current_context()) if has_context else (0, None)


@contextlib.contextmanager
def entered(context: int) -> Iterator[None]:
    """Make a context the current one meanwhile."""
    call("cuCtxPushCurrent_v2", c_void_p(context))
    try:
        yield
    finally:
        call("cuCtxPopCurrent_v2", byref(c_void_p()))


def _retain_context(gpu: int) -> int:
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", byref(context := c_void_p()), gpu)
    return context.value or 0


# The primary context, which PyTorch uses
context_of = functools.cache(_retain_context)


def start_context() -> None:
    """Give a thread without a context the first visible GPU's, as Dask does."""
    if current_context() is None:
        call("cuCtxSetCurrent", c_void_p(_retain_context(0)))


def new_stream(gpu: int) -> int:
    """Return a stream of high priority, which is never destroyed.

    torch.cuda.Stream() hands a few streams out in turn, so one of those may also be
    the program's, and busy or capturing.
    """
    stream = c_void_p()
    with entered(context_of(gpu)):
        call("cuStreamCreateWithPriority", byref(stream), _STREAM_NON_BLOCKING, -1)
    return stream.value or 0


def synchronize_context(context: int) -> None:
    """Block this thread until another thread's context has no work."""
    with entered(context):
        call("cuCtxSynchronize")


class Event:
    """The point that a stream of the current context has got to."""

    def __init__(self, stream: int) -> None:
        self.context = current_context()
        self.handle = c_void_p()
        call("cuEventCreate", byref(self.handle), _EVENT_DISABLE_TIMING)
        # It goes with its context, so its destruction has no failure to report.
        weakref.finalize(self, _library().cuEventDestroy_v2, self.handle).atexit = False
        call("cuEventRecord", self.handle, c_void_p(stream))

    def synchronize(self) -> None:
        """Block this thread until the stream has got there."""
        with relaxed_capture():
            call("cuEventSynchronize", self.handle)

    def hold_back(self, stream: int) -> None:
        """Make the later work of another stream wait for it."""
        if current_context() is None:
            call("cuCtxSetCurrent", c_void_p(self.context))
        call("cuStreamWaitEvent", c_void_p(stream), self.handle, 0)

# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Await streams and events in asyncio, through libucp_ext's waiter."""

from __future__ import annotations

import asyncio
import ctypes
import functools
import itertools
import weakref
from ctypes import byref, c_int8, c_void_p
from typing import Any

from ucx_cuda_rc import libraries
from ucx_cuda_rc.driver import CudaError
from ucx_cuda_rc.handles import event_handle, stream_handle

_OK, _IN_PROGRESS, _BUSY = 0, 1, -15

# Each wait's future, and the stream or event, which must outlive it
_pending: dict[int, tuple[asyncio.Future[None], Any]] = {}
_numbers = itertools.count(1)
_waiters: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, Waiter]
_waiters = weakref.WeakKeyDictionary()


def _error(status: int) -> CudaError:
    describe = libraries.ucp_ext().ucs_status_string
    describe.restype = ctypes.c_char_p
    reason = describe(c_int8(status)).decode()
    return CudaError(f"waiting for the GPU failed: {reason}; UCX's log has the cause")


def _call(name: str, *arguments: object) -> int:
    status = c_int8(getattr(libraries.ucp_ext(), name)(*arguments)).value
    if status not in (_OK, _IN_PROGRESS, _BUSY):
        raise _error(status)
    return status


def _end(number: int, status: int) -> None:
    future, _ = _pending.pop(number)
    if future.done() or future.get_loop().is_closed():
        return
    if status == _OK:
        future.set_result(None)
    else:
        future.set_exception(_error(status))


_CALLBACK = ctypes.CFUNCTYPE(None, c_void_p, c_int8)(_end)


class Waiter:
    """The waits of one event loop. Any thread may add one."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = weakref.ref(loop)
        self._handle = c_void_p()
        _call("ucp_ext_waiter_create", None, byref(self._handle))
        destroy = libraries.ucp_ext().ucp_ext_waiter_destroy
        weakref.finalize(loop, destroy, self._handle).atexit = False

        descriptor = ctypes.c_int()
        _call("ucp_ext_waiter_get_efd", self._handle, byref(descriptor))
        loop.add_reader(descriptor.value, self._progress)
        self._progress()

    def _progress(self) -> None:
        # It stays armed, so a wait that is added wakes the loop by itself.
        while _call("ucp_ext_waiter_arm", self._handle) == _BUSY:
            libraries.ucp_ext().ucp_ext_waiter_progress(self._handle)

    def add(self, kind: str, handle: int, owner: Any = None) -> asyncio.Future[None]:
        """Wait for a "stream" or an "event", as the calling thread sees it now."""
        future: asyncio.Future[None] = asyncio.Future(loop=self._loop())
        number, status = next(_numbers), _OK
        _pending[number] = (future, owner)
        add = functools.partial(_call, f"ucp_ext_waiter_add_{kind}", self._handle)
        try:
            status = add(c_void_p(handle), _CALLBACK, c_void_p(number))
        finally:
            if status != _IN_PROGRESS:
                _end(number, _OK)
        return future


def running_waiter() -> Waiter:
    """Return the waiter of the running event loop."""
    loop = asyncio.get_running_loop()
    if loop not in _waiters:
        _waiters[loop] = Waiter(loop)
    return _waiters[loop]


def wait_stream(stream: Any) -> asyncio.Future[None]:
    """Return a future for the end of the work that is in the stream now."""
    return running_waiter().add("stream", stream_handle(stream), stream)


def wait_event(event: Any) -> asyncio.Future[None]:
    """Return a future for a recorded event. Do not record it again meanwhile."""
    return running_waiter().add("event", event_handle(event), event)

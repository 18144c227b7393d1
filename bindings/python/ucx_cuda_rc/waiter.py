# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Await streams and events in asyncio, through libucp_ext's waiter."""

from __future__ import annotations

import asyncio
import functools
import weakref
from typing import Any

from ucx_cuda_rc.handles import event_handle, stream_handle
from ucx_cuda_rc.loading import finder

_waiters: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, Waiter]
_waiters = weakref.WeakKeyDictionary()


def _end(future: asyncio.Future[None], _owner: object, error: Exception | None) -> None:
    if future.done() or future.get_loop().is_closed():
        return
    if error:
        future.set_exception(error)
    else:
        future.set_result(None)


class Waiter:
    """The waits of one event loop. Any thread may add one."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        from ucx_cuda_rc import _native  # Only now, as it loads NVIDIA's driver

        finder.load("libucx")  # The one that a later import of UCXX needs
        self._loop, self._handle = weakref.ref(loop), _native.Waiter()
        weakref.finalize(loop, self._handle.destroy).atexit = False

        # It stays armed, so a wait that is added wakes the loop by itself.
        loop.add_reader(self._handle, self._handle.progress)
        self._handle.progress()

    def add(self, target: Any, is_event: bool = False) -> asyncio.Future[None]:
        """Wait for a stream or an event as the calling thread sees it, and keep it."""
        handle = event_handle(target) if is_event else stream_handle(target)
        future: asyncio.Future[None] = asyncio.Future(loop=self._loop())
        if self._handle.add(is_event, handle, functools.partial(_end, future, target)):
            future.set_result(None)
        return future


def running_waiter() -> Waiter:
    """Return the waiter of the running event loop."""
    loop = asyncio.get_running_loop()
    if loop not in _waiters:
        _waiters[loop] = Waiter(loop)
    return _waiters[loop]


def wait_stream(stream: Any) -> asyncio.Future[None]:
    """Return a future for the end of the work that is in the stream now."""
    return running_waiter().add(stream)


def wait_event(event: Any) -> asyncio.Future[None]:
    """Return a future for a recorded event. Do not record it again meanwhile."""
    return running_waiter().add(event, is_event=True)

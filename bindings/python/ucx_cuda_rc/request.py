# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""A send or a receive that is under way."""

from __future__ import annotations

import asyncio
import math
import os
import sys
import time
import weakref
from collections.abc import Generator
from concurrent.futures import CancelledError
from ctypes import c_void_p
from typing import Any, Protocol

from ucx_cuda_rc import native

# A wait first progresses by itself, which answers sooner than a woken thread.
_SPIN_NS = 10_000_000

# Python handles signals between two calls into C.
_SLICE = 0.05

# For the other side to answer a cancel
_CANCEL_TIMEOUT = 1.0
_UNANSWERED = "the other side did not answer a cancel in time, which closed the peer"

# The arrays of the requests that were dropped before their release, by handle
_dropped: dict[int, object] = {}


def _free_or_keep(handle: int, owners: object) -> None:
    if native.Result.from_address(handle).is_released:
        native.library().ucx_py_request_free(handle)
    else:
        _dropped[handle] = owners
        native.library().ucx_py_request_drop(handle)


def free_dropped() -> None:
    """Free those that have been released by now."""
    handle = _dropped and native.library().ucx_py_take_dropped()
    while handle:
        following = native.Result.from_address(handle).next
        del _dropped[handle]
        native.library().ucx_py_request_free(handle)
        handle = following


class Connection(Protocol):
    """What a request needs of its peer."""

    def _worker_handle(self) -> c_void_p: ...

    def close(self, reason: str) -> None: ...


class _Notifier:
    """Wakes the tasks of one event loop whose requests are done."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.descriptor = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        weakref.finalize(self, os.close, self.descriptor).atexit = False
        self.futures: dict[Request, asyncio.Future[None]] = {}
        loop.add_reader(self.descriptor, self._wake)

    def _wake(self) -> None:
        os.eventfd_read(self.descriptor)
        for request in [request for request in self.futures if request.done()]:
            self.futures.pop(request).set_result(None)


_notifiers: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Notifier]
_notifiers = weakref.WeakKeyDictionary()


class Request:
    """A send or a receive. It keeps its arrays alive, and goes on if it is dropped."""

    def __init__(self, peer: Connection, owners: object, name: str) -> None:
        self._handle = c_void_p()
        self._peer, self._owners, self._name = peer, owners, name
        self._loop: asyncio.AbstractEventLoop | None = None
        self._notifier: _Notifier | None = None

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        """Free it, or leave that to a later call if UCP still has the arrays."""
        if self._handle.value and not is_finalizing():
            _free_or_keep(self._handle.value, (self._owners, self._notifier))

    @property
    def _result(self) -> native.Result:
        return native.Result.from_address(self._handle.value or 0)

    def done(self, timeout: float = 0) -> bool:
        """Tell whether it has completed, failed or been cancelled.

        This waits for up to `timeout` seconds, and unlike wait() then cancels nothing.
        """
        if timeout:
            return self._block(timeout)
        result = self._result
        if result.is_released:
            self._owners = None
        return bool(result.is_done)

    @property
    def waiting_time(self) -> float | None:
        """Return the seconds from the call to the transfer's start, once it is done."""
        return self._result.waiting_time / 1e9 if self.done() else None

    @property
    def transfer_time(self) -> float | None:
        """Return the seconds from the transfer's start to its end, once it is done."""
        return self._result.transfer_time / 1e9 if self.done() else None

    def _block(self, timeout: float) -> bool:
        if not timeout >= 0:
            raise ValueError(f"the timeout must be 0 or more seconds, not {timeout}")

        wait, worker = native.library().ucx_py_wait, self._peer._worker_handle()
        deadline, spin = time.monotonic() + timeout, _SPIN_NS
        while True:
            wait(worker, self._handle, spin, int(max(0, min(timeout, _SLICE)) * 1e9))
            if self.done():
                free_dropped()
                return True
            timeout, spin = deadline - time.monotonic(), 0
            if timeout <= 0:
                return False

    def _raise_failure(self) -> None:
        result = self._result
        if result.status != 0:
            raise native.error(result.status, result.text)

    def wait(self, timeout: float | None = None) -> None:
        """Block until it is done, and raise if it failed. A timeout cancels it."""
        if not self._block(math.inf if timeout is None else timeout):
            was_withdrawn = self.cancel()
            if self._result.status != 0:
                outcome = "it was cancelled" if was_withdrawn else "the peer is closed"
                raise TimeoutError(
                    f"the {self._name} did not complete in {timeout:g} s, and {outcome}"
                )
        self._raise_failure()

    def _start_cancel(self) -> None:
        native.library().ucx_py_cancel(self._peer._worker_handle(), self._handle)

    def cancel(self) -> bool:
        """End it, and tell whether it was withdrawn before its transfer started.

        If the transfer has started and cannot complete at once, this closes the peer.
        """
        self._start_cancel()
        if not self._block(_CANCEL_TIMEOUT):
            self._peer.close(_UNANSWERED)
        result = self._result
        return isinstance(native.error(result.status, b""), CancelledError)

    async def _until_done(self, timeout: float | None) -> None:
        loop = asyncio.get_running_loop()
        if self._loop not in (None, loop) and not self._loop.is_closed():
            raise RuntimeError(f"the {self._name} is awaited in another event loop")
        if loop not in _notifiers:
            _notifiers[loop] = _Notifier(loop)

        # The request keeps the descriptor open for as long as C may write to it.
        self._loop, self._notifier = loop, _notifiers[loop]
        notify, worker = native.library().ucx_py_notify, self._peer._worker_handle()
        notify(worker, self._handle, self._notifier.descriptor)
        if not self.done():
            future = self._notifier.futures.setdefault(self, loop.create_future())
            await asyncio.wait([future], timeout=timeout)

    async def _awaited(self) -> None:
        try:
            await self._until_done(None)
        except asyncio.CancelledError:
            self._start_cancel()
            try:
                await self._until_done(_CANCEL_TIMEOUT)
            finally:
                if not self.done():
                    self._peer.close(_UNANSWERED)
            raise
        self._raise_failure()

    def __await__(self) -> Generator[Any, None, None]:
        """Wait as wait() does. Cancelling the task cancels the request."""
        return self._awaited().__await__()

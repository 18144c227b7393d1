# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""A send or a receive that is under way."""

from __future__ import annotations

import asyncio
import math
import os
import weakref
from concurrent.futures import CancelledError
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Generator

    from ucx_cuda_rc import _native
    from ucx_cuda_rc.objects import Receive

# For the other side to answer a cancel
_CANCEL_TIMEOUT = 1.0
_UNANSWERED = "the other side did not answer a cancel in time, which closed the peer"


class Eventfd:
    """A descriptor that stays open for as long as a request may write to it."""

    def __init__(self) -> None:
        self._descriptor = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        weakref.finalize(self, os.close, self._descriptor).atexit = False

    def fileno(self) -> int:
        """Return it."""
        return self._descriptor


class _Notifier:
    """Wakes the tasks of one event loop whose requests are done."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.eventfd = Eventfd()
        self.futures: dict[Request, asyncio.Future[None]] = {}
        loop.add_reader(self.eventfd, self._wake)

    def _wake(self) -> None:
        os.eventfd_read(self.eventfd.fileno())
        for request in [request for request in self.futures if request.done()]:
            self.futures.pop(request).set_result(None)


_notifiers: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Notifier]
_notifiers = weakref.WeakKeyDictionary()


class Request:
    """A send or a receive. It keeps its arrays alive, and goes on if it is dropped."""

    def __init__(
        self,
        peer: _native.Peer,
        handle: _native.Request | Receive,
        is_send: bool,
        tag: int,
    ) -> None:
        self._peer, self._handle, self._is_send, self._tag = peer, handle, is_send, tag
        self._loop: asyncio.AbstractEventLoop | None = None

    def _name(self) -> str:
        return f"the {'send' if self._is_send else 'receive'} with tag {self._tag}"

    def done(self, timeout: float = 0) -> bool:
        """Tell whether it has completed, failed or been cancelled.

        This waits for up to `timeout` seconds, and unlike wait() then cancels nothing.
        """
        return self._handle.wait(timeout) if timeout else self._handle.is_done()

    @property
    def waiting_time(self) -> float | None:
        """The seconds from the call to the transfer's start, once it is done."""
        return self._handle.times()[0] if self.done() else None

    @property
    def transfer_time(self) -> float | None:
        """The seconds from the transfer's start to its end, once it is done."""
        return self._handle.times()[1] if self.done() else None

    def wait(self, timeout: float | None = None) -> Any:
        """Block until it is done, and raise if it failed. A timeout cancels it.

        For recv_object(), this returns the object.
        """
        if not self._handle.wait(math.inf if timeout is None else timeout):
            outcome = "it was cancelled" if self.cancel() else "the peer is closed"
            if self._handle.error_class():
                raise TimeoutError(
                    f"{self._name()} did not complete in {timeout:g} s, and {outcome}"
                )
        return self._handle.result()

    def cancel(self) -> bool:
        """End it, and tell whether it was withdrawn before its transfer started.

        If the transfer has started and cannot complete at once, this closes the peer.
        """
        self._handle.cancel()
        if not self._handle.wait(_CANCEL_TIMEOUT):
            self._peer.close(_UNANSWERED)
        return self._handle.error_class() is CancelledError

    def withdraw(self) -> None:
        """Take it back if its transfer has not started. This waits for nothing."""
        self._handle.withdraw()

    async def _until_done(self, seconds: float | None) -> None:
        loop = asyncio.get_running_loop()
        if self._loop not in (None, loop) and not self._loop.is_closed():
            raise RuntimeError(f"{self._name()} is awaited in another event loop")
        if loop not in _notifiers:
            _notifiers[loop] = _Notifier(loop)

        self._loop, notifier = loop, _notifiers[loop]
        self._handle.notify(notifier.eventfd)
        if not self.done():
            future = notifier.futures.setdefault(self, loop.create_future())
            await asyncio.wait([future], timeout=seconds)

    async def _awaited(self) -> Any:
        try:
            await self._until_done(None)
        except asyncio.CancelledError:
            self._handle.cancel()
            try:
                await self._until_done(_CANCEL_TIMEOUT)
            finally:
                if not self.done():
                    self._peer.close(_UNANSWERED)
                elif hasattr(self._handle, "pass_on"):
                    self._handle.pass_on()
            raise
        return self._handle.result()

    def __await__(self) -> Generator[Any, None, Any]:
        """Wait as wait() does. Cancelling the task cancels the request."""
        return self._awaited().__await__()

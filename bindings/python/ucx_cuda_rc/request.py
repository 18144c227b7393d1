# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""A send or a receive that is under way."""

from __future__ import annotations

import asyncio
import math
import os
import weakref
from collections.abc import Coroutine
from concurrent.futures import CancelledError
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Generator

    from ucx_cuda_rc import _native
    from ucx_cuda_rc.objects import Receive

# For the other side to answer a cancel, or for a transfer that has started to end
_CANCEL_TIMEOUT = 1.0
_TOO_LATE = "a request did not end soon after its cancel, which closed the peer"


class Eventfd:
    """A descriptor that stays open for as long as a request may write to it."""

    # Of requests that share one, since a wake-up polls them all
    CAPACITY = 256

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
        loop = asyncio.get_running_loop()
        if not self.futures and _notifiers[loop] is not self:
            loop.remove_reader(self.eventfd)


# Each loop's latest
_notifiers: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Notifier]
_notifiers = weakref.WeakKeyDictionary()


def _cancel_again(task: asyncio.Task[Any], num_earlier: int, message: Any) -> None:
    """Pass a cancel on to the task's next await, unless its timeout block has ended."""
    if task.cancelling() > num_earlier:
        task.uncancel()
        task.cancel(*message)


class Request(Coroutine[Any, Any, Any]):
    """A send or a receive. It keeps its arrays alive, and goes on if it is dropped."""

    def __init__(
        self,
        peer: _native.Peer,
        handle: _native.Request | Receive,
        is_send: bool,
        tag: int,
    ) -> None:
        self._peer, self._handle, self._is_send, self._tag = peer, handle, is_send, tag
        self._future: asyncio.Future[None] | None = None
        self._coroutines: dict[object, Coroutine[Any, Any, Any]] = {}  # By their tasks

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
            if self._handle.error_class() in (CancelledError, ConnectionError):
                raise TimeoutError(
                    f"{self._name()} did not complete in {timeout:g} s, and {outcome}"
                )
        return self._handle.result()

    def cancel(self) -> bool:
        """End it, and tell whether it was withdrawn before its transfer started.

        A transfer that has started gets a second to end. Then this closes the peer.
        """
        self._handle.withdraw()
        if not self._handle.wait(_CANCEL_TIMEOUT):
            self._peer.close(_TOO_LATE)
        return self._handle.error_class() is CancelledError

    def withdraw(self) -> None:
        """Take it back if its transfer has not started. This waits for nothing."""
        self._handle.withdraw()

    async def _until_done(self, seconds: float | None) -> None:
        loop = asyncio.get_running_loop()
        if self._future is None or self._future.get_loop().is_closed():
            notifier = _notifiers.get(loop)
            if notifier is None or len(notifier.futures) == Eventfd.CAPACITY:
                notifier = _notifiers[loop] = _Notifier(loop)
            self._handle.notify(notifier.eventfd)
            if self.done():
                return
            self._future = notifier.futures[self] = loop.create_future()
        elif self._future.get_loop() is not loop:
            raise RuntimeError(f"{self._name()} is awaited in another event loop")
        if not self.done():
            await asyncio.wait([self._future], timeout=seconds)

    async def _awaited(self, early_error: BaseException | None = None) -> Any:
        task = asyncio.current_task()
        num_earlier = task.cancelling() if task else 0
        try:
            if early_error:
                raise early_error
            await self._until_done(None)
        except asyncio.CancelledError as cancel:
            self._handle.withdraw()
            pass_on = getattr(self._handle, "pass_on", None)
            try:
                await self._until_done(_CANCEL_TIMEOUT)
            finally:
                if not self.done():
                    self._peer.close(_TOO_LATE)
                elif pass_on:
                    pass_on()
            if self._handle.error_class() or pass_on or not task:
                raise

            # The data has moved, and raising would hide that from the program.
            num_earlier = min(num_earlier, task.cancelling() - 1)
            task.get_loop().call_soon(_cancel_again, task, num_earlier, cancel.args)
        return self._handle.result()

    def __await__(self) -> Generator[Any, None, Any]:
        """Wait as wait() does. Cancelling the task cancels the request."""
        return self._awaited().__await__()

    # Tasks call the rest. Around a mere awaitable, asyncio would put a coroutine of its
    # own, which keeps a cancel before its first step from the request.

    def _step(self, error: BaseException | None) -> Any:
        task = asyncio.current_task()
        if (coroutine := self._coroutines.pop(task, None)) is None:
            coroutine, error = self._awaited(error), None
        future = coroutine.throw(error) if error else coroutine.send(None)
        self._coroutines[task] = coroutine
        return future

    def send(self, _: Any, /) -> Any:
        """Resume the current task's wait, as a coroutine does."""
        return self._step(None)

    def throw(self, error: Any, /, *_: Any) -> Any:
        """Raise this in the current task's wait, as a coroutine does."""
        return self._step(error)

    def close(self) -> None:
        """Drop the tasks' waits, as a coroutine does. The transfer goes on."""
        self._coroutines.clear()

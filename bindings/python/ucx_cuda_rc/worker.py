# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Send and receive arrays between processes that were started apart."""

from __future__ import annotations

import asyncio
import atexit
import math
import operator
import os
import sys
import time
import weakref
from typing import TYPE_CHECKING, Any, Self

from ucx_cuda_rc import libraries, nesting, objects
from ucx_cuda_rc.arrays import Transfer, post_tensors
from ucx_cuda_rc.loading import finder
from ucx_cuda_rc.request import Request

if TYPE_CHECKING:
    from collections.abc import Iterator

    from ucx_cuda_rc import _native

    Path = str | os.PathLike[str]

# The seconds between two looks for a listener, and between two for a signal
_RETRY_TIME, _ACCEPT_SLICE = 0.005, 0.05

# Transfers need no reference to their worker, so it stays alive until it is closed.
_open_workers: set[Worker] = set()


def _checked(tag: int) -> int:
    if not 0 <= (tag := operator.index(tag)) < 2**64:
        raise ValueError(f"a tag is from 0 to 2**64 - 1, not {tag}")
    return tag


def _pauses(timeout: float | None, longest: float) -> Iterator[float]:
    """Yield how long to wait after each attempt, and zero for the last."""
    if timeout is not None and not timeout >= 0:
        raise ValueError(f"the timeout must be 0 or more seconds, not {timeout}")
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    while True:
        yield max(0, min(deadline - time.monotonic(), longest))


class Peer:
    """A connection to another worker, from Worker.connect() or Listener.accept()."""

    def __init__(self, handle: _native.Peer, allocator: objects.Allocator) -> None:
        self._handle, self._allocator = handle, allocator
        # Objects whose tasks were cancelled too late, with their tags
        self._unclaimed: dict[objects.Receive, int] = {}

    def _post(self, value: Any, tag: int, stream: Any, is_send: bool) -> Request:
        peer, tag = self._handle, _checked(tag)
        handle = post_tensors(peer, value, is_send, tag) if stream is None else None
        if handle is None:
            handle = Transfer(peer, *nesting.flatten(value), is_send, stream).post(tag)
        return Request(self._handle, handle, is_send, tag)

    def send(self, arrays: Any, tag: int = 0, stream: Any = None) -> Request:
        """Send an array, or lists and dicts of them, after the stream's present work."""
        return self._post(arrays, tag, stream, True)

    def recv(self, arrays: Any, tag: int = 0, stream: Any = None) -> Request:
        """Receive into arrays like the sent ones, after the stream's present work."""
        return self._post(arrays, tag, stream, False)

    def send_object(self, value: Any, tag: int = 0, stream: Any = None) -> Request:
        """Send nested dicts, lists and tuples of arrays and plain values."""
        handle = objects.send(self._handle, value, tag := _checked(tag), stream)
        return Request(self._handle, handle, True, tag)

    def recv_object(self, tag: int = 0) -> Request:
        """Receive what send_object() sends. The request's wait() returns it."""
        tag, unclaimed = _checked(tag), self._unclaimed
        for handle, its_tag in list(unclaimed.items()):
            if its_tag == tag and unclaimed.pop(handle, None) is not None:
                break
        else:
            handle = objects.Receive(self._handle, tag, self._allocator, unclaimed)
        return Request(self._handle, handle, False, tag)

    @property
    def closed(self) -> bool:
        """Whether either side has closed it, or it has failed."""
        return self._handle.is_closed()

    def close(self, reason: str = "the peer was closed") -> None:
        """Close it. Its unfinished requests fail with this reason, on both sides."""
        self._handle.close(reason)


class Listener:
    """Takes the connections of the workers that connect to its path."""

    def __init__(self, worker: Worker, handle: _native.Listener) -> None:
        self._worker, self._handle = worker, handle

    def accept(self, timeout: float | None = None) -> Peer:
        """Return the next client's peer, or raise TimeoutError."""
        pauses = _pauses(timeout, _ACCEPT_SLICE)
        while True:
            try:
                return self._worker._peer(self._handle.accept(pause := next(pauses)))
            except TimeoutError:
                if not pause:
                    raise

    async def accept_async(self, timeout: float | None = None) -> Peer:  # noqa: ASYNC109
        """Do the same in asyncio."""
        loop, pauses = asyncio.get_running_loop(), _pauses(timeout, math.inf)
        while True:
            pause, is_readable = next(pauses), asyncio.Event()
            try:
                return self.accept(0)
            except TimeoutError:
                if not pause:
                    raise

            # A loop has one reader for a descriptor, and other tasks may wait too.
            descriptor = os.dup(self._handle.fileno())
            loop.add_reader(descriptor, is_readable.set)
            timer = loop.call_later(pause, is_readable.set)
            try:
                await is_readable.wait()
            finally:
                timer.cancel()
                loop.remove_reader(descriptor)
                os.close(descriptor)

    def close(self) -> None:
        """Remove the path, and close the peers that have not been accepted."""
        self._handle.close()

    def __enter__(self) -> Self:
        """Return it, to be closed at the end of the block."""
        return self

    def __exit__(self, *_: object) -> None:
        """Close it."""
        self.close()


class Worker:
    """A UCP worker, with a thread that moves its transfers on. Threads may share it."""

    def __init__(self) -> None:
        from ucx_cuda_rc import _native  # Only now, as it loads NVIDIA's driver

        finder.load()
        self._handle = _native.Worker()
        self._peers = weakref.WeakValueDictionary[int, Peer]()
        self._allocator = objects.Allocator()
        self.address: bytes = self._handle.address()
        _open_workers.add(self)

    def _peer(self, handle: _native.Peer) -> Peer:
        return self._peers.setdefault(handle.identity(), Peer(handle, self._allocator))

    def listen(self, path: Path) -> Listener:
        """Let this user's workers connect by a path, where this creates a file."""
        return Listener(self, self._handle.listen(os.fsencode(path)))

    def _try_connect(self, where: bytes | Path, is_last: bool) -> Peer | None:
        if isinstance(where, bytes | bytearray | memoryview):
            return self._peer(self._handle.connect(bytes(where)))
        if not isinstance(where, str | os.PathLike):
            raise TypeError(
                "an address is bytes and a path is a string, not "
                + type(where).__qualname__
            )

        try:
            return self._peer(self._handle.connect_path(os.fsencode(where)))
        except TimeoutError:
            if is_last:
                raise
            return None

    def connect(self, address: bytes | Path, timeout: float | None = 60) -> Peer:
        """Return the peer at a listener's path, once a worker listens there.

        Given another worker's address, it returns at once. That one must connect too.
        """
        pauses = _pauses(timeout, _RETRY_TIME)
        while True:
            if peer := self._try_connect(address, not (pause := next(pauses))):
                return peer
            time.sleep(pause)

    async def connect_async(
        self,
        address: bytes | Path,
        timeout: float | None = 60,  # noqa: ASYNC109
    ) -> Peer:
        """Do the same in asyncio."""
        pauses = _pauses(timeout, _RETRY_TIME)
        while True:
            if peer := self._try_connect(address, not (pause := next(pauses))):
                return peer
            await asyncio.sleep(pause)

    def close(self) -> None:
        """Close its listeners and peers, and give back what it holds."""
        self._handle.close()
        self._allocator.stop()
        libraries.Loan.settle()
        _open_workers.discard(self)

    def __enter__(self) -> Self:
        """Return it, to be closed at the end of the block."""
        return self

    def __exit__(self, *_: object) -> None:
        """Close it."""
        self.close()


@atexit.register
def _shut_down() -> None:
    """End the workers' threads, before Python frees the arrays."""
    if native := sys.modules.get("ucx_cuda_rc._native"):
        native.shutdown()
    for worker in list(_open_workers):
        worker._allocator.stop()

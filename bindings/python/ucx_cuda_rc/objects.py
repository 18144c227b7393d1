# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Send nested values to a receiver that knows nothing of them beforehand.

The arrays travel as a list. Its header is JSON: the tree, and each array's kind.
"""

from __future__ import annotations

import contextlib
import copy
import os
import select
import threading
import time
from concurrent.futures import CancelledError
from typing import TYPE_CHECKING, Any

from ucx_cuda_rc import driver, libraries, nesting
from ucx_cuda_rc.arrays import Transfer, post_tensors
from ucx_cuda_rc.request import Eventfd

if TYPE_CHECKING:
    from collections.abc import Callable

    from ucx_cuda_rc import _native


def send(peer: _native.Peer, value: Any, tag: int, stream: Any) -> _native.Request:
    """Start to send it."""
    walk = nesting.Walk()
    tree = walk.tree(value)
    kinds = list(map(libraries.kind_of, walk.arrays, walk.names))
    header = walk.text([tree, kinds])
    arrays = tuple(walk.arrays)
    if stream is None and (request := post_tensors(peer, arrays, True, tag, header)):
        return request
    return Transfer(peer, arrays, tuple(walk.names), True, stream).post(tag, header)


def _parse(header: bytes, count: int) -> tuple[Any, list[Any]]:
    """Return a sound tree, and the kinds of its arrays."""
    if not header:
        raise ValueError("the send is not from send_object()")
    try:
        tree, kinds = nesting.read(header)
        places = iter(range(count))
        nesting.build(tree, places)
        if len(kinds) == count and next(places, None) is None:
            return tree, kinds
    except (RecursionError, TypeError, ValueError):
        pass
    raise ValueError("the object's description is malformed")


class _Group:
    """Receives that share an eventfd."""

    def __init__(self) -> None:
        self.eventfd = Eventfd()
        self.receives: dict[Receive, None] = {}

    def advance(self) -> None:
        for receive in list(self.receives):
            receive.advance()


class Allocator:
    """A thread that gives receives their arrays while nobody waits for them.

    Otherwise two sides that each wait for their send first would wait for ever.
    """

    def __init__(self) -> None:
        self._epoll = select.epoll()
        self._groups: dict[int, _Group] = {}
        self._lock, self._is_stopped = threading.Lock(), False
        self._thread = threading.Thread(target=self._run, name="ucxrc objects")
        self._thread.daemon = True

    def _new_group(self) -> _Group:
        group = _Group()
        self._epoll.register(group.eventfd, select.EPOLLIN)
        self._groups[group.eventfd.fileno()] = group
        if len(self._groups) == 1:
            self._thread.start()
        return group

    def add(self, receive: Receive) -> _Group:
        """Advance it at each write to its group's eventfd, until it leaves the group."""
        with self._lock:
            for group in reversed(self._groups.values()):
                if len(group.receives) < Eventfd.CAPACITY:
                    break
            else:
                group = self._new_group()
            group.receives[receive] = None
        return group

    def _run(self) -> None:
        while not self._is_stopped:
            for descriptor, _ in self._epoll.poll():
                os.eventfd_read(descriptor)
                self._groups[descriptor].advance()

    def stop(self) -> None:
        """End the thread of a worker that has closed, and so failed the receives."""
        self._is_stopped = True
        if self._thread.is_alive():
            descriptors = list(self._groups)
            os.eventfd_write(descriptors[0], 1)
            self._thread.join()
            for descriptor in descriptors:
                self._groups[descriptor].advance()


class Receive:
    """A probe and then its receive, which together act as one native request."""

    def __init__(
        self,
        peer: _native.Peer,
        tag: int,
        allocator: Allocator,
        unclaimed: dict[Receive, int],
    ) -> None:
        self._peer, self._gpu = peer, driver.current_gpu()
        self._tag, self._unclaimed = tag, unclaimed
        self._lock = threading.RLock()
        self._probe = self._request = peer.probe(tag)
        self._is_probing = True
        self._error: Exception | None = None
        self._eventfd: Eventfd | None = None
        self._tree: Any = None
        self._deliveries: list[Callable[[], Any]] | None = None
        self._value: Any = None
        self._group: _Group | None = None
        try:
            if not self._probe.is_done():
                with self._lock:
                    self._group = allocator.add(self)
                self._probe.notify(self._group.eventfd)
            self.advance()
        except BaseException:
            # Nobody gets this request, so leave its send to the next.
            self.withdraw()
            raise

    def _receive(self) -> None:
        header, descriptions = self._probe.description()
        self._tree, kinds = _parse(header, len(descriptions))
        allocation = libraries.Allocation(*self._gpu)
        try:
            made = list(map(allocation.make, kinds, descriptions))
            arrays = tuple([array for array, _ in made])
            self._request = post_tensors(
                self._peer, arrays, False, 0, probe=self._probe
            ) or Transfer(self._peer, arrays, None, False, None).post(
                0, b"", self._probe
            )
        finally:
            allocation.close()
        self._deliveries = [deliver for _, deliver in made]

    def _end_probing(self) -> None:
        self._is_probing = False
        if self._group is not None:
            self._group.receives.pop(self, None)
        if self._eventfd is not None:
            self.notify(self._eventfd)
            if self._request.is_done():
                os.eventfd_write(self._eventfd.fileno(), 1)

    def advance(self) -> None:
        """Allocate and receive, if the probe has met its send."""
        with self._lock:
            if not (self._is_probing and self._probe.is_done()):
                return
            try:
                self._probe.result()
                self._receive()
            except Exception as error:  # noqa: BLE001 - result() raises it.
                # A traceback would keep the callers' arrays, in a cycle through this.
                error.__cause__ = error.__context__ = None
                self._error = error.with_traceback(None)
                reason = f"the receiver cannot take the object: {error}"
                # An interrupted call may have used the probe already.
                with contextlib.suppress(ConnectionError, ValueError):
                    self._peer.reject(
                        self._probe, reason.replace("\0", "").encode(errors="replace")
                    )
            self._end_probing()

    def is_done(self) -> bool:
        """Tell without waiting."""
        return not self._is_probing and self._request.is_done()

    def wait(self, timeout: float) -> bool:
        """Block for that long at most, and return is_done()."""
        if not self._is_probing or self._group is None:
            return self._request.wait(timeout)

        # This thread gets to it sooner, and the other would contend for the GIL.
        start = time.monotonic()
        self._probe.notify(None)
        try:
            self._probe.wait(timeout)
        finally:
            self._probe.notify(self._group.eventfd)
            self.advance()
        left = max(0, timeout - (time.monotonic() - start))
        return not self._is_probing and self._request.wait(left)

    def withdraw(self) -> None:
        """Take it back, and leave a send that it has only met to the next receive."""
        with self._lock:
            self._request.withdraw()
            if self._is_probing:
                if self._probe.error_class() is None:
                    self._error = CancelledError("the request was cancelled")
                self._end_probing()

    def pass_on(self) -> None:
        """Leave an object that came too soon for a cancel to its tag's next receive."""
        if self.error_class() is None and self._deliveries is not None:
            self._unclaimed[self] = self._tag

    def notify(self, eventfd: Eventfd) -> None:
        """Write to it when this becomes done."""
        self._eventfd = eventfd
        if not self._is_probing:
            self._request.notify(eventfd)

    def error_class(self) -> type[Exception] | None:
        """Return what result() raises, if this has failed."""
        return type(self._error) if self._error else self._request.error_class()

    def times(self) -> tuple[float, float]:
        """Return the seconds until the transfer's start, and from there to its end."""
        waiting, moving = self._request.times()
        is_probe = self._request is self._probe
        return waiting + (0 if is_probe else self._probe.times()[0]), moving

    def result(self) -> Any:
        """Return the object, whose arrays are then safe on the current stream."""
        if self._error:
            raise copy.copy(self._error)
        self._request.result()
        self._unclaimed.pop(self, None)
        with self._lock:
            if self._deliveries is not None:
                arrays = [deliver() for deliver in self._deliveries]
                self._value = nesting.build(self._tree, iter(arrays))
                self._deliveries = None
        return self._value

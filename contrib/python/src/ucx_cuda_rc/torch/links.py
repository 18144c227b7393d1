# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""A group's connections: finding its ranks, and exchanging messages with them."""

from __future__ import annotations

import functools
import itertools
import os
import threading
import time
from collections.abc import Sequence
from concurrent.futures import CancelledError
from datetime import timedelta

import torch.distributed as dist
from torch import Tensor

from ucx_cuda_rc import Request, Worker

# A message's tag holds, from the top: the receiver's number for the group, this flag,
# and the user's tag or the collective's number.
COLLECTIVE = 1 << 32
_GROUP_SHIFT = 33


class _Refused:
    """Stands for a request that a closed peer did not take, and fails as it would."""

    def __init__(self, error: ConnectionError) -> None:
        self._error = error

    def done(self) -> bool:
        return True

    def cancel(self) -> bool:
        return False

    def wait(self, _timeout: float) -> None:
        raise self._error


# The tensors of one message for each rank. An empty list stands for no message.
Messages = Sequence[list[Tensor]]
# Requests, each with the rank at its other end
Posted = list[tuple[int, Request | _Refused]]

_group_numbers = itertools.count()
_worker_lock = threading.Lock()


@functools.cache
def _worker(_process: int) -> Worker:
    """Return the worker that all groups share. A forked process needs its own."""
    return Worker()


class Links:
    """The peers of one group. Errors name ranks as the default group does."""

    def __init__(
        self, store: dist.Store, rank: int, members: list[int], timeout: float
    ) -> None:
        self.rank, self.size, self.timeout = rank, len(members), timeout
        self.store = store
        self._members = members
        self._failure: str | None = None
        self._awaited: dict[int, Posted] = {}

        with _worker_lock:
            worker = _worker(os.getpid())
        cards = self._swap(b"%d %b" % (next(_group_numbers), worker.address))
        fields = [card.split(b" ", 1) for card in cards]
        self._tags = [int(number) << _GROUP_SHIFT for number, _ in fields]
        self._peers = {
            other: worker.connect(address)
            for other, (_, address) in enumerate(fields)
            if other != rank
        }
        self._connect_self = functools.partial(worker.connect, worker.address)

    def _swap(self, card: bytes) -> list[bytes]:
        # A store can outlive a group, and then serve another of the same name.
        prefix = f"ucxrc/{self.size}"
        joins = self.store.add(f"{prefix}/joins/{self.rank}", 1)
        keys = [f"{prefix}/{joins}/{rank}" for rank in range(self.size)]
        self.store.set(keys[self.rank], card)
        try:
            self.store.wait(keys, timedelta(seconds=self.timeout))
        except RuntimeError as error:
            absent = [i for i, key in enumerate(keys) if not self.store.check([key])]
            if absent:
                raise dist.DistBackendError(
                    f"ucxrc: {self._name(absent)} did not join the group"
                    f" within {self.timeout:g} s"
                ) from error
        return [self.store.get(key) for key in keys]

    def _name(self, ranks: list[int]) -> str:
        return " and ".join(f"rank {self._members[i]}" for i in sorted(set(ranks)))

    def check(self) -> None:
        """Raise if the group is out of use."""
        if self._failure is not None:
            raise dist.DistBackendError(f"ucxrc: the group {self._failure}")

    def refuse(self, reason: str) -> None:
        """Make all later operations raise."""
        self._failure = self._failure or reason

    def abort(self) -> None:
        """End the waits that are under way, too."""
        self.refuse("was aborted")
        for posted in list(self._awaited.values()):
            _cancel(posted)

    def post(
        self, sends: bool, rank: int, tensors: list[Tensor], tag: int
    ) -> Request | _Refused:
        """Start a send or a receive, which follows the current stream."""
        peer = self._peers[rank] if rank != self.rank else self._connect_self()
        try:
            if sends:
                return peer.send(tensors, self._tags[rank] | tag)
            return peer.recv(tensors, self._tags[self.rank] | tag)
        except ConnectionError as error:
            return _Refused(error)

    def wait(self, what: str, posted: Posted, timeout: float) -> None:
        """Wait for all the requests, so that one bad rank fails no other's message."""
        deadline = time.monotonic() + timeout
        errors: list[tuple[int, Exception]] = []
        self._awaited[id(posted)] = posted
        try:
            self.check()
            for rank, request in posted:
                try:
                    request.wait(max(deadline - time.monotonic(), 0))
                except (CancelledError, OSError, RuntimeError, ValueError) as error:
                    errors.append((rank, error))
        except BaseException:
            _cancel(posted)
            raise
        finally:
            del self._awaited[id(posted)]
        if errors:
            self.check()
            raise self._explain(what, errors, timeout) from errors[0][1]

    def _explain(
        self, what: str, errors: list[tuple[int, Exception]], timeout: float
    ) -> Exception:
        late = [rank for rank, error in errors if isinstance(error, TimeoutError)]
        others = {rank: error for rank, error in errors if rank not in late}
        causes = [f"with {self._name([i])}: {error}" for i, error in others.items()]
        if late:
            limit = f"the timeout of {timeout:g} s"
            causes.append(f"as {self._name(late)} did not answer within {limit}")
        misuse = all(isinstance(error, ValueError) for _, error in errors)
        kind: type[Exception] = ValueError if misuse else dist.DistBackendError
        return kind(f"ucxrc: {what} failed {'; '.join(causes)}")


def _cancel(posted: Posted) -> None:
    for _, request in posted:
        request.cancel()


class Exchange:
    """The messages of one collective, which share a tag."""

    def __init__(self, links: Links, what: str, number: int, timeout: float) -> None:
        self.rank, self.size = links.rank, links.size
        self._links, self._what, self._timeout = links, what, timeout
        self._tag = COLLECTIVE | number % COLLECTIVE

    def __call__(self, sends: Messages, receives: Messages) -> None:
        """Run one round with the other ranks. This rank's own entries are ignored."""
        links = self._links
        posted: Posted = []
        links.check()
        try:
            for sending, messages in ((True, sends), (False, receives)):
                for rank, tensors in enumerate(messages):
                    if tensors and rank != self.rank:
                        request = links.post(sending, rank, tensors, self._tag)
                        posted.append((rank, request))
            links.wait(self._what, posted, self._timeout)
        except BaseException as error:
            _cancel(posted)
            # Otherwise each queued collective would wait out a timeout of its own.
            if isinstance(error, dist.DistBackendError):
                links.refuse(f"failed earlier ({error})")
            raise

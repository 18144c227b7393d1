# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""A group's connections: finding its ranks, and exchanging messages with them."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Sequence
from concurrent.futures import CancelledError

import torch.distributed as dist
from torch import Tensor

from ucx_cuda_rc import Request, Worker

# A message's tag is the user's, or this flag and the collective's number.
COLLECTIVE = 1 << 32

_POLL_SECONDS = 0.005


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


class Links:
    """The peers of one group. Errors name ranks as the default group does.

    Each group has a worker of its own, so that its failures close no other's peers.
    """

    def __init__(
        self, store: dist.Store, rank: int, members: list[int], timeout: float
    ) -> None:
        self.rank, self.size, self.timeout = rank, len(members), timeout
        self.store = store
        self._members = members
        self._failure: str | None = None
        self._worker = Worker()
        try:
            self._peers = [self._worker.connect(a) for a in self._swap_addresses()]
        except BaseException:
            self._worker.close()
            raise

    def _read_all(self, name: str) -> list[bytes]:
        keys = [f"ucxrc/{name}/{rank}" for rank in range(self.size)]
        return [self.store.get(key) if self.store.check([key]) else b"" for key in keys]

    def _swap_addresses(self) -> list[bytes]:
        """Return every rank's address, once all ranks have seen the same ones.

        A store may still hold an earlier attempt's addresses, as after a restart. Only a
        living rank can publish a digest that covers this rank's new one.
        """
        self.store.set(f"ucxrc/address/{self.rank}", self._worker.address)
        deadline, published = time.monotonic() + self.timeout, None
        while True:
            addresses = self._read_all("address")
            digest = hashlib.sha256(b"".join(addresses)).digest()
            if digest != published:
                self.store.set(f"ucxrc/digest/{self.rank}", published := digest)

            digests = self._read_all("digest")
            absent = [rank for rank, other in enumerate(digests) if other != digest]
            if not absent:
                return addresses
            if time.monotonic() > deadline:
                raise dist.DistBackendError(
                    f"ucxrc: {self._name(absent)} did not join the group"
                    f" within {self.timeout:g} s"
                )
            time.sleep(_POLL_SECONDS)

    def _name(self, ranks: list[int]) -> str:
        return " and ".join(f"rank {self._members[i]}" for i in sorted(set(ranks)))

    def check(self) -> None:
        """Raise if the group is out of use."""
        if self._failure is not None:
            raise dist.DistBackendError(f"ucxrc: the group {self._failure}")

    def close(self, reason: str) -> None:
        """Fail the operations that are under way and all later ones, on every rank."""
        self._failure = self._failure or reason
        for peer in self._peers:
            peer.close(f"the group {self._failure}")
        self._worker.close()

    def abort(self) -> None:
        """Close it, even with operations under way."""
        self.close("was aborted")

    def post(
        self, sends: bool, rank: int, tensors: list[Tensor], tag: int
    ) -> Request | _Refused:
        """Start a send or a receive, which follows the current stream."""
        peer = self._peers[rank]
        try:
            return (peer.send if sends else peer.recv)(tensors, tag)
        except ConnectionError as error:
            return _Refused(error)

    def wait(self, what: str, posted: Posted, timeout: float) -> None:
        """Wait for all the requests, so that one bad rank fails no other's message."""
        deadline = time.monotonic() + timeout
        errors: list[tuple[int, Exception]] = []
        try:
            self.check()
            for rank, request in posted:
                try:
                    request.wait(max(deadline - time.monotonic(), 0))
                except (CancelledError, OSError, RuntimeError, ValueError) as error:
                    errors.append((rank, error))
        except BaseException:
            for _, request in posted:
                request.cancel()
            raise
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
        for sending, messages in ((True, sends), (False, receives)):
            for rank, tensors in enumerate(messages):
                if tensors and rank != self.rank:
                    posted.append((rank, links.post(sending, rank, tensors, self._tag)))
        links.wait(self._what, posted, self._timeout)

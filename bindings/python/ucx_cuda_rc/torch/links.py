# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""A group's connections: finding its ranks, and exchanging messages with them."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError

import torch.distributed as dist

from ucx_cuda_rc import Request, Worker

# A user's tag is below the first of these, and a collective's has the second as a flag.
NOTICE, COLLECTIVE = 1 << 32, 1 << 63

_POLL_SECONDS = 0.005

# The shortest and the longest pause between two looks at why a wait lasts
_FIRST_PAUSE, _LAST_PAUSE = 0.01, 1.0

# What follows this reaches every rank unchanged, however many have passed it on.
_DISPUTED = "has failed, as "


class _Refused:
    """Stands for a request that a closed peer did not take, and fails as it would."""

    def __init__(self, error: ConnectionError) -> None:
        self._error = error

    def done(self, _timeout: float = 0) -> bool:
        return True

    def cancel(self) -> bool:
        return False

    def wait(self, _timeout: float) -> None:
        raise self._error


AnyRequest = Request | _Refused
# Requests, each with the rank at its other end
Posted = list[tuple[int, AnyRequest]]


class Links:
    """The peers of one group. Errors name ranks as the default group does.

    Each group has a worker of its own, so that its failures close no other's peers.
    """

    def __init__(
        self, store: dist.Store, rank: int, members: list[int], timeout: float
    ) -> None:
        self.rank, self.size, self.timeout = rank, len(members), timeout
        self.store = store
        self.names = [f"rank {member}" for member in members]
        self._failure: str | None = None
        self._worker = Worker()
        try:
            self._peers = [self._worker.connect(a) for a in self._swap_addresses()]
        except BaseException:
            self._worker.close()
            raise

    def _publish(self, name: str, value: bytes) -> None:
        # PyTorch's stub allows only text.
        self.store.set(f"ucxrc/{name}/{self.rank}", value)  # type: ignore[arg-type]

    def _read_all(self, name: str) -> list[bytes]:
        keys = [f"ucxrc/{name}/{rank}" for rank in range(self.size)]
        return [self.store.get(key) if self.store.check([key]) else b"" for key in keys]

    def _swap_addresses(self) -> list[bytes]:
        """Return every rank's address, once all ranks have seen the same ones.

        A store may still hold an earlier attempt's addresses, as after a restart. Only a
        living rank can publish a digest that covers this rank's new one.
        """
        self._publish("address", self._worker.address)
        deadline, published = time.monotonic() + self.timeout, None
        while True:
            addresses = self._read_all("address")
            digest = hashlib.sha256(b"".join(addresses)).digest()
            if digest != published:
                self._publish("digest", published := digest)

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
        return " and ".join(self.names[i] for i in sorted(set(ranks)))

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

    def close_for(self, dispute: str) -> None:
        """Close it, because the ranks' calls do not belong together."""
        self.close(_DISPUTED + dispute)

    def abort(self) -> None:
        """Close it, even with operations under way."""
        self.close("was aborted")

    def post(
        self, sends: bool, rank: int, arrays: Sequence[object], tag: int
    ) -> AnyRequest:
        """Start a send or a receive, which follows the current stream."""
        peer = self._peers[rank]
        try:
            return (peer.send if sends else peer.recv)(arrays, tag)
        except ConnectionError as error:
            return _Refused(error)

    def wait(
        self,
        what: str,
        posted: Posted,
        timeout: float,
        look: Callable[[], object] | None = None,
    ) -> None:
        """Wait for all the requests, so that one bad rank fails no other's message.

        While that lasts, `look` is called now and then.
        """
        deadline, pause = time.monotonic() + timeout, _FIRST_PAUSE
        errors: list[tuple[int, Exception]] = []
        try:
            self.check()
            for rank, request in posted:
                while look and (left := deadline - time.monotonic()) > 0:
                    if request.done(min(pause, left)):
                        break
                    look()
                    pause = min(2 * pause, _LAST_PAUSE)
                try:
                    request.wait(max(deadline - time.monotonic(), 0))
                except (CancelledError, OSError, RuntimeError, ValueError) as error:
                    errors.append((rank, error))
                    if dispute := str(error).partition(_DISPUTED)[2]:
                        self.close_for(dispute)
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

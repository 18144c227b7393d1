# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""A group's connections: finding its ranks, and its part of the process's worker."""

from __future__ import annotations

import hashlib
import itertools
import os
import struct
import threading
import time
from collections.abc import Sequence

import torch.distributed as dist

from ucx_cuda_rc import Request, Worker, _native

# A group has twice this many of a rank's tags. The user's come first.
NUM_TAGS = 1 << 32

_POLL_SECONDS = 0.005

# A rank publishes this, and then its worker's address.
_FIRST_TAG = struct.Struct("<Q")


class _Shared:
    """The one worker of all groups, which keeps their descriptors few."""

    def __init__(self) -> None:
        self._lock, self._numbers = threading.Lock(), itertools.count()
        self._worker: Worker | None = None
        self._users: set[Links] = set()

    def enter(self, user: Links) -> tuple[Worker, int]:
        """Return the worker, and the first of the tags that are this user's alone."""
        with self._lock:
            self._worker = self._worker or Worker()
            self._users.add(user)
            return self._worker, next(self._numbers) * 2 * NUM_TAGS

    def leave(self, user: Links) -> None:
        """Close the worker after its last user."""
        with self._lock:
            self._users.discard(user)
            if self._worker is not None and not self._users:
                self._worker.close()
                self._worker = None


_shared = _Shared()
os.register_at_fork(after_in_child=_shared.__init__)  # type: ignore[misc]


class Links:
    """The peers of one group. Errors name ranks as the default group does."""

    def __init__(
        self,
        store: dist.Store,
        name: str,
        rank: int,
        members: list[int],
        timeout: float,
    ) -> None:
        self.rank, self.size, self.timeout = rank, len(members), timeout
        self.store, self.name = store, name
        self.names = [f"rank {member}" for member in members]
        self._requests: set[Request] = set()
        self._prune_at = 0
        worker, first_tag = _shared.enter(self)
        try:
            address = _FIRST_TAG.pack(first_tag) + worker.address
            published, self.digest = self._swap(address)
            self._tags = [_FIRST_TAG.unpack_from(each)[0] for each in published]
            self._peers = [
                worker.connect(each[_FIRST_TAG.size :]) for each in published
            ]
            each = zip(self._peers, self._tags, members, strict=True)
            native = [
                (peer._handle, tag + NUM_TAGS, label) for peer, tag, label in each
            ]
            # It waits for all ranks, so the one that serves the store stays for them.
            self.group = _native.Group(native, rank, name, timeout)
        except BaseException as error:
            _shared.leave(self)
            if type(error) in (ConnectionError, RuntimeError):
                raise dist.DistBackendError(f"ucxrc: {error}") from None
            raise

    def _publish(self, name: str, value: bytes) -> None:
        # PyTorch's stub allows only text.
        self.store.set(f"ucxrc/{name}/{self.rank}", value)  # type: ignore[arg-type]

    def _read_all(self, name: str) -> list[bytes]:
        keys = [f"ucxrc/{name}/{rank}" for rank in range(self.size)]
        return [self.store.get(key) if self.store.check([key]) else b"" for key in keys]

    def _swap(self, address: bytes) -> tuple[list[bytes], str]:
        """Return every rank's address and their digest, once all ranks have the same.

        A store may still hold an earlier attempt's addresses, as after a restart. Only a
        living rank can publish a digest that covers this rank's new one.
        """
        self._publish("address", address)
        deadline, published = time.monotonic() + self.timeout, None
        while True:
            addresses = self._read_all("address")
            digest = hashlib.sha256(b"".join(addresses)).digest()
            if digest != published:
                self._publish("digest", published := digest)

            digests = zip(self.names, self._read_all("digest"), strict=True)
            absent = [name for name, other in digests if other != digest]
            if not absent:
                return addresses, digest.hex()
            if time.monotonic() > deadline:
                raise dist.DistBackendError(
                    f"ucxrc: {' and '.join(absent)} did not join the group"
                    f" within {self.timeout:g} s"
                )
            time.sleep(_POLL_SECONDS)

    def post(
        self, sends: bool, rank: int, arrays: Sequence[object], tag: int
    ) -> Request:
        """Start a send or a receive, which follows the current stream."""
        if len(self._requests) > self._prune_at:
            self._requests -= {each for each in list(self._requests) if each.done()}
            self._prune_at = 2 * len(self._requests)

        peer, tag = self._peers[rank], tag + self._tags[rank if sends else self.rank]
        request = (peer.send if sends else peer.recv)(arrays, tag)
        self._requests.add(request)
        return request

    def forget(self, request: Request) -> None:
        """Let go of one that has ended, and so of its tensors."""
        self._requests.discard(request)

    def close(self, reason: str | None) -> None:
        """Fail this rank's unfinished operations, and with a reason every rank's."""
        self.group.close(reason)
        while self._requests:
            self._requests.pop().withdraw()
        _shared.leave(self)

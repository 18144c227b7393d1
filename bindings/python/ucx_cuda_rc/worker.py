# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Send and receive arrays between processes that were started apart."""

from __future__ import annotations

import atexit
import operator
import sys
import weakref
from typing import TYPE_CHECKING, Any, Self

from ucx_cuda_rc.arrays import Transfer
from ucx_cuda_rc.loading import finder
from ucx_cuda_rc.request import Request

if TYPE_CHECKING:
    from ucx_cuda_rc import _native

# Transfers need no reference to their worker, so it stays alive until it is closed.
_open_workers: set[Worker] = set()


class Peer:
    """A connection to another worker, from Worker.connect()."""

    def __init__(self, handle: _native.Peer) -> None:
        self._handle = handle

    def _post(self, arrays: Any, tag: int, stream: Any, is_send: bool) -> Request:
        if not 0 <= (tag := operator.index(tag)) < 2**64:
            raise ValueError(f"a tag is from 0 to 2**64 - 1, not {tag}")
        handle = Transfer(self._handle, arrays, is_send, stream).post(tag)
        return Request(self._handle, handle, is_send, tag)

    def send(self, arrays: Any, tag: int = 0, stream: Any = None) -> Request:
        """Send an array or a list of them, after the work that is in the stream now."""
        return self._post(arrays, tag, stream, is_send=True)

    def recv(self, arrays: Any, tag: int = 0, stream: Any = None) -> Request:
        """Receive into arrays like the sent ones, after the stream's present work."""
        return self._post(arrays, tag, stream, is_send=False)

    @property
    def closed(self) -> bool:
        """Whether either side has closed it, or it has failed."""
        return self._handle.is_closed()

    def close(self, reason: str = "the peer was closed") -> None:
        """Close it. Its unfinished requests fail with this reason, on both sides."""
        self._handle.close(reason)


class Worker:
    """A UCP worker, with a thread that moves its transfers on. Threads may share it."""

    def __init__(self) -> None:
        from ucx_cuda_rc import _native  # Only now, as it needs NVIDIA's driver

        finder.load()
        self._handle = _native.Worker()
        self._peers = weakref.WeakValueDictionary[int, Peer]()
        self.address: bytes = self._handle.address()
        _open_workers.add(self)

    def connect(self, address: bytes) -> Peer:
        """Return the peer at another worker's address. That one must connect too."""
        if not isinstance(address, bytes | bytearray | memoryview):
            raise TypeError(f"an address is bytes, not {type(address).__qualname__}")
        handle = self._handle.connect(bytes(address))
        return self._peers.setdefault(handle.identity(), Peer(handle))

    def close(self) -> None:
        """Close its peers, and give back what it holds. Python's exit does so too."""
        self._handle.close()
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

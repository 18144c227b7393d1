# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Send and receive arrays between processes that were started apart."""

from __future__ import annotations

import atexit
import ctypes
import hashlib
import operator
import os
import threading
import weakref
import zlib
from ctypes import byref, c_size_t, c_void_p
from typing import Any, Self

from ucx_cuda_rc import libraries, native
from ucx_cuda_rc.arrays import Description
from ucx_cuda_rc.request import Request, free_dropped

# An address is this, the worker's id, UCP's address, and a CRC of them all. The
# number is that of the protocol in src/python.
_MAGIC = b"ucxrc\0\0\2"
_ID_SIZE, _CRC_SIZE = 16, 4

# Copies may be stuck behind the program's kernels, and a peer may be stopped.
_CLOSE_TIMEOUT_NS = 5 * 10**9

# A worker stays alive while its thread runs, as transfers need no reference to it.
_running: set[Worker] = set()


def _crc(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_CRC_SIZE)


def _parse(address: bytes) -> tuple[bytes, bytes]:
    """Return the id and UCP's address, which UCP would read without any check."""
    if not isinstance(address, bytes | bytearray | memoryview):
        raise TypeError(f"an address is bytes, not {type(address).__qualname__}")
    body, crc = bytes(address[:-_CRC_SIZE]), bytes(address[-_CRC_SIZE:])
    if not body.startswith(_MAGIC[:-1]) or _crc(body) != crc:
        raise ValueError("this is not a worker's address, or it is cut or damaged")
    if not body.startswith(_MAGIC):
        raise ValueError("this address is from an incompatible release of ucx-cuda-rc")
    return body[len(_MAGIC) :][:_ID_SIZE], body[len(_MAGIC) + _ID_SIZE :]


def _ucp_tag(sender: bytes, receiver: bytes, generation: int) -> int:
    """Return the even tag of one direction of one connection."""
    name = sender + receiver + generation.to_bytes(8)
    return int.from_bytes(hashlib.blake2b(name, digest_size=8).digest()) & ~1


def _create(needs_cuda_ipc: bool) -> c_void_p:
    handle = c_void_p()
    native.check(native.library().ucx_py_worker_create(needs_cuda_ipc, byref(handle)))
    return handle


def _create_with_best_transports() -> c_void_p:
    """Leave cuda_ipc out, unless something needs it."""
    library = native.library()
    before = libraries.counters()["ifaces_opened"]
    handle = _create(False)
    if libraries.counters()["ifaces_opened"] > before:
        return handle

    # cuda_rc has stayed out, as it does where memory can have fabric handles.
    library.ucx_py_worker_close(handle, _CLOSE_TIMEOUT_NS)
    library.ucx_py_worker_stop(handle)
    library.ucx_py_worker_free(handle)
    return _create(True)


class Peer:
    """A connection to another worker, from Worker.connect()."""

    def __init__(self, worker: Worker, handle: c_void_p, generation: int) -> None:
        self._worker, self._handle, self._generation = worker, handle, generation
        weakref.finalize(self, native.library().ucx_py_peer_free, handle).atexit = False

    def _worker_handle(self) -> c_void_p:
        return self._worker._checked_handle()

    def _post(self, arrays: Any, tag: int, stream: Any, is_send: bool) -> Request:
        if not 0 <= operator.index(tag) < 2**64:
            raise ValueError(f"a tag is from 0 to 2**64 - 1, not {tag}")
        self._worker._checked_handle()
        free_dropped()

        described = Description(arrays, is_send, stream)
        params = described.params(tag)

        # Made first, so that it owns the arrays whenever an interrupt comes.
        name = f"{'send' if is_send else 'receive'} with tag {tag}"
        request = Request(self, described.owners, name)
        post = native.library().ucx_py_post
        native.check(post(self._handle, byref(params), byref(request._handle)))
        described.mark_written()
        return request

    def send(self, arrays: Any, tag: int = 0, stream: Any = None) -> Request:
        """Send an array or a list of them, after the work that is in the stream now."""
        return self._post(arrays, tag, stream, True)

    def recv(self, arrays: Any, tag: int = 0, stream: Any = None) -> Request:
        """Receive into arrays like the sent ones, after the stream's present work."""
        return self._post(arrays, tag, stream, False)

    @property
    def closed(self) -> bool:
        """Tell whether either side has closed it, or it has failed."""
        self._worker._checked_handle()
        return not native.library().ucx_py_peer_is_open(self._handle)

    def close(self, reason: str = "the peer was closed") -> None:
        """Close it. Its unfinished requests fail with this reason, on both sides."""
        self._worker._checked_handle()
        native.library().ucx_py_peer_disconnect(self._handle, reason.encode())


class Worker:
    """A UCP worker, with a thread that moves its transfers on. Threads may share it."""

    def __init__(self) -> None:
        with native.start_lock:
            self._handle = _create_with_best_transports()
        self._is_inherited = self._is_closed = False
        self._id = os.urandom(_ID_SIZE)
        self._peers: dict[bytes, Peer] = {}
        self._lock = threading.Lock()

        library, length = native.library(), c_size_t()
        start = library.ucx_py_worker_address(self._handle, byref(length))
        body = _MAGIC + self._id + ctypes.string_at(start, length.value)
        self.address: bytes = body + _crc(body)
        _running.add(self)

    def _checked_handle(self) -> c_void_p:
        if self._is_inherited:
            raise RuntimeError("a Worker cannot be used after a fork, in the child")
        return self._handle

    def connect(self, address: bytes) -> Peer:
        """Return the peer at another worker's address. That one must connect too."""
        handle, (peer_id, ucp_address) = self._checked_handle(), _parse(address)
        with self._lock:
            previous = self._peers.get(peer_id)
            if previous and not previous.closed:
                return previous

            # Both sides count their connections, so none reads an earlier one's tags.
            generation = previous._generation + 1 if previous else 0
            peer_handle = c_void_p()
            status = native.library().ucx_py_peer_connect(
                handle,
                ucp_address,
                _ucp_tag(self._id, peer_id, generation),
                _ucp_tag(peer_id, self._id, generation),
                byref(peer_handle),
            )
            native.check(status)
            self._peers[peer_id] = Peer(self, peer_handle, generation)
            return self._peers[peer_id]

    def _close(self, timeout: int) -> None:
        """Wait for the peers to close. Past the timeout, the thread goes on alone."""
        library = native.library()
        has_finished = library.ucx_py_worker_close(self._handle, timeout)
        with self._lock:
            self._is_closed = True
            self._peers.clear()
            if has_finished and self in _running:
                self._stop()
                free = weakref.finalize(self, library.ucx_py_worker_free, self._handle)
                free.atexit = False

    def _stop(self) -> None:
        _running.remove(self)
        native.library().ucx_py_worker_stop(self._handle)

    def close(self) -> None:
        """Close its peers, and give back what it holds. Python's exit does so too."""
        if self._is_inherited:
            return
        self._close(_CLOSE_TIMEOUT_NS)

        # Those that gave up on a peer may have heard from it since.
        for worker in list(_running):
            if worker._is_closed:
                worker._close(0)
        free_dropped()

    def __enter__(self) -> Self:
        """Return it, to be closed at the end of the block."""
        return self

    def __exit__(self, *_: object) -> None:
        """Close it."""
        self.close()


@atexit.register
def _close_all() -> None:
    for worker in list(_running):
        if not worker._is_closed:
            worker.close()

    # No thread may be in UCX or the driver while those shut down.
    for worker in list(_running):
        worker._stop()


def _disown_all() -> None:
    """Keep a forked child off the parent's sockets. It has no progress thread."""
    while _running:
        worker = _running.pop()
        worker._is_inherited = True
        native.library().ucx_py_worker_disown(worker._handle)


os.register_at_fork(after_in_child=_disown_all)

# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The binding to libucp_ext. Its use needs a UCX."""

from collections.abc import Callable
from typing import Any, TypeAlias, final

from _typeshed import FileDescriptorLike

# The dtype, shape, strides in bytes, size in bytes, and whether it is on a GPU
Description: TypeAlias = tuple[str, tuple[int, ...], tuple[int, ...] | None, int, bool]

def shutdown() -> None:
    """Close every group and worker, and end their threads."""

def set_last_call(text: str, /) -> None:
    """Name what this process does now, for ranks that time out waiting for it."""

@final
class Worker:
    def address(self) -> bytes: ...
    def connect(self, address: bytes, /) -> Peer: ...
    def connect_path(self, path: bytes, /) -> Peer:
        """Raise TimeoutError at once if nobody listens there."""

    def listen(self, path: bytes, /) -> Listener: ...
    def close(self) -> None: ...

@final
class Listener:
    def accept(self, timeout: float, /) -> Peer: ...
    def fileno(self) -> int:
        """Return a descriptor that is readable while an accept would not wait."""

    def close(self) -> None: ...

@final
class Peer:
    def identity(self) -> int:
        """Return a number that is the same for each object of one connection."""

    def is_closed(self) -> bool: ...
    def close(self, reason: str, /) -> None: ...
    def new_arrays(
        self,
        arrays: tuple[Any, ...],
        names: tuple[str, ...] | None,
        is_send: bool,
        stream: object,
        /,
    ) -> Arrays:
        """Start to read the arrays. They and the stream will outlive the transfer."""

    def post(
        self,
        arrays: Arrays,
        tag: int,
        streams: tuple[int, ...],
        header: bytes,
        probe: Request | None,
        /,
    ) -> Request:
        """Only a send takes the header, and only a receive the probe."""

    def post_tensors(
        self,
        value: object,
        is_send: bool,
        tag: int,
        header: bytes,
        probe: Request | None,
        torch: tuple[type, Any, Callable[[int], int] | None, Callable[[Any], None]],
        /,
    ) -> Request | None:
        """Post a fit GPU tensor or a flat list of them, or else return None.

        `torch` has the arguments of add_tensors(), the call that gives a GPU's current
        stream, and the one that tells autograd of a write.
        """

    def probe(self, tag: int, /) -> Request: ...
    def reject(self, probe: Request, reason: bytes, /) -> None: ...

@final
class Arrays:
    """Each add method reads the next array, or raises with what makes it unfit."""

    def __len__(self) -> int:
        """Return how many have been read."""

    def add_buffer(self, view: memoryview, dtype: str, /) -> None: ...
    def add_capsule(
        self, capsule: object, is_read_only: bool, is_on_gpu: bool, /
    ) -> None: ...
    def add_interface(
        self,
        owner: object,
        address_and_is_read_only: tuple[int, bool],
        dtype_and_item_size: tuple[str, int],
        shape: tuple[int, ...],
        strides: tuple[int, ...] | None,
        is_on_gpu: bool,
        /,
    ) -> None: ...
    def add_tensors(
        self,
        tensor_class: type,
        describe: Callable[[type, Any], tuple[type, Any, str, int, bool, Any]],
        /,
    ) -> int:
        """Read all the tensors that come next, and return how many are on a GPU.

        `describe` takes a class and a dtype. It returns those two, the dtype's name
        and size, whether it is complex, and the class's DLPack exchange API or None.
        """

    def has_bytes(self) -> bool: ...

@final
class Request:
    def is_done(self) -> bool:
        """Tell, and let the arrays go if the transfer has released them."""

    def wait(self, timeout: float, /) -> bool:
        """Block for that long at most, and return is_done()."""

    def error_class(self) -> type[Exception] | None:
        """Return what to raise, if this request has failed."""

    def result(self) -> None:
        """Raise if it has failed."""

    def description(self) -> tuple[bytes, list[Description]]:
        """Return the header and the arrays of the send that a probe has met."""

    def times(self) -> tuple[float, float]:
        """Return the seconds until the transfer's start, and from there to its end."""

    def withdraw(self) -> None: ...
    def notify(self, eventfd: FileDescriptorLike | None, /) -> None:
        """Write to it when this becomes done, and keep it alive meanwhile."""

@final
class Waiter:
    def fileno(self) -> int: ...
    def add(
        self,
        is_event: bool,
        handle: int,
        callback: Callable[[Exception | None], object],
        /,
    ) -> bool:
        """Return True if the GPU has come that far. Otherwise progress() calls back."""

    def progress(self) -> None:
        """Make the callbacks that are due, and arm the descriptor."""

    def destroy(self) -> None:
        """Fail the waits that are left. No other call may follow."""

# A kind, a reduction, a root, a context, a stream, a timeout and flags
_Call: TypeAlias = tuple[int, int, int, int, int, float, int]

@final
class Group:
    def __new__(
        cls,
        peers_tags_and_labels: list[tuple[Peer, int, int]],
        rank: int,
        name: str,
        timeout: float,
        /,
    ) -> Group:
        """Wait for the other ranks, as ucp_ext_coll_group_create(3) does."""

    def start(
        self,
        call: _Call,
        inputs: list[Any],
        outputs: list[Any],
        describe: Callable[[type, Any], tuple[type, Any, str, int, bool, Any]],
        owners: list[Any],
        /,
    ) -> Collective | None:
        """Queue a collective, or return None if an output overlaps an input.

        A part of the inputs or outputs is a contiguous tensor, or a tuple that cuts one
        into several arrays. That has a shape and a number of equal pieces of that shape,
        or the shape of a row and a list of each piece's elements.

        With a context of 0 there is no stream. `describe` is as for Arrays. `owners`
        gets what the caller must keep until the release.
        """

    def check(self, rank: int, /) -> None:
        """Raise ConnectionError if the group has ended, or that rank has left it."""

    def close(self, reason: str | None, /) -> None: ...

@final
class Collective:
    def wait(self, timeout: float, /) -> bool:
        """Block for that long at most, and tell whether it is done."""

    def failure(self) -> tuple[str, bool] | None:
        """Return the reason and whether that is a timeout, if it has failed."""

    def is_released(self) -> bool: ...
    def notify(self, callback: Callable[[], object], /) -> bool:
        """Return True if it is done. Otherwise some thread calls back when it is."""

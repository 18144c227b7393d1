# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The binding to libucp_ext. Its import needs NVIDIA's driver, and its use a UCX."""

from collections.abc import Callable
from typing import Any, final

from _typeshed import FileDescriptorLike

def shutdown() -> None:
    """Close every worker, and end their threads."""

@final
class Worker:
    def address(self) -> bytes: ...
    def connect(self, address: bytes, /) -> Peer: ...
    def close(self) -> None: ...

@final
class Peer:
    def identity(self) -> int:
        """Return a number that is the same for each object of one connection."""

    def is_closed(self) -> bool: ...
    def close(self, reason: str, /) -> None: ...
    def new_arrays(
        self, arrays: tuple[Any, ...], is_send: bool, stream: object, /
    ) -> Arrays:
        """Start to read the arrays. They and the stream will outlive the transfer."""

    def post(
        self, arrays: Arrays, tag: int, streams: tuple[int, ...], /
    ) -> Request: ...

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
        describe: Callable[[type, Any], tuple[type, Any, str, int, bool]],
        /,
    ) -> int:
        """Read all the tensors that come next, and return how many are on a GPU.

        `describe` takes a class and a dtype. It returns those two, the dtype's name
        and size, and whether it is complex.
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

    def reason(self) -> str: ...
    def times(self) -> tuple[float, float]:
        """Return the seconds until the transfer's start, and from there to its end."""

    def cancel(self) -> None: ...
    def notify(self, eventfd: FileDescriptorLike, /) -> None:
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

# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The Dask protocol ucxrc://: distributed-ucxx without its device synchronizes."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import importlib
import os
from collections.abc import Awaitable, Callable, Collection
from typing import Any

from distributed.comm.core import CommClosedError
from distributed.comm.utils import OFFLOAD_THRESHOLD, from_frames, to_frames
from distributed.protocol.core import dumps
from distributed.protocol.utils import host_array
from distributed.sizeof import safe_sizeof
from distributed.utils import nbytes, offload
from distributed_ucxx import ucxx as stock
from distributed_ucxx.config import get_ucx_config

from ucx_cuda_rc import driver
from ucx_cuda_rc.dask import frames, handshake
from ucx_cuda_rc.handles import thread_streams
from ucx_cuda_rc.loading import finder, transport
from ucx_cuda_rc.plugin import (
    per_thread_stream,
    results_are_complete,
    tasks_may_drop_frames,
    thread_work,
)
from ucx_cuda_rc.waiter import running_waiter, wait_stream

PREFIX = "ucxrc://"
SERIALIZERS = ("cuda", "dask", "pickle", "error")

# Defaults for UCX. A frame below the rendezvous threshold goes through the host.
UCX_SETTINGS = {
    "UCX_RNDV_THRESH": "auto",
    "UCX_MEMTYPE_CACHE": "n",  # UCXX sets this, but only after we have loaded UCX.
}


@functools.cache
def _prepare_ucx() -> None:
    for name, value in UCX_SETTINGS.items():
        os.environ.setdefault(name, value)

    # These flags would make a list of transports without cuda_rc.
    if any(map(get_ucx_config, ("tcp", "nvlink", "infiniband"))):
        os.environ.setdefault("UCX_TLS", "all")

    # The UCX that UCXX will use, whichever other is installed or loaded
    finder.load_wheel()
    finder.load()
    transport.attach()
    handshake.install()

    # UCX picks its ways by the GPU in use at its start. A scheduler needs none.
    with contextlib.suppress(driver.CudaError):
        driver.start_context()


@functools.cache
def _receive_stream() -> Any:
    streams = importlib.import_module("rmm.pylibrmm.stream")
    return streams.Stream(flags=streams.CudaStreamFlags.NON_BLOCKING)


def _device_array(size: int) -> Any:
    driver.start_context()
    return importlib.import_module("rmm").DeviceBuffer(
        size=size, stream=_receive_stream()
    )


@driver.relaxed_capture()
def _allocate(is_tracked: bool, size: int) -> Any:
    return _device_array(size) if is_tracked else stock.device_array(size)


def _holds_results(message: Any) -> bool:
    """Tell a worker's answer to get_data. Other data may come from any thread."""
    return isinstance(message, dict) and message.keys() == {"status", "data"}


async def _serialize_results(message: Any, may_offload: bool, **options: Any) -> Any:
    """Return the frames, once the copies that serializing has queued are made."""
    waiter = running_waiter()

    def serialize() -> tuple[Any, list[asyncio.Future[None]]]:
        with per_thread_stream():
            parts = list(dumps(message, **options))
            streams = thread_streams() if any(map(frames.is_on_device, parts)) else ()
            return parts, [waiter.add(stream) for stream in streams]

    # Unspilling runs on this thread.
    await thread_work()
    is_large = OFFLOAD_THRESHOLD and not (
        0 <= safe_sizeof(message, default_size=-1) <= OFFLOAD_THRESHOLD
    )
    parts, copies = (
        await offload(serialize) if is_large and may_offload else serialize()
    )
    for copy in copies:
        await copy
    return parts


async def _post_all(post: Callable[[Any], Awaitable[Any]], buffers: list[Any]) -> None:
    """Post in order, but without waiting, so that cuda_rc can batch the copies."""
    if len(buffers) <= 2:
        for buffer in buffers:
            await post(buffer)
        return

    for result in await asyncio.gather(*map(post, buffers), return_exceptions=True):
        if isinstance(result, BaseException):
            raise result


class Comm(stock.UCXX):  # type: ignore[misc]
    """Waits for streams where results are known to be complete.

    Everywhere else it synchronizes the device, as distributed-ucxx does.
    """

    def __init__(
        self, ep: Any, local_addr: str, peer_addr: str, **options: Any
    ) -> None:
        super().__init__(ep, "", stock.UCXXConnector.prefix, **options)
        self._local_addr, self._peer_addr = local_addr, peer_addr

    async def write(
        self,
        msg: Any,
        serializers: Collection[str] | None = None,
        on_error: str = "message",
    ) -> int:
        """Send a message, and return its size."""
        if self.closed():
            raise CommClosedError("Endpoint is closed -- unable to send message")

        options = {"serializers": serializers or SERIALIZERS, "on_error": on_error}
        if _holds_results(msg) and results_are_complete():
            parts = await _serialize_results(msg, self.allow_offload, **options)
        else:
            parts = await to_frames(msg, self.allow_offload, **options)
            if any(map(frames.is_on_device, parts)):
                stock.synchronize_stream()

        try:
            await _post_all(self.ep.send, frames.pack(parts))
        except BaseException as error:
            # The peer has half a message, and UCX may still be reading ours.
            self.abort()
            if isinstance(error, stock.ucxx.exceptions.UCXError):
                raise CommClosedError("The connection closed during a write") from error
            raise
        return sum(map(nbytes, parts))

    async def _receive_frames(self) -> list[Any]:
        prefix = host_array(frames.PREFIX.size)
        await self.ep.recv(prefix)
        is_closing, table_size = frames.PREFIX.unpack(prefix)
        if is_closing:
            raise CommClosedError("Connection closed by writer")

        table = host_array(table_size)
        await self.ep.recv(table)

        # Unless tracked, a kernel may still read a frame that has been freed.
        # Only the legacy stream orders the frame's next use behind that.
        is_tracked = results_are_complete() and not tasks_may_drop_frames()
        parts, missing = frames.unpack(table, functools.partial(_allocate, is_tracked))
        if any(map(frames.is_on_device, missing)):
            if is_tracked:
                await wait_stream(_receive_stream())
                await thread_work()
            else:
                stock.synchronize_stream()

        await _post_all(self.ep.recv, missing)
        return parts

    async def read(self, deserializers: Collection[str] | None = None) -> Any:
        """Receive a message."""
        try:
            parts = await self._receive_frames()
        except BaseException as error:
            self.abort()
            raise CommClosedError(f"Connection closed: {error!r}") from error

        try:
            return await from_frames(
                parts,
                self.deserialize,
                deserializers or SERIALIZERS,
                self.allow_offload,
            )
        except EOFError as error:
            self.abort()
            raise CommClosedError("Aborted stream on truncated data") from error

    async def close(self) -> None:
        """Tell the peer, whatever distributed-ucxx's multi-buffer setting is."""
        try:
            if self._ep is not None:
                await self.ep.send(frames.PREFIX.pack(True, 0))
        except stock.ucxx.exceptions.UCXError:
            pass  # The peer is closing too.
        finally:
            self.abort()


class Connector(stock.UCXXConnector):  # type: ignore[misc]
    """Connects to a ucxrc:// address."""

    prefix = PREFIX
    comm_class = Comm


class Listener(stock.UCXXListener):  # type: ignore[misc]
    """Listens on a ucxrc:// address."""

    prefix = PREFIX
    comm_class = Comm


class Backend(stock.UCXXBackend):  # type: ignore[misc]
    """What the entry point names."""

    def get_connector(self) -> Connector:
        """Return a connector, with cuda_rc loaded."""
        _prepare_ucx()
        return Connector()

    def get_listener(
        self, loc: str, handle_comm: Any, deserialize: bool, **options: Any
    ) -> Listener:
        """Return a listener, with cuda_rc loaded."""
        _prepare_ucx()
        return Listener(loc, handle_comm, deserialize, **options)

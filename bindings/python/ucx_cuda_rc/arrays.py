# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Read each array of a send or a receive by its protocol, and find its stream."""

from __future__ import annotations

import functools
import sys
from typing import TYPE_CHECKING, Any

from ucx_cuda_rc import dtypes
from ucx_cuda_rc.driver import LEGACY_STREAM
from ucx_cuda_rc.handles import stream_handle

if TYPE_CHECKING:
    from ucx_cuda_rc import _native

# By what __dlpack_device__() returns: CPU, CUDA, pinned and managed memory
_IS_ON_GPU = {1: False, 2: True, 3: False, 13: True}


def is_instance(array: object, module: str, name: str) -> bool:
    """Test against a class, without importing its module."""
    return isinstance(array, getattr(sys.modules.get(module), name, ()))


def _refuse_mask(array: object, interface: dict[str, Any]) -> None:
    is_masked = is_instance(array, "numpy.ma", "MaskedArray")
    if is_masked or interface.get("mask") is not None:
        raise ValueError("has a mask")


def _refuse_some_fields(array: Any) -> None:
    """NumPy calls the other fields padding, which a receive would overwrite."""
    own, whole = (
        set(getattr(getattr(each, "dtype", None), "names", None) or ())
        for each in (array, getattr(array, "base", None))
    )
    if own and own < whole:
        raise ValueError(
            "has only some fields of its base, and cannot be received into"
        )


@functools.lru_cache(maxsize=256)
def _describe_tensors(kind: Any, dtype: Any) -> tuple[type, Any, str, int, bool, Any]:
    torch, name = sys.modules["torch"], str(dtype).removeprefix("torch.")
    if hasattr(kind, "to_local") and hasattr(kind, "full_tensor"):
        raise TypeError(
            "is a DTensor: pass its .to_local() for this rank's shard, or send its "
            ".full_tensor()"
        )
    if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise TypeError(f"is a {kind.__name__}, which has no memory of its own")
    if issubclass(kind, torch.nn.parameter.UninitializedTensorMixin):
        raise TypeError("is not initialized")
    if name.startswith(("qint", "quint")):
        raise ValueError("is quantized, and its scale would not travel")
    exchange = getattr(kind, "__dlpack_c_exchange_api__", None)
    return kind, dtype, name, dtype.itemsize, dtype.is_complex, exchange


@functools.cache
def _torch_calls(torch: Any) -> Any:
    # current_stream() would take a tenth of a whole transfer.
    get_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    mark_written = torch.autograd.graph.increment_version
    return torch.Tensor, _describe_tensors, get_stream, mark_written


def post_tensors(
    peer: _native.Peer,
    value: Any,
    is_send: bool,
    tag: int,
    header: bytes = b"",
    probe: _native.Request | None = None,
) -> _native.Request | None:
    """Start a transfer of GPU tensors alone, in C. Any other needs a Transfer."""
    if (torch := sys.modules.get("torch")) is None:
        return None
    return peer.post_tensors(value, is_send, tag, header, probe, _torch_calls(torch))


class Transfer:
    """A send or a receive, from its arrays to its request."""

    def __init__(
        self,
        peer: _native.Peer,
        arrays: tuple[Any, ...],
        names: tuple[str, ...] | None,
        is_send: bool,
        stream: Any,
    ) -> None:
        self._peer, self._is_send = peer, is_send
        self._stream = None if stream is None else stream_handle(stream)
        self._streams: set[int] = set()
        self._torch: Any = sys.modules.get("torch")
        self._tensors: list[Any] = []
        self._num_gpu_tensors = index = 0
        self._read = read = peer.new_arrays(arrays, names, is_send, stream)
        try:
            while index < len(arrays):
                if self._torch and issubclass(type(arrays[index]), self._torch.Tensor):
                    self._add_tensors()
                    self._tensors += arrays[index : (index := len(read))]
                else:
                    self._add(arrays[index])
                    index += 1
        except (BufferError, TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            name = (names and names[len(read)]) or len(read)
            raise kind(f"array {name} {error}") from None

    def post(
        self, tag: int, header: bytes = b"", probe: _native.Request | None = None
    ) -> _native.Request:
        """Start it."""
        streams = self._streams_to_follow()
        request = self._peer.post(self._read, tag, streams, header, probe)
        if self._tensors and not self._is_send:
            # A backward pass that has saved one of them must raise.
            self._torch.autograd.graph.increment_version(self._tensors)
        return request

    def _streams_to_follow(self) -> tuple[int, ...]:
        if self._stream is not None:
            return (self._stream,)
        if not self._read.has_bytes():
            # Such arrays name no context, and a new thread has none for their stream.
            return ()

        for tensor in self._tensors if self._num_gpu_tensors else ():
            if (gpu := tensor.get_device()) >= 0:
                self._streams.add(_torch_calls(self._torch)[2](gpu))
                break
        if (
            self._num_gpu_tensors < len(self._tensors)
            and self._torch.cuda.is_initialized()
            and any(map(self._torch.Tensor.is_pinned, self._tensors))
        ):
            # A copy with non_blocking=True may still be under way.
            self._streams.add(self._torch.cuda.current_stream().cuda_stream)
        return tuple(self._streams)

    def _add_tensors(self) -> None:
        try:
            self._num_gpu_tensors += self._read.add_tensors(
                self._torch.Tensor, _describe_tensors
            )
        except RuntimeError as error:
            raise ValueError(f"has no memory to transfer: {error}") from None

    def _add(self, array: Any) -> None:
        if interface := getattr(array, "__cuda_array_interface__", None):
            self._add_gpu_array(array, interface)
        elif is_instance(array, "numpy", "generic"):
            # A scalar's own interface differs between releases of NumPy.
            (copy := array.__array__()).setflags(write=False)
            interface = {**copy.__array_interface__, "owner": copy}
            self._add_interface(copy, interface, is_on_gpu=False)
        elif (interface := getattr(array, "__array_interface__", None)) and isinstance(
            interface.get("data"), tuple
        ):
            self._add_interface(array, interface, is_on_gpu=False)
        elif hasattr(array, "__dlpack__"):
            self._add_dlpack(array, is_read_only=False)
        else:
            self._add_buffer(array)

    def _add_gpu_array(self, array: Any, interface: dict[str, Any]) -> None:
        if "stream" not in interface and hasattr(array, "__dlpack__"):
            # JAX computes on streams of its own, which only DLPack can order.
            _refuse_mask(array, interface)
            self._add_dlpack(array, is_read_only=interface["data"][1])
            return

        self._add_interface(array, interface, is_on_gpu=True)

        # None says that no work is pending, but from Numba it means the default stream.
        stream = interface.get("stream", LEGACY_STREAM)
        if stream is not None or hasattr(array, "__cuda_ndarray__"):
            self._streams.add(stream or LEGACY_STREAM)

    def _add_interface(
        self, array: Any, interface: dict[str, Any], is_on_gpu: bool
    ) -> None:
        _refuse_mask(array, interface)
        if not self._is_send and "V" in interface["typestr"]:
            _refuse_some_fields(array)
        (address, is_read_only), strides = interface["data"], interface.get("strides")
        self._read.add_interface(
            interface,
            (address or 0, is_read_only),
            dtypes.of_interface(interface, getattr(array, "dtype", None)),
            tuple(interface["shape"]),
            None if strides is None else tuple(strides),
            is_on_gpu,
        )

    def _add_dlpack(self, array: Any, is_read_only: bool) -> None:
        device, stream = array.__dlpack_device__()[0], None
        if device not in _IS_ON_GPU:
            raise ValueError(f"is on a device of DLPack's type {device}")
        if _IS_ON_GPU[device]:
            # The producer makes this stream wait for its work.
            self._streams.add(stream := self._stream or LEGACY_STREAM)

        try:
            capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:  # From before DLPack 1.0
            capsule = array.__dlpack__(stream=stream)

        # JAX's arrays are immutable, which its capsules do not say.
        is_read_only = is_read_only or is_instance(array, "jax", "Array")
        self._read.add_capsule(capsule, is_read_only, _IS_ON_GPU[device])

    def _add_buffer(self, array: Any) -> None:
        try:
            view = memoryview(array)
        except TypeError:
            raise TypeError(
                f"is a {type(array).__qualname__}, which has no array interface, "
                "DLPack or buffer"
            ) from None
        self._read.add_buffer(view, dtypes.of_buffer(view.format, view.itemsize))

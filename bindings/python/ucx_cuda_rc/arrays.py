# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Turn the arrays of a send or a receive into addresses, sizes and streams."""

from __future__ import annotations

import functools
import math
import sys
from array import array as packed
from collections.abc import Sequence
from typing import Any

from ucx_cuda_rc import dtypes, native, tensors, views
from ucx_cuda_rc.driver import LEGACY_STREAM
from ucx_cuda_rc.handles import stream_handle

# A dtype, by its name or as PyTorch's object, and a shape
_Type = tuple[Any, tuple[int, ...]]

# From this length on, a list of tensors is read faster as a whole.
_LONG = 4


@functools.lru_cache(maxsize=1024)
def _type_text(dtype: Any, shape: tuple[int, ...]) -> bytes:
    """Leave the dtype of plain bytes and a flat shape out, so that they match any."""
    name = str(dtype).removeprefix("torch.")
    names = "" if name == dtypes.BYTES else name, tuple(shape) if len(shape) > 1 else ""
    return "{}\0{}\0".format(*names).encode()


class _Types(dict[_Type, int]):
    """The offset of each type in a text that has each once."""

    def __init__(self) -> None:
        self.text = bytearray()

    def __missing__(self, key: _Type) -> int:
        offset = self[key] = len(self.text)
        self.text += _type_text(*key)
        return offset


def _is_contiguous(
    shape: Sequence[int], strides: Sequence[int], item_size: int
) -> bool:
    if 0 in shape:
        return True
    expected = item_size
    for length, stride in zip(shape[::-1], strides[::-1], strict=True):
        if length != 1 and stride != expected:
            return False
        expected *= length
    return True


class Description:
    """What the C library needs of the arrays, and what must outlive the transfer."""

    def __init__(self, arrays: Any, is_send: bool, stream: Any) -> None:
        arrays = tuple(arrays) if isinstance(arrays, list | tuple) else (arrays,)
        self.owners: list[object] = [arrays, stream]
        self._addresses, self._sizes = packed("Q"), packed("Q")
        self._offsets, self._types = packed("I"), _Types()
        self._are_on_gpu = bytearray()
        self._tensors: list[Any] = []
        self._streams: set[int] = set()
        self._is_send = is_send
        self._stream = None if stream is None else stream_handle(stream)
        self._torch: Any = sys.modules.get("torch")

        if self._torch and len(arrays) >= _LONG:
            self._add_tensors(arrays)
        for index in range(len(self._sizes), len(arrays)):
            try:
                self._add(arrays[index])
            except (BufferError, TypeError, ValueError) as error:
                kind = TypeError if isinstance(error, TypeError) else ValueError
                raise kind(f"array {index} {error}") from None

        if self._stream is not None:
            self._streams = {self._stream}
        elif not any(self._sizes):
            # Such arrays name no context, and a new thread has none for their stream.
            self._streams = set()
        elif self._tensors:
            self._follow_torch()

    def params(self, tag: int) -> native.PostParams:
        """Return the argument of ucx_py_post()."""
        return native.PostParams(
            tag,
            self._is_send,
            len(self._sizes),
            self._addresses.tobytes(),
            self._sizes.tobytes(),
            bytes(self._are_on_gpu),
            self._offsets.tobytes(),
            bytes(self._types.text),
            len(self._types.text),
            len(self._streams),
            packed("Q", self._streams).tobytes(),
        )

    def mark_written(self) -> None:
        """Make a backward pass that has saved a receive's tensor raise."""
        if self._tensors and not self._is_send:
            self._torch.autograd.graph.increment_version(self._tensors)

    def _follow_torch(self) -> None:
        cuda = self._torch.cuda
        for tensor in self._tensors if 1 in self._are_on_gpu else ():
            if tensor.is_cuda:
                self._streams.add(cuda.current_stream(tensor.get_device()).cuda_stream)
                break
        if (
            0 in self._are_on_gpu
            and cuda.is_initialized()
            and any(map(self._torch.Tensor.is_pinned, self._tensors))
        ):
            # A copy with non_blocking=True may still be under way.
            self._streams.add(cuda.current_stream().cuda_stream)

    def _add_tensors(self, arrays: Sequence[Any]) -> None:
        if columns := tensors.columns_of(self._torch, arrays):
            self.owners.append(columns.storages)
            self._tensors += arrays
            self._addresses.fromlist(columns.addresses)
            self._sizes.fromlist(columns.sizes)
            self._are_on_gpu += columns.are_on_gpu
            types = zip(columns.dtypes, columns.shapes, strict=True)
            self._offsets.extend(map(self._types.__getitem__, types))

    def _add(self, array: Any) -> None:
        view, is_on_gpu = self._view_of(array)
        address, shape, strides, dtype, item_size, is_read_only, owner = view
        if strides is not None and not _is_contiguous(shape, strides, item_size):
            raise ValueError("is not contiguous in C order")
        if is_read_only and not self._is_send:
            raise ValueError("is read-only, and cannot be received into")
        self.owners.append(owner)
        self._addresses.append(address)
        self._sizes.append(math.prod(shape) * item_size)
        self._offsets.append(self._types[dtype, shape])
        self._are_on_gpu.append(is_on_gpu)

    def _view_of(self, array: Any) -> tuple[views.View, bool]:
        """Return the view and whether it is on a GPU, and note the array's stream."""
        if self._torch and isinstance(array, self._torch.Tensor):
            self._tensors.append(array)
            return tensors.view_of(self._torch, array), array.is_cuda

        if interface := getattr(array, "__cuda_array_interface__", None):
            return self._view_on_gpu(array, interface), True

        interface = getattr(array, "__array_interface__", None)
        if interface and isinstance(interface.get("data"), tuple):
            return views.view_of_interface(array, interface), False

        if hasattr(array, "__dlpack__"):
            return self._view_of_dlpack(array)

        try:
            return views.view_of_buffer(array), False
        except TypeError:
            raise TypeError(
                f"is a {type(array).__qualname__}, which has no array interface, DLPack "
                "or buffer"
            ) from None

    def _view_on_gpu(self, array: Any, interface: dict[str, Any]) -> views.View:
        view = views.view_of_interface(array, interface)
        if "stream" not in interface and hasattr(array, "__dlpack__"):
            # JAX computes on streams of its own, which only DLPack can order.
            ordered, _ = self._view_of_dlpack(array)
            return ordered._replace(
                is_read_only=view.is_read_only or ordered.is_read_only
            )

        # None says that no work is pending, but from Numba it means the default stream.
        stream = interface.get("stream", LEGACY_STREAM)
        if stream is not None or hasattr(array, "__cuda_ndarray__"):
            self._streams.add(stream or LEGACY_STREAM)
        return view

    def _view_of_dlpack(self, array: Any) -> tuple[views.View, bool]:
        device = array.__dlpack_device__()[0]
        if device in (views.CPU, views.CUDA_HOST):
            return views.view_of_dlpack(array, None), False
        if device not in (views.CUDA, views.CUDA_MANAGED):
            raise ValueError(f"is on a device of DLPack's type {device}")
        self._streams.add(LEGACY_STREAM)
        return views.view_of_dlpack(array, self._stream or LEGACY_STREAM), True

# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Turn the arrays of a send or a receive into addresses, sizes and streams."""

from __future__ import annotations

import math
import operator
import sys
from array import array as packed
from typing import Any

from ucx_cuda_rc import views
from ucx_cuda_rc.driver import LEGACY_STREAM
from ucx_cuda_rc.handles import stream_handle

_NBYTES = operator.attrgetter("nbytes")
_LAYOUT = operator.attrgetter("layout")
_IS_CUDA = operator.attrgetter("is_cuda")


def _is_contiguous(view: views.View) -> bool:
    if view.strides is None or 0 in view.shape:
        return True
    expected = view.item_size
    for length, stride in zip(view.shape[::-1], view.strides[::-1], strict=True):
        if length != 1 and stride != expected:
            return False
        expected *= length
    return True


def _check_tensor(torch: Any, tensor: Any) -> None:
    if not (tensor.is_cuda or tensor.is_cpu):
        raise ValueError(f"is on the device {tensor.device}")
    if tensor.layout != torch.strided or not tensor.is_contiguous():
        raise ValueError("is not contiguous in C order")
    if tensor.is_conj() or tensor.is_neg():
        raise ValueError("is a conjugated or negated view")


class Description:
    """What the C library needs of the arrays, and what must outlive the transfer."""

    def __init__(self, arrays: Any, is_send: bool, stream: Any) -> None:
        arrays = tuple(arrays) if isinstance(arrays, list | tuple) else (arrays,)
        self.owners: list[object] = [arrays, stream]
        self.addresses, self.sizes = packed("Q"), packed("Q")
        self.are_on_gpu = bytearray()
        self.streams: set[int] = set()
        self._is_send = is_send
        self._stream = None if stream is None else stream_handle(stream)

        torch = sys.modules.get("torch")
        if not (torch and arrays and self._add_cuda_tensors(torch, arrays)):
            for index, array in enumerate(arrays):
                try:
                    self._add(torch, array)
                except (TypeError, ValueError) as error:
                    kind = TypeError if isinstance(error, TypeError) else ValueError
                    raise kind(f"array {index} {error}") from None
        if self._stream is not None:
            self.streams = {self._stream}
        elif not any(self.sizes):
            # Such arrays name no context, and a new thread has none for their stream.
            self.streams = set()

    def _add_cuda_tensors(self, torch: Any, tensors: tuple[Any, ...]) -> bool:
        """Take a list of plain CUDA tensors with no Python code for each."""
        tensor = torch.Tensor
        if not (
            {tensor, torch.nn.Parameter}.issuperset(map(type, tensors))
            and all(map(_IS_CUDA, tensors))
            and {torch.strided} == set(map(_LAYOUT, tensors))
            and all(map(tensor.is_contiguous, tensors))
            and not any(map(tensor.is_conj, tensors))
            and not any(map(tensor.is_neg, tensors))
        ):
            return False

        # A tensor can get other memory meanwhile, as a parameter does in model.half().
        self.owners.append(list(map(tensor.untyped_storage, tensors)))
        self.addresses.fromlist(list(map(tensor.data_ptr, tensors)))
        self.sizes.fromlist(list(map(_NBYTES, tensors)))
        self.are_on_gpu += b"\1" * len(tensors)
        self._follow_torch(torch, tensors[0].get_device())
        return True

    def _follow_torch(self, torch: Any, device: int | None) -> None:
        if self._stream is None:
            self.streams.add(torch.cuda.current_stream(device).cuda_stream)

    def _append(self, address: int, size: int, is_on_gpu: bool) -> None:
        self.addresses.append(address)
        self.sizes.append(size)
        self.are_on_gpu.append(is_on_gpu)

    def _add(self, torch: Any, array: Any) -> None:
        if torch and isinstance(array, torch.Tensor):
            _check_tensor(torch, array)
            self.owners.append(array.untyped_storage())
            self._append(array.data_ptr(), array.nbytes, array.is_cuda)
            if array.is_cuda:
                self._follow_torch(torch, array.get_device())
            elif torch.cuda.is_initialized() and array.is_pinned():
                # A copy with non_blocking=True may still be under way.
                self._follow_torch(torch, None)
            return

        view, is_on_gpu = self._view_of(array)
        if not _is_contiguous(view):
            raise ValueError("is not contiguous in C order")
        if view.is_read_only and not self._is_send:
            raise ValueError("is read-only, and cannot be received into")
        self.owners.append(view.owner)
        self._append(view.address, math.prod(view.shape) * view.item_size, is_on_gpu)

    def _view_of(self, array: Any) -> tuple[views.View, bool]:
        """Return the view and whether it is on a GPU, and note the array's stream."""
        if interface := getattr(array, "__cuda_array_interface__", None):
            # None says that no work is pending, and no entry says nothing.
            if (stream := interface.get("stream", LEGACY_STREAM)) is not None:
                self.streams.add(stream)
            return views.view_of_interface(array, interface), True

        interface = getattr(array, "__array_interface__", None)
        if interface and isinstance(interface.get("data"), tuple):
            return views.view_of_interface(array, interface), False

        if hasattr(array, "__dlpack__"):
            device = array.__dlpack_device__()[0]
            if device in (views.CPU, views.CUDA_HOST):
                return views.view_of_dlpack(array, None), False
            if device not in (views.CUDA, views.CUDA_MANAGED):
                raise ValueError(f"is on a device of DLPack's type {device}")
            self.streams.add(LEGACY_STREAM)
            return views.view_of_dlpack(array, self._stream or LEGACY_STREAM), True

        try:
            return views.view_of_buffer(array), False
        except TypeError:
            raise TypeError(
                f"is a {type(array).__qualname__}, which has no array interface, DLPack "
                "or buffer"
            ) from None

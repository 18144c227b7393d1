# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""A collective, from its tensors to the end of its request in libucp_ext."""

from __future__ import annotations

import collections
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

from ucx_cuda_rc.torch import reduction
from ucx_cuda_rc.torch.links import Links
from ucx_cuda_rc.torch.streams import context_of, refuse_capture
from ucx_cuda_rc.torch.tensors import Shape, dense, dtype_name, gpu_of, plain, travels
from ucx_cuda_rc.torch.threads import Threads
from ucx_cuda_rc.torch.tracing import untraced
from ucx_cuda_rc.torch.work import Late, Work, seconds

# As _native.Group.start() takes it. The last member is the tensor that it lies in.
Array = tuple[int, int, bool, str, Shape, Tensor]

# ucp_ext_coll_flags
_HOST_ONLY, _PREMUL = 1, 2

_MIXED = "met one on the GPU"
_REMEDY = (
    "; a second thread calls CPU collectives, and"
    ' "cpu:gloo,cuda:ucxrc" gives each device its own order'
)


class Kind(NamedTuple):
    """A ucp_ext_coll_kind_t."""

    number: int
    name: str
    reduces: bool = False


# Collectives of closed groups, whose tensors another rank may still write
_unreleased: list[Collective] = []


class Queue:
    """A group's collectives, which keep their tensors alive until their release."""

    def __init__(self, links: Links) -> None:
        self.links, self.threads = links, Threads()
        self.works: collections.deque[Collective] = collections.deque()
        # Whether any of them has an output to copy back
        self.has_copies = False
        self._lock = threading.RLock()

    def add(self, work: Collective, has_copies: bool) -> None:
        """Take one that has been started."""
        with self._lock:
            if self.works:
                self.prune()
            self.works.append(work)
            self.has_copies |= has_copies

    def prune(self) -> None:
        """Let go of those whose tensors are free, which they become in order."""
        with self._lock:
            while self.works and self.works[0].is_over():
                self.works.popleft().storages = []
            self.has_copies &= bool(self.works)

    def join(self, is_wanted: Callable[[Collective], bool]) -> None:
        """Wait for some of them."""
        for work in filter(is_wanted, self.works.copy()):
            work.join()

    def close(self, reason: str | None) -> None:
        """Close the group. Without a reason, its collectives run to their end first."""
        if reason is None:
            self.join(lambda _: True)
        self.links.close(reason)
        works = [*_unreleased, *self.works.copy()]
        _unreleased[:] = [work for work in works if not work.handle.is_released()]
        self.works.clear()


@untraced
class Collective(Work):
    """Takes its tensors by input() and output(), and is then started."""

    def __init__(
        self,
        queue: Queue,
        kind: Kind,
        opts: Any,
        tensors: Sequence[Tensor],
        result: Any,
        gpu: int | None = None,
    ) -> None:
        super().__init__(result, gpu_of(tensors) if gpu is None else gpu)
        self._queue, self._kind, self._opts = queue, kind, opts
        self._op, self._factor = reduction.read(opts) if kind.reduces else (0, None)
        self.storages: list[torch.UntypedStorage] = []
        refuse_capture(kind.name, self._gpu)

        self._flags = 0 if self._factor is None else _PREMUL
        if tensors and queue.threads.note(self._gpu is not None):
            self._flags |= _HOST_ONLY

        # A copy with non_blocking=True may still be under way.
        self._followed = self._gpu
        if (
            self._gpu is None
            and torch.cuda.is_initialized()
            and any(map(Tensor.is_pinned, tensors))
        ):
            self._followed = torch.cuda.current_device()

    def _hold(self, tensor: Tensor, is_copied: bool = False) -> torch.UntypedStorage:
        # A tensor can get other memory meanwhile, as in model.half().
        storage = tensor.untyped_storage()
        if is_copied or self._queue.has_copies:
            # A copy is made outside the order of the collectives on this memory.
            self._queue.join(lambda work: any(s is storage for s in work.storages))
        self.storages.append(storage)
        return storage

    def _array(self, tensor: Tensor, shape: Shape | None) -> Array:
        storage, address, length = self._hold(tensor), tensor.data_ptr(), tensor.nbytes
        if length and address + length > storage.data_ptr() + storage.nbytes():
            raise ValueError(
                "ucxrc: a tensor reaches past its storage, which was freed or shrunk"
            )
        shape = tensor.shape if shape is None else shape
        return address, length, tensor.is_cuda, dtype_name(tensor.dtype), shape, tensor

    def input(self, tensor: Tensor, shape: Shape | None = None) -> Array:
        """Return the array of a tensor to read. It may count as of another shape."""
        tensor = plain(tensor)
        if self._factor is not None:
            self._hold(tensor, is_copied=True)
            tensor = reduction.scaled(tensor, self._factor)
        elif not travels(tensor):
            self._hold(tensor, is_copied=True)
            tensor = dense(tensor)
        return self._array(tensor, shape)

    def output(self, tensor: Tensor, shape: Shape | None = None) -> Array:
        """Do the same for a tensor to write."""
        tensor = plain(tensor)
        if not travels(tensor):
            self._hold(tensor, is_copied=True)
            self._copies += ((tensor, tensor := dense(tensor)),)
        return self._array(tensor, shape)

    def in_place(self, tensors: Sequence[Tensor]) -> tuple[list[Array], list[Array]]:
        """Return the inputs and the outputs, for tensors that are both."""
        outputs = [self.output(tensor) for tensor in tensors]
        if self._factor is None:
            return outputs, outputs
        return [self.input(tensor) for tensor in tensors], outputs

    def _apart(self, inputs: list[Array]) -> list[Array]:
        """Return the same arrays in copies of their tensors."""
        shifts = {}
        for *_, tensor in inputs:
            if tensor not in shifts:
                self._hold(tensor, is_copied=True)
                shifts[tensor] = self._array(dense(tensor), None)[0] - tensor.data_ptr()
        return [(array[0] + shifts[array[-1]], *array[1:]) for array in inputs]

    def start(self, inputs: list[Array], outputs: list[Array], root: int = 0) -> Work:
        """Queue it, and wait for it unless the options say otherwise."""
        queue, gpu, opts = self._queue, self._followed, self._opts
        try:
            handle = queue.links.group.start(
                self._kind.number,
                self._op,
                root,
                inputs,
                outputs,
                0 if gpu is None else context_of(gpu),
                0 if gpu is None else torch._C._cuda_getCurrentRawStream(gpu),
                seconds(getattr(opts, "timeout", None)) or queue.links.timeout,
                self._flags,
            )
        except ValueError as error:
            raise ValueError(f"ucxrc: {error}") from None
        except (ConnectionError, RuntimeError) as error:
            raise dist.DistBackendError(f"ucxrc: {error}") from None
        if handle is None:
            return self.start(self._apart(inputs), outputs, root)

        # Options that C++ has passed end with its call.
        self.handle, self._opts = handle, None
        if not getattr(opts, "asyncOp", True):
            self._wait_or_abort()
            return self
        queue.add(self, bool(self._copies))
        if self._copies:
            self._watch()
        return self

    def _wait_or_abort(self) -> None:
        queue = self._queue
        try:
            self.handle.wait(math.inf)
            self._conclude()
        except BaseException as error:
            # The caller will take the tensors for its own again.
            self._copies = ()
            queue.add(self, has_copies=False)
            queue.links.group.close(f"{type(error).__name__} ended its call")
            raise
        self._has_ended, self.storages = True, []
        if queue.has_copies:
            # An earlier one's result may not have been copied back yet.
            queue.join(lambda work: work.handle.is_released())

    def is_over(self) -> bool:
        """Tell whether nothing will touch its tensors any more."""
        return self.handle.is_released() and not self._copies

    def _await(self, timeout: float | None) -> bool:
        return self.handle.wait(math.inf if timeout is None else timeout)

    def _conclude(self) -> None:
        try:
            if failure := self.handle.failure():
                reason, is_late = failure
                reason += _REMEDY if _MIXED in reason else ""
                raise (Late if is_late else dist.DistBackendError)(f"ucxrc: {reason}")
            if self._copies:
                self._copy_back()
        finally:
            self._copies = ()
            if self._queue.works:
                self._queue.prune()

    def _watch(self) -> None:
        if not self._is_watched:
            self._is_watched = True
            if self.handle.notify(self._end):
                self._end()


def pieces(
    array: Array, shapes: Sequence[Shape], lengths: Sequence[int]
) -> list[Array]:
    """Cut an array into consecutive ones of so many bytes."""
    address, _, is_on_gpu, dtype, _, tensor = array
    arrays = []
    for shape, length in zip(shapes, lengths, strict=True):
        arrays.append((address, length, is_on_gpu, dtype, shape, tensor))
        address += length
    return arrays


def equal_pieces(array: Array, count: int) -> list[Array]:
    """Cut an array into so many, each of which takes its shape."""
    return pieces(array, [array[4]] * count, [array[1] // count] * count)

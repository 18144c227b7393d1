# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""A collective, from its tensors to the end of its request in libucp_ext."""

from __future__ import annotations

import collections
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch.distributed as dist
from torch import Tensor

from ucx_cuda_rc import _native
from ucx_cuda_rc.arrays import _describe_tensors
from ucx_cuda_rc.driver import context_of
from ucx_cuda_rc.torch import reduction
from ucx_cuda_rc.torch.links import Links
from ucx_cuda_rc.torch.streams import find_gpus, raw_stream, refuse_capture
from ucx_cuda_rc.torch.tensors import Shape, dense, gpu_of, plain, travels
from ucx_cuda_rc.torch.threads import Threads
from ucx_cuda_rc.torch.tracing import untraced
from ucx_cuda_rc.torch.work import Late, Work, seconds

# A tensor, or how to cut one into arrays, as _native.Group.start() takes it
Part = Tensor | tuple[Tensor, Shape, int | list[int]]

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
                self.works.popleft().owners = []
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


def _tensors_of(parts: Sequence[Part]) -> list[Tensor]:
    return [part[0] if isinstance(part, tuple) else part for part in parts]


def _replaced(parts: Sequence[Part], replace: Callable[[Tensor], Tensor]) -> list[Part]:
    return [
        (replace(part[0]), part[1], part[2])
        if isinstance(part, tuple)
        else replace(part)
        for part in parts
    ]


@untraced
class Collective(Work):
    """Queues itself, and waits unless its options say otherwise.

    Each line that contiguous GPU tensors pass through shows in a small collective's time.
    """

    handle: _native.Collective

    def __init__(
        self,
        queue: Queue,
        kind: Kind,
        opts: Any,
        inputs: list[Any],
        outputs: list[Any],
        result: Any,
        root: int = 0,
    ) -> None:
        op, factor = reduction.read(opts) if kind.reduces else (0, None)
        flags, parts = 0 if factor is None else _PREMUL, outputs or inputs
        first: Any = parts[0] if parts else None
        first = first[0] if type(first) is tuple else first
        gpu = followed = first.get_device() if parts else -1
        if gpu < 0:
            # Where the first tensor is on a GPU, libucp_ext checks the rest.
            gpu, followed = find_gpus(kind.name, opts, _tensors_of(outputs + inputs))
        if parts and queue.threads.note(gpu is not None):
            flags |= _HOST_ONLY

        super().__init__(result, gpu)
        self._queue = queue
        self.owners: list[Any] = []
        timeout = seconds(getattr(opts, "timeout", None)) or queue.links.timeout
        call = (
            kind.number,
            op,
            root,
            0 if followed is None else context_of(followed),
            0 if followed is None else raw_stream(followed),
            timeout,
            flags,
        )

        handle = None
        if factor is None and not queue.has_copies:
            try:
                handle = self._start(call, inputs, outputs)
            except (TypeError, ValueError):
                # Copies of the tensors may do. If not, the error comes again.
                handle = None
        if handle is None:
            refuse_capture(kind.name, gpu)
            inputs, outputs = self._travelling(kind, inputs, outputs, factor)
            handle = self._start(call, inputs, outputs)
            handle = handle or self._start(call, self._apart(inputs), outputs)
            assert handle is not None

        self.handle = handle
        if not getattr(opts, "asyncOp", True):
            self._wait_or_abort()
            return
        queue.add(self, bool(self._copies))
        if self._copies:
            self._watch()

    def _start(
        self, call: _native._Call, inputs: list[Part], outputs: list[Part]
    ) -> _native.Collective | None:
        group = self._queue.links.group
        try:
            return group.start(call, inputs, outputs, _describe_tensors, self.owners)
        except (TypeError, ValueError) as error:
            raise type(error)(f"ucxrc: {error}") from None
        except (ConnectionError, RuntimeError) as error:
            raise dist.DistBackendError(f"ucxrc: {error}") from None

    def _follow_users(self, tensor: Tensor) -> None:
        """Wait for the collectives on its memory, as a copy is outside their order."""
        storage = tensor.untyped_storage()
        self._queue.join(lambda work: any(each is storage for each in work.owners))
        self.owners.append(storage)

    def _travelling(
        self,
        kind: Kind,
        inputs: list[Part],
        outputs: list[Part],
        factor: Tensor | float | None,
    ) -> tuple[list[Part], list[Part]]:
        """Return the same parts, with a copy of each tensor that needs one."""
        gpu_of(_tensors_of(outputs + inputs))

        def travelling(tensor: Tensor, is_written: bool = False) -> Tensor:
            tensor = plain(tensor)
            is_scaled = factor is not None and not is_written
            if is_scaled or self._queue.has_copies or not travels(tensor):
                self._follow_users(tensor)
            if factor is not None and is_scaled:
                return reduction.scaled(tensor, factor)
            if travels(tensor):
                return tensor
            copy = dense(tensor)
            self._copies += ((tensor, copy),) * is_written
            return copy

        if inputs is outputs and factor is None:
            # The root of a broadcast writes nothing.
            both = _replaced(outputs, lambda tensor: travelling(tensor, kind.reduces))
            return both, both
        written = _replaced(outputs, lambda tensor: travelling(tensor, is_written=True))
        return _replaced(inputs, travelling), written

    def _apart(self, inputs: list[Part]) -> list[Part]:
        """Return copies of inputs that the outputs overlap."""
        for tensor in _tensors_of(inputs):
            self._follow_users(tensor)
        return _replaced(inputs, dense)

    def _wait_or_abort(self) -> None:
        queue = self._queue
        try:
            self.handle.wait(math.inf)
            if self._copies or queue.works or self.handle.failure():
                self._conclude()
        except BaseException as error:
            # The caller will take the tensors for its own again.
            self._copies = ()
            queue.add(self, has_copies=False)
            queue.links.group.close(f"{type(error).__name__} ended its call")
            raise
        self._has_ended = True
        self.owners.clear()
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

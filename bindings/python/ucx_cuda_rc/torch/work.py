# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The handles that operations return."""

from __future__ import annotations

import sys
import threading
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import WorkResult

from ucx_cuda_rc.torch.futures import Future, completed_for_cpp, may_be_fp16_hook
from ucx_cuda_rc.torch.streams import aside
from ucx_cuda_rc.torch.tools import is_profiling, profiled
from ucx_cuda_rc.torch.tracing import untraced


class Late(dist.DistBackendError):
    """The group's timeout has passed."""


def seconds(timeout: timedelta | None) -> float | None:
    """Convert a timeout. PyTorch marks an absent one by zero or less."""
    value = timeout.total_seconds() if timeout else 0
    return value if value > 0 else None


def _outcome(error: BaseException | None) -> int:
    """Return the number of a WorkResult, as NCCL's futures hold it."""
    if error is None:
        return WorkResult.SUCCESS.value
    is_late = isinstance(error, Late)
    return WorkResult.TIMEOUT.value if is_late else WorkResult.COMM_ERROR.value


@untraced
class Work(dist.Work):
    """An operation. The first thread to find that it is done ends it."""

    _has_ended = _is_watched = False
    _error: BaseException | None = None
    # Each output that cannot travel, with the copy that does
    _copies: tuple[tuple[Tensor, Tensor], ...] = ()

    def __init__(self, result: Any, gpu: int | None) -> None:
        super().__init__()
        self._result, self._gpu = result, gpu
        # The future of the tensors under True, and that of the outcome under False
        self._futures: dict[bool, Future] = {}
        self._lock = threading.Lock()

    def _await(self, timeout: float | None) -> bool:
        """Wait, and tell whether it is done. Several threads may do so at once."""
        raise NotImplementedError

    def _conclude(self) -> None:
        """Raise if it has failed, and otherwise put its data in place."""
        raise NotImplementedError

    def _watch(self) -> None:
        """See to it that it ends although nobody waits."""
        if not self._is_watched:
            self._is_watched = True
            threading.Thread(target=self.join, name="ucxrc-future", daemon=True).start()

    def _copy_back(self) -> None:
        # Only in this mode can every tensor be written to, inference tensors too.
        with aside(self._gpu), torch.inference_mode():
            for tensor, copy in self._copies:
                tensor.data.copy_(copy)
            if self._gpu is not None:
                # The allocator does not know that this stream uses the copies.
                torch.cuda.current_stream().synchronize()
        self._copies = ()

    def _end(self) -> None:
        with self._lock:
            if self._has_ended:
                return
            try:
                self._conclude()
            except (RuntimeError, ValueError) as error:
                self._error = error
            self._has_ended, futures = True, self._futures.copy()
        for has_tensors, future in futures.items():
            self._resolve(future, has_tensors)

    def _resolve(self, future: Future, has_tensors: bool) -> None:
        if not has_tensors:
            future.set_result(_outcome(self._error))
        elif self._error is None:
            future.set_result(self._result)
        else:
            future.fail(self._error)

    def join(self, timeout: float | None = None) -> bool:
        """Wait, and tell whether the operation has ended, in whichever way."""
        if not self._has_ended and self._await(timeout):
            self._end()
        return self._has_ended

    def wait(self, timeout: timedelta | None = None) -> bool:
        if not self._has_ended:
            limit = seconds(timeout)
            join = profiled("wait", self.join) if is_profiling() else self.join
            if not join(limit):
                raise dist.DistBackendError(
                    f"ucxrc: the operation is still under way after {limit:g} s"
                )
        if self._error is not None:
            raise self._error
        return True

    def synchronize(self) -> None:
        self.wait()

    def block_current_stream(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        return self.join(0)

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> BaseException | None:
        return self._error if self.is_completed() else None

    def result(self) -> Any:
        self.wait()
        return self._result

    def get_future(self) -> Any:
        if may_be_fp16_hook(sys._getframe().f_back, self._result):
            # DDP's built-in hook needs a kind of future that Python cannot end later.
            return completed_for_cpp(self.result())
        return self._future(has_tensors=True)

    def get_future_result(self) -> Future:
        return self._future(has_tensors=False)

    def _future(self, has_tensors: bool) -> Future:
        with self._lock:
            if has_tensors in self._futures:
                return self._futures[has_tensors]
            future = self._futures[has_tensors] = Future(self._gpu)
            has_ended = self._has_ended
        if has_ended:
            self._resolve(future, has_tensors)
        else:
            self._watch()
        return future


@untraced
class Batch(Work):
    """The operations that were started under a coalescing manager."""

    def __init__(self, works: Sequence[Work]) -> None:
        gpus = [work._gpu for work in works if work._gpu is not None]
        results = [item for work in works for item in work._result]
        super().__init__(results, gpus[0] if gpus else None)
        self._works = works

    def _await(self, timeout: float | None) -> bool:
        return all(work.join(timeout) for work in self._works)

    def _conclude(self) -> None:
        for work in self._works:
            work.wait()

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
from torch._C._distributed_c10d import WorkResult

from ucx_cuda_rc.driver import relaxed_capture
from ucx_cuda_rc.torch.futures import Future, completed_for_cpp, may_be_fp16_hook
from ucx_cuda_rc.torch.streams import adopt, side_stream
from ucx_cuda_rc.torch.tracing import untraced


def seconds(timeout: timedelta | None) -> float | None:
    """Convert a timeout. PyTorch marks an absent one by zero or less."""
    value = timeout.total_seconds() if timeout else 0
    return value if value > 0 else None


def _outcome(error: BaseException | None) -> int:
    """Return the number of a WorkResult, as NCCL's futures hold it."""
    if error is None:
        return WorkResult.SUCCESS.value
    is_late = isinstance(error.__cause__, TimeoutError)
    return WorkResult.TIMEOUT.value if is_late else WorkResult.COMM_ERROR.value


@untraced
class Work(dist.Work):
    """An operation, which whoever runs it ends with finish()."""

    def __init__(self, result: Any, gpu: int | None, done: bool = False) -> None:
        super().__init__()
        self._result, self._gpu = result, gpu
        self._error: BaseException | None = None
        # The future of the tensors under True, and that of the outcome under False
        self._futures: dict[bool, Future] = {}
        self._lock = threading.Lock()
        self._ended = None if done else threading.Event()

    def finish(self, error: BaseException | None) -> None:
        """End the operation. Its data must be in memory."""
        assert self._ended is not None
        with self._lock:
            self._error, futures = error, dict(self._futures)
            self._ended.set()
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
        return self._ended is None or self._ended.wait(timeout)

    def wait(self, timeout: timedelta | None = None) -> bool:
        if not self.join(seconds(timeout)):
            raise dist.DistBackendError(
                f"ucxrc: the operation is still under way after {seconds(timeout):g} s"
            )
        if self._error is not None:
            raise self._error
        return True

    def synchronize(self) -> None:
        self.wait()

    def block_current_stream(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        return self._ended is None or self._ended.is_set()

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
            if has_tensors not in self._futures:
                # A future that knows its GPU orders the kernels of its callbacks.
                gpus: list[int | str | torch.device] = []
                if has_tensors and self._gpu is not None:
                    gpus.append(torch.device("cuda", self._gpu))
                future = self._futures[has_tensors] = Future(devices=gpus)
                if Work.is_completed(self):
                    self._resolve(future, has_tensors)
                else:
                    self._watch()
            return self._futures[has_tensors]

    def _watch(self) -> None:
        """See to it that finish() is called although nobody waits."""


@untraced
class Driven(Work):
    """An operation that no thread runs: the first to wait for it ends it."""

    def __init__(self, result: Any, gpu: int | None) -> None:
        super().__init__(result, gpu)
        self._turn = threading.Lock()

    def _ready(self) -> bool:
        raise NotImplementedError

    def _complete(self, timeout: float | None) -> None:
        raise NotImplementedError

    def join(self, timeout: float | None = None) -> bool:
        if not self._turn.acquire(timeout=-1 if timeout is None else timeout):
            return False
        try:
            if not super().is_completed():
                try:
                    self._complete(timeout)
                except (RuntimeError, ValueError) as error:
                    self.finish(error)
                else:
                    self.finish(None)
        finally:
            self._turn.release()
        return True

    def is_completed(self) -> bool:
        return super().is_completed() or (self._ready() and self.join())

    def _watch(self) -> None:
        threading.Thread(target=self._drive, name="ucxrc-future", daemon=True).start()

    def _drive(self) -> None:
        with relaxed_capture():
            if self._gpu is not None:
                # The future records an event, which the legacy stream may not take.
                adopt(side_stream(self._gpu))
            self.join()


@untraced
class Batch(Driven):
    """The operations that were started under a coalescing manager."""

    def __init__(self, works: Sequence[Work]) -> None:
        gpus = [work._gpu for work in works if work._gpu is not None]
        results = [item for work in works for item in work._result]
        super().__init__(results, gpus[0] if gpus else None)
        self._works = works

    def _ready(self) -> bool:
        return all(work.is_completed() for work in self._works)

    def _complete(self, timeout: float | None) -> None:
        for work in self._works:
            work.wait(timedelta(seconds=timeout or 0))

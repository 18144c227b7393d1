# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The handles that operations return."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, NoReturn

import torch
import torch.distributed as dist

from ucx_cuda_rc.driver import relaxed_capture
from ucx_cuda_rc.torch.streams import adopt, side_stream
from ucx_cuda_rc.torch.tracing import untraced


def seconds(timeout: timedelta | None) -> float | None:
    """Convert a timeout. PyTorch marks an absent one by zero or less."""
    value = timeout.total_seconds() if timeout else 0
    return value if value > 0 else None


class _FutureError(RuntimeError):
    def __reduce__(self) -> NoReturn:
        # DDP's C++ takes an exception for a result, and pickles it to find the tensors.
        raise RuntimeError(*self.args)


@untraced
class _Future(torch.futures.Future):
    """Runs callbacks in the caller's thread, once the operation has ended.

    DDP's hooks start collectives in their callbacks. From the group's thread, those
    would come in a different order on each rank.
    """

    def _settle(self) -> None:
        try:
            self.wait()
        except RuntimeError:
            # The callback gets the error from the future.
            return

    def then(self, callback: Callable[[Any], Any]) -> Any:
        self._settle()
        return super().then(callback)

    def add_done_callback(self, callback: Callable[[Any], None]) -> None:
        self._settle()
        super().add_done_callback(callback)


@untraced
class Work(dist.Work):
    """An operation, which whoever runs it ends with finish()."""

    def __init__(self, result: Any, gpu: int | None, done: bool = False) -> None:
        super().__init__()
        self._result, self._gpu = result, gpu
        self._error: BaseException | None = None
        self._future: _Future | None = None
        self._lock = threading.Lock()
        self._ended = None if done else threading.Event()

    def finish(self, error: BaseException | None) -> None:
        """End the operation. Its data must be in memory."""
        assert self._ended is not None
        with self._lock:
            self._error, future = error, self._future
            self._ended.set()
        if future is not None:
            self._resolve(future)

    def _resolve(self, future: _Future) -> None:
        if self._error is None:
            future.set_result(self._result)
        else:
            future.set_exception(_FutureError(str(self._error)))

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
        with self._lock:
            if self._future is None:
                # A future that knows its GPU orders the kernels of its callbacks.
                gpus = [] if self._gpu is None else [torch.device("cuda", self._gpu)]
                self._future = _Future(devices=gpus)
                if Work.is_completed(self):
                    self._resolve(self._future)
                else:
                    self._watch()
            return self._future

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

# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The futures of operations, in the forms that DDP's hooks need."""

from __future__ import annotations

from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn

import torch
from torch import Tensor

from ucx_cuda_rc.torch.tracing import untraced


class _FutureError(RuntimeError):
    def __reduce__(self) -> NoReturn:
        # DDP's C++ takes an exception for a result, and pickles it to find the tensors.
        raise RuntimeError(*self.args)


@untraced
class Future(torch.futures.Future[Any]):
    """Runs callbacks in the caller's thread, once the operation has ended.

    DDP's hooks start collectives in their callbacks. From the group's thread, those
    would come in a different order on each rank.
    """

    def __init__(self, gpu: int | None) -> None:
        # Its data is in memory when it ends, so it needs none of a GPU's events.
        super().__init__()
        self._gpu = gpu

    def fail(self, error: BaseException) -> None:
        """Make whoever waits for it raise the error's text."""
        self.set_exception(_FutureError(str(error)))

    def _settle(self) -> Any:
        try:
            return self.wait()
        except RuntimeError:
            # The callback gets the error from the future.
            return None

    def then(self, callback: Callable[[Any], Any]) -> Any:
        value = self._settle()
        if self._gpu is None:
            return super().then(callback)

        # A future that knows its GPU orders the kernels of its callbacks, and keeps the
        # allocator from reusing its value's tensors before those kernels have run.
        ordering = torch.futures.Future[Any](devices=[torch.device("cuda", self._gpu)])
        ordering.set_result(value)
        return ordering.then(lambda _: callback(self))

    def add_done_callback(self, callback: Callable[[Any], None]) -> None:
        self._settle()
        super().add_done_callback(callback)


def may_be_fp16_hook(caller: FrameType | None, result: Any) -> bool:
    """Tell whether C++ asks for the future of one float16 tensor.

    From C++, the frame is none, or that of code which asks for no future itself.
    """
    match result:
        case [Tensor(dtype=torch.float16)]:
            return caller is None or "get_future" not in caller.f_code.co_names
    return False


def completed_for_cpp(tensors: list[Tensor]) -> Any:
    """Return a future that holds a TensorList, where a Future holds a Python object."""
    # Outside TorchScript, this calls the function at once and infers the type.
    return torch._C.fork(lambda: tensors)

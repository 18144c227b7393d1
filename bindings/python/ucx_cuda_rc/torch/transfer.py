# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""A send or a receive between two ranks."""

from __future__ import annotations

import torch
from torch import Tensor

from ucx_cuda_rc.driver import relaxed_capture
from ucx_cuda_rc.torch.links import Links
from ucx_cuda_rc.torch.streams import refuse_capture, side_stream
from ucx_cuda_rc.torch.tensors import copy_back, dense, gpu_of, plain
from ucx_cuda_rc.torch.tracing import untraced
from ucx_cuda_rc.torch.work import Driven


@untraced
class Transfer(Driven):
    """A send or a receive, whose dtypes and shapes the worker compares."""

    def __init__(
        self, links: Links, sends: bool, tensors: list[Tensor], rank: int, tag: int
    ) -> None:
        aliases = [plain(tensor) for tensor in tensors]
        super().__init__(tensors, gpu_of(aliases))
        self._links, self._sends, self._rank = links, sends, rank
        self._what = "send" if sends else "recv"
        refuse_capture(self._what, self._gpu)
        arrays = [dense(tensor) for tensor in aliases]
        self._copies = [
            (tensor, array)
            for tensor, array in zip(aliases, arrays, strict=True)
            if not sends and array is not tensor
        ]

        # As in collectives, dimensions of size 1 do not count.
        arrays = [array.squeeze() if 1 in array.shape else array for array in arrays]
        self._request = links.post(sends, rank, arrays, tag)

    def _ready(self) -> bool:
        return self._request.done()

    def _complete(self, timeout: float | None) -> None:
        posted = [(self._rank, self._request)]
        self._links.wait(self._what, posted, timeout or self._links.timeout)
        if not self._copies:
            return
        tensors, copies = zip(*self._copies, strict=True)
        with torch.inference_mode():
            if self._gpu is None:
                copy_back(tensors, copies)
            else:
                with relaxed_capture(), torch.cuda.stream(side_stream(self._gpu)):
                    copy_back(tensors, copies)
                    # The allocator does not know that this stream uses the copies.
                    side_stream(self._gpu).synchronize()
        self._copies = []

    def source_rank(self) -> int:
        return self._links.rank if self._sends else self._rank

    _source_rank = source_rank

# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""A send or a receive between two ranks."""

from __future__ import annotations

import torch
from torch import Tensor

from ucx_cuda_rc import Request
from ucx_cuda_rc.driver import relaxed_capture
from ucx_cuda_rc.torch.calls import can_receive, contrast, forms
from ucx_cuda_rc.torch.links import Links
from ucx_cuda_rc.torch.streams import refuse_capture, side_stream
from ucx_cuda_rc.torch.tensors import copy_back, flatten, gpu_of, plain
from ucx_cuda_rc.torch.tracing import untraced
from ucx_cuda_rc.torch.work import Driven

# The bytes in which a tensor's dtype and shape travel with it
_LABEL_SIZE = 128

# Its destructor runs wherever a work is dropped, in a compiled function too.
untraced(Request)


@untraced
class Transfer(Driven):
    """A send or a receive. The receiver checks the dtypes and shapes."""

    def __init__(
        self, links: Links, sends: bool, tensors: list[Tensor], rank: int, tag: int
    ) -> None:
        aliases = [plain(tensor) for tensor in tensors]
        super().__init__(tensors, gpu_of(aliases))
        self._links, self._sends, self._rank = links, sends, rank
        self._what = "send" if sends else "recv"
        refuse_capture(self._what, self._gpu)
        rows = [flatten(tensor) for tensor in aliases]
        self._copies = [
            (tensor, row)
            for tensor, row in zip(aliases, rows, strict=True)
            if not sends and row.data_ptr() != tensor.data_ptr()
        ]

        self._forms = [form[:_LABEL_SIZE] for form in forms(aliases)]
        labels = "".join(form.ljust(_LABEL_SIZE) for form in self._forms)
        self._labels = bytearray(labels.encode())
        arrays = [row.view(torch.uint8) for row in rows]
        self._request = links.post(sends, rank, [*arrays, self._labels], tag)

    def _ready(self) -> bool:
        return self._request.done()

    def _check_labels(self) -> None:
        text = self._labels.decode()
        starts = range(0, len(text), _LABEL_SIZE)
        sent = [text[start : start + _LABEL_SIZE].rstrip() for start in starts]
        if sent != self._forms and not all(map(can_receive, sent, self._forms)):
            send, recv = contrast(["send", *sent], ["recv", *self._forms])
            names = self._links.names
            raise ValueError(
                f"ucxrc: {names[self._rank]} called {send}"
                f" and {names[self._links.rank]} called {recv}"
            )

    def _complete(self, timeout: float | None) -> None:
        posted = [(self._rank, self._request)]
        self._links.wait(self._what, posted, timeout or self._links.timeout)
        if not self._sends:
            self._check_labels()
        if not self._copies:
            return
        tensors, rows = zip(*self._copies, strict=True)
        with torch.inference_mode():
            if self._gpu is None:
                copy_back(tensors, rows)
            else:
                with relaxed_capture(), torch.cuda.stream(side_stream(self._gpu)):
                    copy_back(tensors, rows)
                    # The allocator does not know that this stream uses the rows.
                    side_stream(self._gpu).synchronize()
        self._copies = []

    def source_rank(self) -> int:
        return self._links.rank if self._sends else self._rank

    _source_rank = source_rank

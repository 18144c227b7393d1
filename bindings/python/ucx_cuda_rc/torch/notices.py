# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Ranks that wait tell each other what they have called, to find out why they wait."""

from __future__ import annotations

import struct
from typing import NamedTuple

from ucx_cuda_rc.torch.links import NOTICE, AnyRequest, Links, Posted

# The words of some 800 tensors fit. A notice loses those beyond, but its tag has them.
_LAYOUT = struct.Struct("<QQ?16384s")


class Notice(NamedTuple):
    """The collective that a rank is in, as one other rank must see it."""

    number: int
    tag: int
    is_on_gpu: bool
    words: tuple[str, ...]


class Notices:
    """Holds the latest notice of each rank. Up to one is on its way to each."""

    def __init__(self, links: Links) -> None:
        self.heard: dict[int, Notice] = {}
        self._links = links
        self._sends: dict[int, tuple[AnyRequest, int]] = {}
        self._receives: dict[int, tuple[AnyRequest, bytearray]] = {}

    def tell(self, rank: int, notice: Notice) -> None:
        """Send it once, but not before the rank has taken the previous one."""
        request, number = self._sends.get(rank, (None, None))
        if request is None or (number != notice.number and request.done()):
            data = _LAYOUT.pack(*notice[:-1], "\n".join(notice.words).encode())
            request = self._links.post(True, rank, [data], NOTICE)
            self._sends[rank] = request, notice.number

    def listen(self, rank: int) -> Posted:
        """Take in a notice that has come, and return the receive for the next one."""
        if rank in self._receives:
            request, data = self._receives[rank]
            if not request.done():
                return [(rank, request)]
            try:
                request.wait(0)
            except ConnectionError:
                # The rank may have done its part, and have left.
                return [(rank, request)]
            number, tag, is_on_gpu, text = _LAYOUT.unpack(data)
            words = tuple(text.rstrip(b"\0").decode().split("\n"))
            self.heard[rank] = Notice(number, tag, is_on_gpu, words)

        data = bytearray(_LAYOUT.size)
        request = self._links.post(False, rank, [data], NOTICE)
        self._receives[rank] = request, data
        return [(rank, request)]

# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The messages of one collective, which match only if the ranks' calls do.

A message's tag is a digest of the call, so the check takes no message of its own, and
no data moves between ranks that disagree. Those wait, and then compare their notices.
"""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Iterable, Sequence

from torch import Tensor

from ucx_cuda_rc.torch.calls import Call, contrast
from ucx_cuda_rc.torch.links import COLLECTIVE, Links, Posted
from ucx_cuda_rc.torch.notices import Notice, Notices

# The tensors of one message for each rank. An empty list stands for no message.
Messages = Sequence[list[Tensor]]


@functools.lru_cache(4096)
def _digest(words: tuple[str, ...]) -> int:
    text = "\n".join(words).encode()
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest())


class Exchange:
    """Runs the rounds of a collective.

    A message that has completed tells both its ends that they agree. A collective must
    have enough of them for each rank to learn that of all the others.
    """

    def __init__(
        self,
        links: Links,
        notices: Notices,
        call: Call,
        number: int,
        timeout: float,
        is_on_gpu: bool,
    ) -> None:
        self.rank, self.size = links.rank, links.size
        self.others = [rank for rank in range(self.size) if rank != self.rank]
        self._links, self._notices, self._timeout = links, notices, timeout
        self._call, self._number, self._is_on_gpu = call, number, is_on_gpu
        self._refuses_gpu = False
        self._posted: Posted = []

    def refuse_gpu(self) -> None:
        """Fail the group if a rank has GPU tensors, which tags alone let pass."""
        self._refuses_gpu = True
        while unheard := self._compare():
            self._wait(unheard[:1])

    def _words(self, rank: int) -> tuple[str, ...]:
        return self._call.shared_with(rank, self.rank, self._links.names)

    def _tag(self, rank: int) -> int:
        return COLLECTIVE | (_digest(self._words(rank)) + self._number) % COLLECTIVE

    def meet(self, ranks: Iterable[int]) -> None:
        """Add an empty message with each of these ranks to the next round."""
        for rank in ranks:
            request = self._links.post(self.rank < rank, rank, [], self._tag(rank))
            self._posted.append((rank, request))

    def __call__(self, sends: Messages = (), receives: Messages = ()) -> None:
        """Run one round with the other ranks. This rank's own entries are ignored."""
        links = self._links
        posted, self._posted = self._posted, []
        links.check()
        for sending, messages in ((True, sends), (False, receives)):
            for rank, tensors in enumerate(messages):
                if tensors and rank != self.rank:
                    request = links.post(sending, rank, tensors, self._tag(rank))
                    posted.append((rank, request))
        self._wait(posted)

    def _wait(self, posted: Posted) -> None:
        links = self._links
        try:
            links.wait(self._call.words[0], posted, self._timeout, self._compare)
        except ValueError as error:  # The workers have found shapes that differ.
            cause = str(error).removeprefix("ucxrc: ")
            links.close_for(f"{links.names[self.rank]}'s {cause}")
            links.check()

    def _compare(self) -> Posted:
        """Swap notices, and fail the group if they differ. Return those still due."""
        unheard: Posted = []
        for rank in self.others:
            tag, words = self._tag(rank), self._words(rank)
            ours = Notice(self._number, tag, self._is_on_gpu, words)
            self._notices.tell(rank, ours)
            receive = self._notices.listen(rank)
            theirs = self._notices.heard.get(rank)
            if theirs is None or theirs.number != ours.number:
                unheard += receive
            elif dispute := self._dispute(ours, theirs, rank):
                self._links.close_for(dispute)
        return unheard

    def _dispute(self, ours: Notice, theirs: Notice, rank: int) -> str | None:
        here, there = self._links.names[self.rank], self._links.names[rank]
        if ours.tag != theirs.tag:
            first, second = contrast(ours.words, theirs.words)
            return f"{here} called {first} and {there} called {second}"
        if self._refuses_gpu and theirs.is_on_gpu:
            return (
                f"a second thread's {ours.words[0]} on the CPU of {here} met one on the"
                f' GPU of {there}; "cpu:gloo,cuda:ucxrc" gives each device its own order'
            )
        return None

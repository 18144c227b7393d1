# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Put calls into words, so that two ranks agree exactly if their words do."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

# Two calls must fit into the reason with which a peer is closed.
_WIDTH = 86


class Call(NamedTuple):
    """A collective's name and arguments, which are the same on all ranks.

    A share is what only two ranks know of. Those that this rank gives and takes are
    listed by rank, with "" for none.
    """

    words: tuple[str, ...]
    given: Sequence[str] = ()
    taken: Sequence[str] = ()

    def shared_with(self, other: int, own: int, names: list[str]) -> tuple[str, ...]:
        """Return the words that another rank must have for this one."""
        if not (self.given or self.taken):
            return self.words
        ways = (self.given, own, other), (self.taken, other, own)
        return self.words + tuple(
            f"{shares[other]} from {names[source]} to {names[target]}"
            for shares, source, target in (ways if own < other else ways[::-1])
            if shares and shares[other]
        )


@functools.lru_cache(4096)
def form(dtype: torch.dtype, shape: tuple[int, ...]) -> str:
    """Name a dtype and a shape, without what leaves the elements in their places."""
    sizes = [size for size in shape if size != 1]
    if len(sizes) < 2 or 0 in sizes:
        sizes = [math.prod(sizes)]
    return f"{str(dtype).removeprefix('torch.')}{sizes}"


def forms(tensors: Sequence[Tensor]) -> list[str]:
    """Name each tensor's dtype and shape."""
    return [form(tensor.dtype, tensor.shape) for tensor in tensors]


def forms_of_list(tensors: Sequence[Tensor], own: Tensor) -> list[str]:
    """Name a list with a tensor for each rank. Equal ones go by this rank's own."""
    each = forms(tensors)
    return each if len(set(each)) > 1 else forms([own])


def form_of_piece(whole: Tensor, pieces: int) -> str:
    """Name a piece of a tensor, the same whether they are stacked or concatenated."""
    first, *rest = [size for size in whole.shape if size != 1] or [1]
    if first % pieces:
        return f"1/{pieces} of {form(whole.dtype, whole.shape)}"
    return form(whole.dtype, (first // pieces, *rest))


def rooted_shares(
    lists: Sequence[Sequence[Tensor]],
    own: Sequence[Tensor],
    root: int,
    rank: int,
    size: int,
) -> list[str]:
    """Name what this rank and each other one move in a gather or a scatter."""
    if rank != root:
        share = " and ".join(forms(own))
        return [share if other == root else "" for other in range(size)]
    named = list(map(forms_of_list, lists, own))
    return [" and ".join(each[i % len(each)] for each in named) for i in range(size)]


def all_to_all(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Call:
    """Name the sizes of the shares. The workers compare their shapes."""
    shares = [
        [form(tensor.dtype, (tensor.numel(),)) for tensor in tensors]
        for tensors in (inputs, outputs)
    ]
    return Call(("all_to_all",), *shares)


def all_to_all_single(
    dtype: torch.dtype, given: Sequence[int], taken: Sequence[int]
) -> Call:
    """Do the same for two tensors, which are split into so many elements."""
    shares = [[form(dtype, (length,)) for length in each] for each in (given, taken)]
    return Call(("all_to_all",), *shares)


def contrast(ours: Sequence[str], theirs: Sequence[str]) -> list[str]:
    """Write two calls out. Long ones start at the first argument that differs."""
    pairs = enumerate(zip(ours[1:], theirs[1:], strict=False))
    same = next((i for i, (a, b) in pairs if a != b), min(len(ours), len(theirs)) - 1)
    texts = []
    for name, *arguments in ours, theirs:
        text = f"{name}({', '.join(arguments)})"
        if len(text) > _WIDTH and same:
            text = f"{name}({', '.join(['...', *arguments[same:]])})"
        texts.append(text if len(text) <= _WIDTH else f"{text[: _WIDTH - 4]}...)")
    return texts

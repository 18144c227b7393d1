# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""PyTorch's calls, checked and turned into the collectives of libucp_ext."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NoReturn

from torch import Tensor

from ucx_cuda_rc.torch.collective import Collective, Kind, Part, Queue
from ucx_cuda_rc.torch.links import NUM_TAGS, Links
from ucx_cuda_rc.torch.tensors import Shape, check_pair, piece_shape, squeezed
from ucx_cuda_rc.torch.transfer import Transfer
from ucx_cuda_rc.torch.work import Work

Tensors = list[Tensor]

_BARRIER = Kind(0, "barrier")
_BROADCAST = Kind(1, "broadcast")
_REDUCE = Kind(2, "reduce", reduces=True)
_ALL_REDUCE = Kind(3, "all_reduce", reduces=True)
_GATHER = Kind(4, "gather")
_ALL_GATHER = Kind(5, "all_gather")
_SCATTER = Kind(6, "scatter")
_REDUCE_SCATTER = Kind(7, "reduce_scatter", reduces=True)
_ALL_TO_ALL = Kind(8, "all_to_all")


class Operations:
    """What a group does. The methods have the names that PyTorch calls.

    Arrays that meet must have one shape. Where PyTorch ignores a tensor's shape, its
    array therefore takes that of the tensor that it meets on this rank.
    """

    def __init__(self, links: Links) -> None:
        self._links, self._rank, self._size = links, links.rank, links.size
        self._queue = Queue(links)

    # Checking arguments

    def _check_rank(self, rank: int) -> int:
        if not 0 <= rank < self._size:
            raise ValueError(f"ucxrc: a group of {self._size} has no rank {rank}")
        return rank

    def _join_lists(self, lists: Sequence[Tensors], own: Tensors) -> Tensors:
        """Chain lists that have a tensor for each rank, and must match this rank's."""
        if len(lists) != len(own):
            raise ValueError(f"ucxrc: {len(own)} tensors came with {len(lists)} lists")
        for tensors, tensor in zip(lists, own, strict=True):
            if len(tensors) != self._size:
                raise ValueError(
                    f"ucxrc: a list has {len(tensors)} tensors for {self._size} ranks"
                )
            check_pair(tensors[self._rank], tensor)
        return [tensor for tensors in lists for tensor in tensors]

    def _check_wholes(self, wholes: Tensors, parts: Tensors) -> None:
        if len(wholes) != len(parts):
            raise ValueError("ucxrc: the numbers of inputs and outputs differ")
        for whole, part in zip(wholes, parts, strict=True):
            check_pair(whole, part, self._size)

    def _lengths(self, shape: Shape, splits: Sequence[int]) -> list[int]:
        """Return how many elements each rank gets from splits of dimension 0."""
        rows = shape[0] if shape else 1
        splits = list(splits) or [rows // self._size] * self._size
        if len(splits) != self._size or sum(splits) != rows or min(splits) < 0:
            raise ValueError(
                f"ucxrc: cannot split {rows} rows into {splits} for {self._size} ranks"
            )
        row = math.prod(shape[1:])
        return [split * row for split in splits]

    def _parts_of_lists(
        self, lists: Sequence[Tensors], own: Tensors
    ) -> tuple[list[Part], list[Part]]:
        """Return the parts of both. A list of equal tensors takes its own's shape."""
        self._join_lists(lists, own)
        listed: list[Part] = []
        single: list[Part] = []
        for tensors, tensor in zip(lists, own, strict=True):
            shapes = {each.shape for each in tensors}
            if len(shapes) == 1 or len(set(map(squeezed, shapes))) == 1:
                shape = tensor.shape
                listed += [(each, shape, 1) for each in tensors]
                single.append(tensor)
            else:
                listed += tensors
                single.append((tensor, tensors[self._rank].shape, 1))
        return listed, single

    # Point to point

    def _transfer(self, sends: bool, tensors: Tensors, rank: int, tag: int) -> Work:
        if not 0 <= tag < NUM_TAGS:
            raise ValueError(f"ucxrc: the tag {tag} is not in 0 to 2**32 - 1")
        return Transfer(self._links, sends, tensors, self._check_rank(rank), tag)

    def send(self, tensors: Tensors, rank: int, tag: int = 0) -> Work:
        return self._transfer(True, tensors, rank, tag)

    def recv(self, tensors: Tensors, rank: int, tag: int = 0) -> Work:
        return self._transfer(False, tensors, rank, tag)

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> NoReturn:
        raise ValueError("ucxrc: cannot receive from any source; name one with src")

    # Collectives that move data

    def broadcast(self, tensors: Tensors | Tensor, opts: Any = None) -> Work:
        tensors = [tensors] if isinstance(tensors, Tensor) else tensors
        root = self._check_rank(getattr(opts, "rootRank", opts or 0))
        outputs = list(tensors)
        inputs = outputs if root == self._rank else []
        return Collective(self._queue, _BROADCAST, opts, inputs, outputs, tensors, root)

    def _gather_wholes(
        self, kind: Kind, outputs: Tensors, inputs: Tensors, opts: Any
    ) -> Work:
        self._check_wholes(outputs, inputs)
        pairs = zip(outputs, inputs, strict=True)
        taken = [(whole, part.shape, self._size) for whole, part in pairs]
        return Collective(
            self._queue, kind, opts, [*inputs], taken, outputs, self._rank
        )

    def _give_to_root(
        self, kind: Kind, inputs: Tensors, opts: Any, result: Any
    ) -> Work:
        return Collective(self._queue, kind, opts, [*inputs], [], result, opts.rootRank)

    def allgather(
        self, lists: Sequence[Tensors], inputs: Tensors, opts: Any = None
    ) -> Work:
        taken, given = self._parts_of_lists(lists, inputs)
        return Collective(self._queue, _ALL_GATHER, opts, given, taken, lists)

    def allgather_coalesced(
        self, lists: Sequence[Tensors], inputs: Tensors, opts: Any = None
    ) -> Work:
        # Here each rank has a list, where allgather() has one for each input.
        if any(len(tensors) != len(inputs) for tensors in lists):
            raise ValueError("ucxrc: the numbers of inputs and outputs differ")
        return self.allgather(
            [list(row) for row in zip(*lists, strict=True)], inputs, opts
        )

    def allgather_into_tensor_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work:
        return self._gather_wholes(_ALL_GATHER, outputs, inputs, opts)

    def _allgather_base(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self._gather_wholes(_ALL_GATHER, [output], [input], opts)

    def gather(self, lists: Sequence[Tensors], inputs: Tensors, opts: Any) -> Work:
        if self._check_rank(opts.rootRank) != self._rank:
            return self._give_to_root(_GATHER, inputs, opts, [])
        taken, given = self._parts_of_lists(lists, inputs)
        result = [tensor for tensors in lists for tensor in tensors]
        return Collective(self._queue, _GATHER, opts, given, taken, result, self._rank)

    def gather_single(self, output: Tensor, input: Tensor, opts: Any) -> Work:
        if self._check_rank(opts.rootRank) == self._rank:
            return self._gather_wholes(_GATHER, [output], [input], opts)
        return self._give_to_root(_GATHER, [input], opts, [])

    def scatter(self, outputs: Tensors, lists: Sequence[Tensors], opts: Any) -> Work:
        root = self._check_rank(opts.rootRank)
        given, taken = (
            self._parts_of_lists(lists, outputs)
            if root == self._rank
            else ([], [*outputs])
        )
        return Collective(self._queue, _SCATTER, opts, given, taken, outputs, root)

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        own = inputs[self._rank : self._rank + 1]
        self._join_lists([inputs], own)
        self._join_lists([outputs], own)

        # A rank sees whether the call reshapes only by its own share.
        keeps = own[0].numel() and own[0].shape == outputs[self._rank].shape
        given, taken = (
            [each if keeps else (each, (each.numel(),), 1) for each in tensors]
            for tensors in (inputs, outputs)
        )
        return Collective(self._queue, _ALL_TO_ALL, opts, given, taken, outputs)

    def alltoall_base(
        self,
        output: Tensor,
        input: Tensor,
        output_splits: Sequence[int],
        input_splits: Sequence[int],
        opts: Any = None,
    ) -> Work:
        # A flat share matches any shape, as it must if the call reshapes.
        taken_shape, given_shape = tuple(output.shape), tuple(input.shape)
        row = given_shape[1:] if given_shape[1:] == taken_shape[1:] else ()
        taken = output, row, self._lengths(taken_shape, output_splits)
        given = input, row, self._lengths(given_shape, input_splits)
        return Collective(self._queue, _ALL_TO_ALL, opts, [given], [taken], [output])

    def barrier(self, opts: Any = None) -> Work:
        return Collective(self._queue, _BARRIER, opts, [], [], [])

    def monitored_barrier(self, *_arguments: Any, **_keywords: Any) -> NoReturn:
        raise ValueError('ucxrc: monitored_barrier needs "cpu:gloo,cuda:ucxrc"')

    # Collectives that reduce

    def allreduce(self, tensors: Tensors | Tensor, opts: Any = None) -> Work:
        both = [tensors] if isinstance(tensors, Tensor) else [*tensors]
        return Collective(self._queue, _ALL_REDUCE, opts, both, both, both)

    def reduce(self, tensors: Tensors, opts: Any) -> Work:
        if self._check_rank(opts.rootRank) != self._rank:
            return self._give_to_root(_REDUCE, tensors, opts, tensors)
        both = [*tensors]
        return Collective(self._queue, _REDUCE, opts, both, both, both, self._rank)

    def reduce_scatter(
        self, outputs: Tensors, lists: Sequence[Tensors], opts: Any = None
    ) -> Work:
        given, pairs = (
            self._join_lists(lists, outputs),
            zip(outputs, lists, strict=True),
        )
        taken = [(output, tensors[self._rank].shape, 1) for output, tensors in pairs]
        return Collective(self._queue, _REDUCE_SCATTER, opts, given, taken, outputs)

    def reduce_scatter_tensor_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work:
        self._check_wholes(inputs, outputs)
        given, taken = [], []
        for whole, part in zip(inputs, outputs, strict=True):
            shape = piece_shape(whole.shape, self._size)
            given.append((whole, shape, self._size))
            taken.append((part, shape, 1))
        return Collective(self._queue, _REDUCE_SCATTER, opts, given, taken, outputs)

    def _reduce_scatter_base(
        self, output: Tensor, input: Tensor, opts: Any = None
    ) -> Work:
        return self.reduce_scatter_tensor_coalesced([output], [input], opts)

    allreduce_coalesced = allreduce

    # Closing

    def shutdown(self) -> None:
        self._queue.close(None)

    def abort(self) -> None:
        self._queue.close("it was aborted")

# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The collectives, as rounds of messages between contiguous rows of elements."""

from __future__ import annotations

import bisect
import itertools

import torch
from torch import Tensor

from ucx_cuda_rc.torch.exchange import Exchange, Messages
from ucx_cuda_rc.torch.reduction import Reduction

# Up to this many bytes, one rank may hold the rows of all the others.
ONE_ROOT_LIMIT = 1 << 20


def only(rank: int, size: int, rows: list[Tensor]) -> Messages:
    """Return a message for one rank, and none for the others."""
    return [rows if other == rank else [] for other in range(size)]


def deal(rows: list[Tensor], size: int) -> Messages:
    """Give each rank one row of every run of that many."""
    return [rows[rank::size] for rank in range(size)]


def cut(rows: list[Tensor], size: int) -> Messages:
    """Give each rank one piece of every row."""
    return deal([piece for row in rows for piece in row.tensor_split(size)], size)


def _apart(sends: Messages, targets: list[Tensor]) -> Messages:
    """Return the messages, with a copy of each row that a target would overwrite."""
    spans = sorted((row.data_ptr(), row.nbytes) for row in targets if row.nbytes)
    starts = [start for start, _ in spans]
    reaches = list(itertools.accumulate(map(sum, spans), max))

    def safe(row: Tensor) -> Tensor:
        before = bisect.bisect_left(starts, row.data_ptr() + row.nbytes)
        return row.clone() if before and reaches[before - 1] > row.data_ptr() else row

    return [[safe(row) for row in rows] for rows in sends]


def route(exchange: Exchange, sends: Messages, receives: Messages) -> None:
    """Deliver the messages, this rank's own included. Rows may overlap."""
    rank = exchange.rank
    moved = [
        (index, target)
        for index, target in enumerate(receives[rank])
        if target.data_ptr() != sends[rank][index].data_ptr()
    ]
    targets = [row for i, rows in enumerate(receives) if i != rank for row in rows]
    sends = _apart(sends, targets + [target for _, target in moved])
    exchange(sends, receives)
    for index, target in moved:
        target.copy_(sends[rank][index])


def route_shares(
    exchange: Exchange, sends: Messages, receives: Messages, root: int | None = None
) -> None:
    """Deliver messages that only their two ends know of. A root is an end of all."""
    route(exchange, sends, receives)
    if exchange.size > 2:
        # This rank's messages say nothing of those between two others.
        is_leaf = root is not None and root != exchange.rank
        exchange.meet(rank for rank in exchange.others if rank == root or not is_leaf)
        exchange()


def _meet_leaves(exchange: Exchange, root: int) -> None:
    """Check the call among the ranks that exchange data only with the root."""
    if exchange.rank != root:
        exchange.meet(rank for rank in exchange.others if rank != root)


def broadcast(exchange: Exchange, rows: list[Tensor], root: int) -> None:
    """Send the root's rows straight to each rank."""
    _meet_leaves(exchange, root)
    if exchange.rank == root:
        exchange([rows] * exchange.size, ())
    else:
        exchange((), only(root, exchange.size, rows))


def _reduce(
    exchange: Exchange, sends: Messages, outs: list[Tensor], reduction: Reduction
) -> None:
    """Reduce what all ranks send to this one. The outputs may be among the inputs."""
    parts = [
        [
            row.to(out.device) if rank == exchange.rank else torch.empty_like(out)
            for row, out in zip(sends[exchange.rank], outs, strict=True)
        ]
        for rank in range(exchange.size)
    ]
    exchange(sends, parts)
    for index, out in enumerate(outs):
        reduction.combine([rows[index] for rows in parts], out)


def reduce(
    exchange: Exchange, rows: list[Tensor], root: int, reduction: Reduction
) -> None:
    """Reduce into the root's rows, and leave the others' as they are."""
    _meet_leaves(exchange, root)
    sends = only(root, exchange.size, [reduction.contribution(row) for row in rows])
    _reduce(exchange, sends, rows if exchange.rank == root else [], reduction)


def reduce_scatter(
    exchange: Exchange, outs: list[Tensor], inputs: Messages, reduction: Reduction
) -> None:
    """Reduce each rank's share of the inputs there."""
    sends = [[reduction.contribution(row) for row in rows] for rows in inputs]
    _reduce(exchange, sends, outs, reduction)


def all_reduce(exchange: Exchange, rows: list[Tensor], reduction: Reduction) -> None:
    """Reduce in place."""
    size = exchange.size
    if size <= 2 or sum(row.nbytes for row in rows) <= ONE_ROOT_LIMIT:
        # Only one rank runs arithmetic, which spares a shared GPU its switches.
        if exchange.rank == 0:
            reduce(exchange, rows, 0, reduction)
            broadcast(exchange, rows, 0)
        else:
            sends = [reduction.contribution(row) for row in rows]
            exchange(only(0, size, sends), only(0, size, rows))
        return

    pieces = cut(rows, size)
    own = pieces[exchange.rank]
    reduce_scatter(exchange, own, pieces, reduction)
    exchange([own] * size, pieces)


def barrier(exchange: Exchange, gpu: int | None) -> None:
    """Return when every rank has come, and its current stream has finished."""
    if gpu is not None:
        torch.cuda.current_stream(gpu).synchronize()
    exchange.meet(exchange.others)
    exchange()

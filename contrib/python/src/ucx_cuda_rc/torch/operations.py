# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""PyTorch's calls, checked and turned into collectives."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from torch import Tensor

from ucx_cuda_rc.torch import collectives
from ucx_cuda_rc.torch.collectives import cut, deal, only, route
from ucx_cuda_rc.torch.links import COLLECTIVE, Exchange, Links
from ucx_cuda_rc.torch.reduction import Reduction
from ucx_cuda_rc.torch.runner import Runner
from ucx_cuda_rc.torch.tensors import (
    check_pair,
    copy_back,
    flatten,
    gpu_of,
    plain,
    record_if_pinned,
)
from ucx_cuda_rc.torch.work import Batch, Transfer, Work, seconds

Tensors = list[Tensor]
# A collective, which gets its outputs and its inputs as contiguous rows
Body = Callable[[Exchange, Tensors, Tensors], None]


class Operations:
    """What a group does. The methods have the names that PyTorch calls."""

    def __init__(self, links: Links) -> None:
        self._links, self._rank, self._size = links, links.rank, links.size
        self._runner = Runner(links.abort)
        self._numbers = itertools.count()
        self._batch: list[Work] | None = None
        # The rank that serves the store must stay until all have read from it.
        joining = Exchange(links, "joining", next(self._numbers), links.timeout)
        try:
            collectives.barrier(joining, None)
        except BaseException:
            links.abort()
            raise

    # Running operations

    def _start(
        self,
        what: str,
        opts: Any,
        body: Body,
        outputs: Tensors,
        inputs: Tensors,
        result: Any = None,
        gpu: int | None = None,
    ) -> Work:
        self._links.check()
        result = outputs if result is None else result
        outputs = [plain(tensor) for tensor in outputs]
        inputs = [plain(tensor) for tensor in inputs]
        if gpu is None:
            gpu = gpu_of(outputs + inputs)
        timeout = seconds(getattr(opts, "timeout", None)) or self._links.timeout
        exchange = Exchange(self._links, what, next(self._numbers), timeout)

        pinned_ready = record_if_pinned(outputs + inputs)

        def task() -> None:
            try:
                if pinned_ready is not None:
                    pinned_ready.synchronize()
                rows = [flatten(tensor) for tensor in outputs]
                body(exchange, rows, [flatten(tensor) for tensor in inputs])
                copy_back(outputs, rows)
            except BaseException as error:
                # Otherwise the other ranks would wait out the timeout for this one.
                self._links.close(f"has failed ({str(error) or type(error).__name__})")
                raise

        if getattr(opts, "asyncOp", True):
            work = Work(result, gpu)
            self._runner.submit(task, work, gpu)
        else:
            self._runner.run(task)
            work = Work(result, gpu, done=True)
        return self._started(work)

    def _started(self, work: Work) -> Work:
        if self._batch is not None:
            self._batch.append(work)
        return work

    def _start_coalescing(self, _device: torch.device) -> None:
        self._batch = []

    def _end_coalescing(self, _device: torch.device) -> Work:
        works, self._batch = self._batch or [], None
        return Batch(works)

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

    def _lengths(self, tensor: Tensor, splits: Sequence[int]) -> list[int]:
        """Return how many elements each rank gets from splits of dimension 0."""
        rows = tensor.shape[0] if tensor.dim() else 1
        splits = list(splits) or [rows // self._size] * self._size
        if len(splits) != self._size or sum(splits) != rows or min(splits) < 0:
            raise ValueError(
                f"ucxrc: cannot split {rows} rows into {splits} for {self._size} ranks"
            )
        return [split * math.prod(tensor.shape[1:]) for split in splits]

    # Point to point

    def _transfer(self, sends: bool, tensors: Tensors, rank: int, tag: int) -> Work:
        self._links.check()
        if not 0 <= tag < COLLECTIVE:
            raise ValueError(f"ucxrc: the tag {tag} is not in 0 to 2**32 - 1")
        self._check_rank(rank)
        return self._started(Transfer(self._links, sends, tensors, rank, tag))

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

        def body(exchange: Exchange, outs: Tensors, ins: Tensors) -> None:
            collectives.broadcast(exchange, outs or ins, root)

        outputs, inputs = ([], tensors) if root == self._rank else (tensors, [])
        return self._start("broadcast", opts, body, outputs, inputs, tensors)

    def allgather(
        self, lists: Sequence[Tensors], inputs: Tensors, opts: Any = None
    ) -> Work:
        def body(exchange: Exchange, outs: Tensors, ins: Tensors) -> None:
            route(exchange, [ins] * self._size, deal(outs, self._size))

        outputs = self._join_lists(lists, inputs)
        return self._start("all_gather", opts, body, outputs, inputs, lists)

    def allgather_coalesced(
        self, lists: Sequence[Tensors], inputs: Tensors, opts: Any = None
    ) -> Work:
        # Here each rank has a list, where allgather() has one for each input.
        if any(len(tensors) != len(inputs) for tensors in lists):
            raise ValueError("ucxrc: the numbers of inputs and outputs differ")
        return self.allgather([list(row) for row in zip(*lists)], inputs, opts)

    def allgather_into_tensor_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work:
        def body(exchange: Exchange, outs: Tensors, ins: Tensors) -> None:
            route(exchange, [ins] * self._size, cut(outs, self._size))

        self._check_wholes(outputs, inputs)
        return self._start("all_gather", opts, body, outputs, inputs)

    def _allgather_base(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.allgather_into_tensor_coalesced([output], [input], opts)

    def gather(self, lists: Sequence[Tensors], inputs: Tensors, opts: Any) -> Work:
        root = self._check_rank(opts.rootRank)

        def body(exchange: Exchange, outs: Tensors, ins: Tensors) -> None:
            route(exchange, only(root, self._size, ins), deal(outs, self._size))

        outputs = self._join_lists(lists, inputs) if root == self._rank else []
        return self._start("gather", opts, body, outputs, inputs)

    def gather_single(self, output: Tensor, input: Tensor, opts: Any) -> Work:
        root = self._check_rank(opts.rootRank)

        def body(exchange: Exchange, outs: Tensors, ins: Tensors) -> None:
            route(exchange, only(root, self._size, ins), cut(outs, self._size))

        outputs = [output] if root == self._rank else []
        self._check_wholes(outputs, [input] * len(outputs))
        return self._start("gather", opts, body, outputs, [input])

    def scatter(self, outputs: Tensors, lists: Sequence[Tensors], opts: Any) -> Work:
        root = self._check_rank(opts.rootRank)

        def body(exchange: Exchange, outs: Tensors, ins: Tensors) -> None:
            route(exchange, deal(ins, self._size), only(root, self._size, outs))

        inputs = self._join_lists(lists, outputs) if root == self._rank else []
        return self._start("scatter", opts, body, outputs, inputs)

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        def body(exchange: Exchange, outs: Tensors, ins: Tensors) -> None:
            route(exchange, deal(ins, self._size), deal(outs, self._size))

        own = inputs[self._rank : self._rank + 1]
        self._join_lists([inputs], own)
        self._join_lists([outputs], own)
        return self._start("all_to_all", opts, body, outputs, inputs)

    def alltoall_base(
        self,
        output: Tensor,
        input: Tensor,
        output_splits: Sequence[int],
        input_splits: Sequence[int],
        opts: Any = None,
    ) -> Work:
        taken = self._lengths(output, output_splits)
        given = self._lengths(input, input_splits)
        if taken[self._rank] != given[self._rank] or output.dtype != input.dtype:
            raise ValueError(
                f"ucxrc: this rank sends itself {given[self._rank]} of {input.dtype},"
                f" but expects {taken[self._rank]} of {output.dtype}"
            )

        def body(exchange: Exchange, outs: Tensors, ins: Tensors) -> None:
            sends = [[piece] for piece in ins[0].split(given)]
            route(exchange, sends, [[piece] for piece in outs[0].split(taken)])

        return self._start("all_to_all", opts, body, [output], [input])

    def barrier(self, opts: Any = None) -> Work:
        gpu = None
        if torch.cuda.is_initialized():
            gpus = getattr(opts, "device_ids", None) or [torch.cuda.current_device()]
            gpu = gpus[0]

        def body(exchange: Exchange, _outs: Tensors, _ins: Tensors) -> None:
            collectives.barrier(exchange, gpu)

        return self._start("barrier", opts, body, [], [], gpu=gpu)

    def monitored_barrier(self, *_arguments: Any, **_keywords: Any) -> NoReturn:
        raise ValueError('ucxrc: monitored_barrier needs "cpu:gloo,cuda:ucxrc"')

    # Collectives that reduce

    def allreduce(self, tensors: Tensors | Tensor, opts: Any = None) -> Work:
        tensors = [tensors] if isinstance(tensors, Tensor) else tensors
        reduction = _reduction(opts, tensors)

        def body(exchange: Exchange, outs: Tensors, _ins: Tensors) -> None:
            collectives.all_reduce(exchange, outs, reduction)

        return self._start("all_reduce", opts, body, tensors, [])

    def reduce(self, tensors: Tensors, opts: Any) -> Work:
        root, reduction = self._check_rank(opts.rootRank), _reduction(opts, tensors)

        def body(exchange: Exchange, outs: Tensors, ins: Tensors) -> None:
            collectives.reduce(exchange, outs or ins, root, reduction)

        outputs, inputs = (tensors, []) if root == self._rank else ([], tensors)
        return self._start("reduce", opts, body, outputs, inputs, tensors)

    def reduce_scatter(
        self, outputs: Tensors, lists: Sequence[Tensors], opts: Any = None
    ) -> Work:
        reduction = _reduction(opts, outputs)

        def body(exchange: Exchange, outs: Tensors, ins: Tensors) -> None:
            collectives.reduce_scatter(exchange, outs, deal(ins, self._size), reduction)

        inputs = self._join_lists(lists, outputs)
        return self._start("reduce_scatter", opts, body, outputs, inputs)

    def reduce_scatter_tensor_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work:
        reduction = _reduction(opts, outputs)

        def body(exchange: Exchange, outs: Tensors, ins: Tensors) -> None:
            collectives.reduce_scatter(exchange, outs, cut(ins, self._size), reduction)

        self._check_wholes(inputs, outputs)
        return self._start("reduce_scatter", opts, body, outputs, inputs)

    def _reduce_scatter_base(
        self, output: Tensor, input: Tensor, opts: Any = None
    ) -> Work:
        return self.reduce_scatter_tensor_coalesced([output], [input], opts)

    allreduce_coalesced = allreduce

    # Closing

    def shutdown(self) -> None:
        self._runner.stop()
        self._links.close("was destroyed")

    def abort(self) -> None:
        self._links.abort()
        self._runner.stop()


def _reduction(opts: Any, tensors: Tensors) -> Reduction:
    """Read the options, for which a direct caller may give a ReduceOp or nothing."""
    op = dist.ReduceOp.SUM if opts is None else getattr(opts, "reduceOp", opts)
    return Reduction(op, tensors)

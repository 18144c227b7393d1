# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""PyTorch's calls, checked and turned into collectives."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import chain
from types import SimpleNamespace
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from torch import Tensor

from ucx_cuda_rc.torch import calls, collectives
from ucx_cuda_rc.torch.calls import Call, form_of_piece, forms, forms_of_list
from ucx_cuda_rc.torch.collectives import cut, deal, only, route, route_shares
from ucx_cuda_rc.torch.exchange import Exchange, Messages
from ucx_cuda_rc.torch.links import NOTICE, Links
from ucx_cuda_rc.torch.notices import Notices
from ucx_cuda_rc.torch.reduction import Reduction
from ucx_cuda_rc.torch.runner import Runner
from ucx_cuda_rc.torch.streams import refuse_capture
from ucx_cuda_rc.torch.tensors import (
    as_rows,
    check_pair,
    copy_back,
    flatten,
    gpu_of,
    plain,
    record_if_pinned,
    shaped,
)
from ucx_cuda_rc.torch.threads import Threads
from ucx_cuda_rc.torch.transfer import Transfer
from ucx_cuda_rc.torch.work import Batch, Work, seconds

Tensors = list[Tensor]
# A collective, which gets its outputs and its inputs as contiguous rows
Body = Callable[[Exchange, Tensors, Tensors], None]

_AT_ONCE = SimpleNamespace(asyncOp=False)


class Operations:
    """What a group does. The methods have the names that PyTorch calls."""

    def __init__(self, links: Links) -> None:
        self._links, self._rank, self._size = links, links.rank, links.size
        self._runner, self._notices = Runner(links), Notices(links)
        self._threads = Threads()
        self._roots = [f"root {name}" for name in links.names]
        self._batch: list[Work] | None = None
        # The rank that serves the store must stay until all have read from it.
        try:
            self._start(Call(("joining",)), _AT_ONCE, None, [], [])
        except BaseException:
            links.abort()
            raise

    # Running operations

    def _start(
        self,
        call: Call,
        opts: Any,
        body: Body | None,
        outputs: Tensors,
        inputs: Tensors,
        result: Any = None,
        gpu: int | None = None,
    ) -> Work:
        self._links.check()
        result = outputs if result is None else result
        outputs = [plain(tensor) for tensor in outputs]
        inputs = [plain(tensor) for tensor in inputs]
        tensors = outputs + inputs
        if gpu is None:
            gpu = gpu_of(tensors)
        refuse_capture(call.words[0], gpu)
        timeout = seconds(getattr(opts, "timeout", None)) or self._links.timeout
        is_on_gpu = bool(tensors) and gpu is not None
        may_race = bool(tensors) and self._threads.note(is_on_gpu)
        pinned_ready = record_if_pinned(tensors)

        def task(number: int) -> None:
            exchange = Exchange(
                self._links, self._notices, call, number, timeout, is_on_gpu
            )
            if body is None or not tensors:
                collectives.barrier(exchange, gpu)
                return
            if may_race:
                exchange.refuse_gpu()
            if pinned_ready is not None:
                pinned_ready.synchronize()
            rows = [flatten(tensor) for tensor in outputs]
            body(exchange, rows, [flatten(tensor) for tensor in inputs])
            copy_back(outputs, rows)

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

    def forget_batch(self) -> None:
        """End coalescing after an exception, as PyTorch does not."""
        self._batch = None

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
        if not 0 <= tag < NOTICE:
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
        call = Call(("broadcast", self._roots[root], *forms(tensors)))
        return self._start(call, opts, body, outputs, inputs, tensors)

    def allgather(
        self, lists: Sequence[Tensors], inputs: Tensors, opts: Any = None
    ) -> Work:
        def body(exchange: Exchange, outs: Tensors, ins: Tensors) -> None:
            route(exchange, [ins] * self._size, deal(outs, self._size))

        outputs = self._join_lists(lists, inputs)
        call = Call(("all_gather", *chain(*map(forms_of_list, lists, inputs))))
        return self._start(call, opts, body, outputs, inputs, lists)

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
        def body(exchange: Exchange, outs: Tensors, ins: Tensors) -> None:
            route(exchange, [ins] * self._size, cut(outs, self._size))

        self._check_wholes(outputs, inputs)
        call = Call(("all_gather", *forms(inputs)))
        return self._start(call, opts, body, outputs, inputs)

    def _allgather_base(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.allgather_into_tensor_coalesced([output], [input], opts)

    def gather(self, lists: Sequence[Tensors], inputs: Tensors, opts: Any) -> Work:
        is_root = self._check_rank(opts.rootRank) == self._rank
        outputs = self._join_lists(lists, inputs) if is_root else []
        return self._gather(outputs, deal, lists, inputs, opts)

    def gather_single(self, output: Tensor, input: Tensor, opts: Any) -> Work:
        outputs = [output] if self._check_rank(opts.rootRank) == self._rank else []
        self._check_wholes(outputs, [input] * len(outputs))
        return self._gather(outputs, cut, [[input]], [input], opts)

    def _gather(
        self,
        outputs: Tensors,
        divide: Callable[[Tensors, int], Messages],
        lists: Sequence[Tensors],
        inputs: Tensors,
        opts: Any,
    ) -> Work:
        root, size = opts.rootRank, self._size

        def body(exchange: Exchange, outs: Tensors, ins: Tensors) -> None:
            route_shares(exchange, only(root, size, ins), divide(outs, size), root)

        words = "gather", self._roots[root]
        shares = calls.rooted_shares(lists, inputs, root, self._rank, size)
        call = Call(words, taken=shares) if root == self._rank else Call(words, shares)
        return self._start(call, opts, body, outputs, inputs)

    def scatter(self, outputs: Tensors, lists: Sequence[Tensors], opts: Any) -> Work:
        root, size = self._check_rank(opts.rootRank), self._size

        def body(exchange: Exchange, outs: Tensors, ins: Tensors) -> None:
            route_shares(exchange, deal(ins, size), only(root, size, outs), root)

        inputs = self._join_lists(lists, outputs) if root == self._rank else []
        words = "scatter", self._roots[root]
        shares = calls.rooted_shares(lists, outputs, root, self._rank, size)
        call = Call(words, shares) if root == self._rank else Call(words, taken=shares)
        return self._start(call, opts, body, outputs, inputs)

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        def body(exchange: Exchange, outs: Tensors, ins: Tensors) -> None:
            # A rank sees whether the call reshapes only by its own share.
            if own[0].numel() and own[0].shape == outputs[self._rank].shape:
                ins, outs = shaped(ins, inputs), shaped(outs, outputs)
            route_shares(exchange, deal(ins, self._size), deal(outs, self._size))

        own = inputs[self._rank : self._rank + 1]
        self._join_lists([inputs], own)
        self._join_lists([outputs], own)
        call = calls.all_to_all(inputs, outputs)
        return self._start(call, opts, body, outputs, inputs)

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
            # A flat share matches any shape, as it must if the call reshapes.
            row = input.shape[1:] if input.shape[1:] == output.shape[1:] else ()
            sends, receives = (
                [[as_rows(piece, row)] for piece in whole.split(lengths)]
                for whole, lengths in ((ins[0], given), (outs[0], taken))
            )
            route_shares(exchange, sends, receives)

        call = calls.all_to_all_single(input.dtype, given, taken)
        return self._start(call, opts, body, [output], [input])

    def barrier(self, opts: Any = None) -> Work:
        gpu = None
        if torch.cuda.is_initialized():
            gpus = getattr(opts, "device_ids", None) or [torch.cuda.current_device()]
            gpu = gpus[0]
        return self._start(Call(("barrier",)), opts, None, [], [], gpu=gpu)

    def monitored_barrier(self, *_arguments: Any, **_keywords: Any) -> NoReturn:
        raise ValueError('ucxrc: monitored_barrier needs "cpu:gloo,cuda:ucxrc"')

    # Collectives that reduce

    def allreduce(self, tensors: Tensors | Tensor, opts: Any = None) -> Work:
        tensors = [tensors] if isinstance(tensors, Tensor) else tensors
        reduction = _reduction(opts, tensors)

        def body(exchange: Exchange, outs: Tensors, _ins: Tensors) -> None:
            collectives.all_reduce(exchange, outs, reduction)

        call = Call(("all_reduce", reduction.name, *forms(tensors)))
        return self._start(call, opts, body, tensors, [])

    def reduce(self, tensors: Tensors, opts: Any) -> Work:
        root, reduction = self._check_rank(opts.rootRank), _reduction(opts, tensors)

        def body(exchange: Exchange, outs: Tensors, ins: Tensors) -> None:
            collectives.reduce(exchange, outs or ins, root, reduction)

        outputs, inputs = (tensors, []) if root == self._rank else ([], tensors)
        call = Call(("reduce", self._roots[root], reduction.name, *forms(tensors)))
        return self._start(call, opts, body, outputs, inputs, tensors)

    def reduce_scatter(
        self, outputs: Tensors, lists: Sequence[Tensors], opts: Any = None
    ) -> Work:
        reduction = _reduction(opts, outputs)

        def body(exchange: Exchange, outs: Tensors, ins: Tensors) -> None:
            collectives.reduce_scatter(exchange, outs, deal(ins, self._size), reduction)

        inputs = self._join_lists(lists, outputs)
        named = chain(*(forms_of_list(tensors, tensors[0]) for tensors in lists))
        call = Call(("reduce_scatter", reduction.name, *named))
        return self._start(call, opts, body, outputs, inputs)

    def reduce_scatter_tensor_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work:
        reduction = _reduction(opts, outputs)

        def body(exchange: Exchange, outs: Tensors, ins: Tensors) -> None:
            collectives.reduce_scatter(exchange, outs, cut(ins, self._size), reduction)

        self._check_wholes(inputs, outputs)
        pieces = [form_of_piece(whole, self._size) for whole in inputs]
        call = Call(("reduce_scatter", reduction.name, *pieces))
        return self._start(call, opts, body, outputs, inputs)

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

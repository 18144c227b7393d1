#!/usr/bin/env python3
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Time collectives over NCCL and over ucxrc, with all ranks on one GPU.

    torchrun --standalone --nproc-per-node 4 collectives.py

The calls run back to back, with one wait for the GPU after each batch of them. A size
is that of a rank's larger tensor.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator

import torch
import torch.distributed as dist
from ranks_common import measure, print_head, print_row, start
from torch import Tensor

SIZES = {"4 B": 4, "4 KiB": 2**12, "1 MiB": 2**20, "64 MiB": 2**26, "1 GiB": 2**30}

# A call, its input and its output. Then what that holds if each input held its rank + 1,
# which is empty where a backend may leave anything, as gloo does in a reduce.
Case = tuple[Callable[[], object], Tensor, Tensor, list[float]]


def cases(group: dist.ProcessGroup, length: int, device: str) -> dict[str, Case]:
    """Return every collective on tensors of about so many bytes."""
    rank, size = group.rank(), group.size()
    part = torch.empty(max(length // 4 // size, 1), device=device)
    whole, other = torch.empty(2, size * len(part), device=device)
    one, parts = whole[: length // 4], None if rank else list(whole.chunk(size))
    each = [float(index + 1) for index in range(size)]

    def case(
        name: str, arguments: tuple[object, ...], *rest: Tensor, result: list[float]
    ) -> tuple[str, Case]:
        function = getattr(dist, name)
        return name, (lambda: function(*arguments, group=group), *rest, result)  # type: ignore[return-value]

    return dict(
        [
            case("all_reduce", (one,), one, one, result=[sum(each)]),
            case("broadcast", (one, 0), one, one, result=[1.0]),
            case("reduce", (one, 0), one, one, result=[] if rank else [sum(each)]),
            case("all_gather_into_tensor", (whole, part), part, whole, result=each),
            case(
                "reduce_scatter_tensor", (part, whole), whole, part, result=[sum(each)]
            ),
            case("all_to_all_single", (other, whole), whole, other, result=each),
            case(
                "gather",
                (part, parts, 0),
                part,
                part if rank else whole,
                result=[rank + 1.0] if rank else each,
            ),
            case("scatter", (part, parts, 0), whole, part, result=[1.0]),
        ]
    )


def checked(name: str, case: Case) -> Callable[[], object]:
    """Return the call, once it has given the right result."""
    call, given, taken, result = case
    given.fill_(dist.get_rank() + 1)
    call()
    expected = torch.tensor(result, device=taken.device)[:, None]
    if result and not taken.view(len(result), -1).eq(expected).all():
        raise SystemExit(f"{name} gave wrong data")

    # Sums of zeros stay finite.
    given.zero_()
    return call


def main_laps(
    group: dist.ProcessGroup, device: str
) -> Iterator[tuple[str, Callable[[], object]]]:
    """Yield what training does most."""
    for size in "4 KiB", "64 MiB":
        case = cases(group, SIZES[size], device)["all_reduce"]
        yield f"`all_reduce`, {size}", checked("all_reduce", case)

    tensor = torch.zeros(SIZES["4 KiB"] // 4, device=device)
    yield (
        "A kernel and an `all_reduce` of 4 KiB",
        lambda: dist.all_reduce(tensor.neg_(), group=group),
    )
    yield (
        "The same with `async_op`",
        lambda: dist.all_reduce(tensor.neg_(), group=group, async_op=True).wait(),
    )


def all_laps(
    group: dist.ProcessGroup, device: str, sizes: list[str]
) -> Iterator[tuple[str, Callable[[], object]]]:
    """Yield every collective at each size."""
    for size in sizes:
        for name, case in cases(group, SIZES[size], device).items():
            yield f"`{name}`, {size}", checked(name, case)


def main() -> None:
    """Print a table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--all", nargs="*", choices=SIZES, metavar="SIZE", help="every collective"
    )
    options, groups = start(parser)
    print_head("µs", groups)
    columns = [
        main_laps(group, options.device)
        if options.all is None
        else all_laps(group, options.device, options.all or list(SIZES))
        for group in groups.values()
    ]
    effort = (9, 0.02) if options.all is None else (5, 0.005)
    for row in zip(*columns, strict=True):
        times = measure([lap for _, lap in row], *effort)
        print_row(row[0][0], [f"{seconds * 1e6:.1f}" for seconds in times])
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

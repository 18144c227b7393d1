#!/usr/bin/env python3
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Time operations on CuPy-backed Dask arrays over TCP, stock UCXX and ucxrc."""

from __future__ import annotations

import argparse
import json
import multiprocessing
import sys
from collections.abc import Callable, Collection
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from array_neighbors import NEIGHBORS
from array_operations import OPERATIONS, SVD_COLUMNS
from array_plot import plot
from array_runs import PROTOCOLS, run
from dask.utils import parse_bytes

SETUPS = [
    f"{name}/{streams}" for name in PROTOCOLS for streams in ("legacy", "per-thread")
]


def amount(text: str) -> int:
    """Parse a number above zero. As in UCX, 4k, 4KB and 4KiB are all 4096."""
    number = text.strip().lower().removesuffix("b").removesuffix("i")
    value = int(parse_bytes(number + "ib" if number[-1:].isalpha() else number))
    if value < 1 or not number:
        raise argparse.ArgumentTypeError(f"{text!r} is not above zero")
    return value


def amounts(text: str) -> list[int]:
    """Parse a list of them."""
    return [amount(part) for part in text.split(",")]


def names_of(choices: Collection[str]) -> Callable[[str], list[str]]:
    """Return the parser of a list of choices."""

    def names(text: str) -> list[str]:
        parts = [part.strip().lower() for part in text.split(",")]
        if unknown := [part for part in parts if part not in choices]:
            raise argparse.ArgumentTypeError(
                f"{unknown[0]!r} is not one of {', '.join(choices)}"
            )
        return parts

    return names


def parse_arguments(arguments: list[str] | None = None) -> argparse.Namespace:
    """Describe the command line."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add(
        "--setups",
        type=names_of(SETUPS),
        default="tcp/legacy,ucxx/legacy,ucxrc/per-thread",
        help="of " + ", ".join(SETUPS),
    )
    add(
        "--operations",
        type=names_of(OPERATIONS),
        default=",".join(OPERATIONS),
        help="what to time",
    )
    add(
        "--beside",
        type=names_of(NEIGHBORS),
        default="none",
        help="tasks with 100 ms kernels, and how they end: " + ", ".join(NEIGHBORS),
    )
    add("--threads", type=amounts, default="1,2,4,8,32", help="per worker")
    add("--size", type=amount, default="8k", help="of the matrix, each way")
    add("--chunk", type=amount, default="2k", help="of a block, each way")
    add("--pool", type=amount, default="8g", help="bytes of RMM pool per worker")
    add(
        "--gpus",
        type=lambda text: text.split(","),
        default="0,0",
        help="one for each worker",
    )
    add("--warmup", type=amount, default=1, help="untimed runs")
    add(
        "--repeat",
        type=amount,
        default=3,
        help="timed runs, of which the median counts",
    )
    add("--json", type=Path, default="dask_arrays.json", help="where the records go")
    add("--plot", type=Path, help="a .png or .svg to draw")
    add("--report", metavar="PREFIX", help="write Dask's performance reports too")
    args = parser.parse_args(arguments)
    if not SVD_COLUMNS <= args.chunk <= args.size:
        parser.error(f"--chunk must be between {SVD_COLUMNS} and --size")
    return args


def main() -> None:
    """Run each set-up in a process of its own, and save after each."""
    args = parse_arguments()
    records: list[dict[str, Any]] = []
    for setup in args.setups:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            records += process.submit(run, setup, args).result()
        args.json.write_text(json.dumps({"results": records}, indent=1))

    if args.plot and any("seconds" in record for record in records):
        plot(records, args.plot)
    if failures := sum("error" in record for record in records):
        sys.exit(f"{failures} of the measurements failed; see {args.json}")


if __name__ == "__main__":
    main()

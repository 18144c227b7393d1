#!/usr/bin/env python3
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Compare cuda_rc with cuda_ipc by stock ucx_perftest: a table and a figure.

ucx_perftest must be in PATH, and UCX must find the plugin.
"""

from __future__ import annotations

import argparse
import importlib.util
import math
import os
import re
import signal
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import stock_plan
from plot_common import InputError, check_figure_name, save_figure
from stock_plan import ERRORS, HEADLINE, LEFT_OUT, PARTS, TESTS, TRANSPORTS, WAITS
from stock_report import DOUBT, Report, make_figure, markdown, read_report
from stock_run import Runner, describe_machine

DURATIONS = {"headline": 0.2, "errors": 0.2, "sweep": 0.03}


def size_list(text: str) -> list[int]:
    """Read sizes such as 16,4k,1MiB. Every unit is a power of 1024."""
    sizes = []
    for word in text.split(","):
        match = re.fullmatch(r"(\d+) *(?:([kmg])i?)?b?", word.strip().lower())
        if not match or int(match[1]) == 0:
            raise argparse.ArgumentTypeError(
                f"'{word}' is not a whole number above zero, alone or with B, K, M or G"
            )
        sizes.append(int(match[1]) << 10 * " kmg".index(match[2] or " "))
    return sizes


def list_of(choices: Sequence[str]) -> Callable[[str], list[str]]:
    """Make a reader of some of these words, with commas between."""

    def read(text: str) -> list[str]:
        words = [word.strip() for word in text.split(",")]
        for word in words:
            if word not in choices:
                raise argparse.ArgumentTypeError(
                    f"'{word}' is none of {', '.join(choices)}"
                )
        return [word for word in choices if word in words]

    return read


def seconds(text: str) -> float:
    """Read a time above zero."""
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"'{text}' is not a time above zero")
    return float(text)


def count(text: str) -> int:
    """Read a count above zero."""
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above zero")
    return int(text)


def cpu_pair(text: str) -> list[int]:
    """Read the CPUs of the server and the client."""
    if not re.fullmatch(r"\d+, *\d+", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not two CPUs, such as 2,4")
    cpus = [int(word) for word in text.split(",")]
    if missing := set(cpus) - os.sched_getaffinity(0):
        raise argparse.ArgumentTypeError(f"CPU {min(missing)} is not available")
    return cpus


def make_parser() -> argparse.ArgumentParser:
    """Describe the command line."""
    parser = argparse.ArgumentParser(description=__doc__, epilog=LEFT_OUT)
    add = parser.add_argument
    add("-o", "--output", type=Path, help="draw the figure into this .png or .svg")
    files = parser.add_mutually_exclusive_group()
    files.add_argument(
        "--json",
        type=Path,
        default=Path("stock_table.json"),
        help="where every measurement goes (default: %(default)s)",
    )
    files.add_argument(
        "--from",
        dest="source",
        type=Path,
        metavar="JSON",
        help="run nothing, and show the measurements of this file",
    )
    add(
        "--parts",
        type=list_of(PARTS),
        default=("headline", "sweep"),
        help="of headline, errors (the headline in peer error mode) and sweep "
        "(default: headline,sweep)",
    )
    add("--repeat", type=count, default=5, help="runs of each test (default: 5)")
    add(
        "--duration",
        type=seconds,
        help=f"seconds per test on an H200 (default: {DURATIONS['headline']} for the "
        f"headline rows, {DURATIONS['sweep']} for the sweep)",
    )
    add("--cpus", type=cpu_pair, default=(), metavar="A,B", help="pin server, client")
    add("--timeout", type=seconds, default=30, help="seconds per test (default: 30)")
    add = parser.add_argument_group("the sweep").add_argument
    add(
        "--sizes",
        type=size_list,
        default=stock_plan.SWEEP_SIZES,
        help="such as 16,4k,1MiB (default: eight from 1 B to 1 GiB)",
    )
    add("--tests", type=list_of(TESTS), default=TESTS, help=", ".join(TESTS))
    add("--waits", type=list_of(WAITS), default=WAITS, help="poll, sleep or both")
    return parser


def run(args: argparse.Namespace) -> Report:
    """Measure the chosen parts, and save after each pair of processes."""
    cases = {
        "headline": list(HEADLINE),
        "errors": list(ERRORS),
        "sweep": stock_plan.sweep(args.tests, args.sizes, args.waits),
    }
    if not all(cases[part] for part in args.parts):
        raise InputError(f"the sweep is empty. {LEFT_OUT}")

    runner = Runner(args.cpus, args.timeout)
    machine = describe_machine()
    report = Report(machine["gpu"], machine["ucx"], machine["settings"])
    for part in args.parts:
        duration = args.duration or DURATIONS[part]
        for repeat in range(1, args.repeat + 1):
            for transport in TRANSPORTS:
                print(
                    f"{part} {repeat}/{args.repeat}, {transport}: {len(cases[part])} tests",
                    end="",
                    file=sys.stderr,
                    flush=True,
                )
                start = time.monotonic()
                try:
                    for result in runner.measure(
                        part, transport, cases[part], duration
                    ):
                        report.measurements.append(result)
                finally:
                    print(f", {time.monotonic() - start:.1f} s", file=sys.stderr)
                    # A run that cannot start must not wipe out an earlier one.
                    if report.measurements:
                        report.save(args.json)
    return report


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = make_parser()
    args = parser.parse_args(argv)

    # Find these faults before the minutes of measuring, not after.
    if args.output:
        check_figure_name(parser, args.output)
        if importlib.util.find_spec("matplotlib") is None:
            parser.error("-o needs matplotlib; --from can draw later, elsewhere")
    for path in (args.output, args.json):
        if path and not path.parent.is_dir():
            parser.error(f"cannot write {path}: there is no folder {path.parent}")

    try:
        report = read_report(args.source) if args.source else run(args)
        if not report.all_rows():
            raise InputError("no test has a time for both transports")
        print(markdown(report))
        if args.output:
            save_figure(make_figure(report), args.output)
        if not all(row.confirmed for row in report.all_rows()):
            raise InputError(f"see the rows marked †. {DOUBT}")
    except InputError as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    # An exception, unlike the default action, ends the children too.
    for fatal in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(fatal, lambda number, _: sys.exit(128 + number))
    sys.exit(main())

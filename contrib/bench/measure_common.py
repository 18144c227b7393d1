# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""What the parts of measure.py share. A part yields its table's head, then the rows."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[2]
PAGE = ROOT / "docs/performance.md"

Rows = Iterator[list[str]]
Result = TypeVar("Result")

# Seconds for one command, so that one that hangs leaves time for the other parts
_TIME_LIMIT = 120

# The variables of the MPS daemon that runs, if one does
_mps: dict[str, str] = {}


def output_within(seconds: int, *command: str | Path, **variables: str) -> str:
    """Run a command in the checkout, on loopback, and show what it prints."""
    words = ["timeout", "--kill-after=10", str(seconds), *map(str, command)]
    settings = [f"{name}={value}" for name, value in variables.items()]
    print("+", shlex.join(settings + words[3:]), file=sys.stderr)
    environment = os.environ | {"UCX_NET_DEVICES": "lo"} | _mps | variables
    result = subprocess.run(
        words, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True, check=False
    )
    print(result.stdout, file=sys.stderr)
    result.check_returncode()
    return result.stdout


def output_of(*command: str | Path, **variables: str) -> str:
    """Do the same within the usual time limit."""
    return output_within(_TIME_LIMIT, *command, **variables)


def both_ways(measure: Callable[[], Result]) -> tuple[Result, Result]:
    """Measure while the processes take turns, and then under MPS."""
    from ucx_cuda_rc.cli import mps

    taking_turns = measure()
    with mps.private_daemon() as variables:
        _mps.update(variables)
        try:
            return taking_turns, measure()
        finally:
            _mps.clear()


def figure(value: float) -> str:
    """Write three digits, or the whole number if that has more."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def gain(baseline: float, ours: float) -> str:
    """Write two times, and how many times as fast ours is."""
    ratio = baseline / ours
    times = f"{ratio:,.0f}" if ratio >= 9.95 else f"{ratio:#.2g}"
    return f"{figure(baseline)} → {figure(ours)} ({times}×)"


def cells_of(markdown: str) -> list[list[str]]:
    """Return the head and the rows of the table that a program has printed."""
    lines = [line for line in markdown.splitlines() if line.startswith("|")]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    return [rows[0], *rows[2:]]

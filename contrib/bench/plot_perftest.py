#!/usr/bin/env python3
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Plot the output of ucx_cuda_perftest --json: thread sweeps and size sweeps."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from plot_common import (
    MARKERS,
    InputError,
    Record,
    check_figure_name,
    format_size,
    read_json,
    save_figure,
    set_x_ticks,
)

# These give single figures, so there is no curve to draw.
UNPLOTTED_TESTS = (
    "send_call",
    "beside_kernel",
    "many_waiting",
    "ordered_hop",
    "peer_frees",
)

# Results that differ in one of these belong to different curves.
SETTINGS = (
    "alloc",
    "chunk",
    "sync",
    "variant",
    "streams",
    "threads",
    "size",
    "kernel_us",
    "uneven",
    "am_header",
    "wait",
    "wakeup",
    "peer_errors",
)

COMPUTE_PANELS = {
    "msg_rate": "Messages per second",
    "latency_p50_us": "Median latency (µs)",
    "latency_p99_us": "99th percentile latency (µs)",
    "blocked_avg_us": "Host blocked per message (µs)",
    "stream_wait_p50_us": "Median stream wait (µs)",
    "transfer_p50_us": "Median transfer time (µs)",
}

TRANSFER_PANELS = {
    "bytes_per_sec": "Bytes per second",
    "msg_rate": "Messages per second",
    "latency_avg_us": "Time per message (µs)",
}

AXIS_LABELS = {
    "threads": "Threads",
    "size": "Message size",
    "kernel_us": "Kernel length (µs)",
    "uneven": "Longest kernel over shortest",
}

PANELS_PER_ROW = 3
MAX_TICKS = 8


class Result(Record):
    """One run of the benchmark."""

    def describe(self, name: str) -> str:
        """Return a setting as a legend shows it."""
        value = self.fields.get(name)
        if name == "size":
            return format_size(self.number(name))
        if name in ("sync", "variant", "streams") and value is not None:
            return str(value)
        return f"{name}={value}"


def read_results(path: Path) -> list[Result]:
    """Read one output of the benchmark."""
    document = read_json(path, "ucx_cuda_perftest --json")
    rows = document.get("results") if isinstance(document, dict) else None
    if not isinstance(rows, list) or not rows:
        raise InputError(f'{path} has no list of "results"')

    results = []
    for index, row in enumerate(rows, start=1):
        origin = f"{path}, result {index}"
        if not isinstance(row, dict) or not isinstance(row.get("test"), str):
            raise InputError(f'{origin} names no "test"')
        results.append(Result(origin, row))
    return results


def varies(results: Sequence[Result], name: str) -> bool:
    """Tell whether the results differ in a field."""
    return len({result.describe(name) for result in results}) > 1


def split_curves(results: Sequence[Result], x_field: str) -> dict[str, list[Result]]:
    """Group results by the settings that vary, each group in the order of x."""
    settings = [name for name in SETTINGS if name != x_field and varies(results, name)]

    # The benchmark shrinks the window for large sizes, within one curve.
    if x_field != "size" and varies(results, "window"):
        settings.append("window")

    curves: dict[str, dict[float, Result]] = {}
    for result in results:
        label = ", ".join(result.describe(name) for name in settings)
        points = curves.setdefault(label, {})
        earlier = points.setdefault(result.number(x_field), result)
        if earlier is not result:
            raise InputError(
                f"{earlier.origin} and {result.origin} are the same point "
                "of one curve; plot them apart"
            )
    return {
        label: [points[x] for x in sorted(points)] for label, points in curves.items()
    }


def draw_panel(
    axes: Axes, curves: dict[str, list[Result]], x_field: str, y_field: str
) -> None:
    """Draw one field of every curve."""
    all_x: set[float] = set()
    all_y: list[float] = []
    for index, (label, points) in enumerate(curves.items()):
        xs = [point.number(x_field) for point in points]
        ys = [point.number(y_field) for point in points]
        axes.plot(xs, ys, marker=MARKERS[index % len(MARKERS)], label=label)
        all_x.update(xs)
        all_y.extend(ys)

    # A logarithmic axis would drop a zero without a word.
    if min(all_x) > 0:
        axes.set_xscale("log", base=2)
    if min(all_y) > 0 and max(all_y) > 20 * min(all_y):
        axes.set_yscale("log")
    else:
        axes.set_ylim(0, 1.1 * max(all_y) or 1)

    set_x_ticks(axes, all_x, MAX_TICKS, sizes=x_field == "size")
    if not y_field.endswith("_us"):
        axes.yaxis.set_major_formatter(EngFormatter())
    axes.set_xlabel(AXIS_LABELS[x_field])
    axes.grid(alpha=0.3)


def draw_test(row_axes: Sequence[Axes], test: str, results: Sequence[Result]) -> None:
    """Draw all panels of one test, along the first setting that was swept."""
    axis_fields = list(AXIS_LABELS) if test == "compute_send" else ["size"]
    x_field = next((f for f in axis_fields if varies(results, f)), axis_fields[0])
    curves = split_curves(results, x_field)
    for axes, (y_field, label) in zip(row_axes, panels_of(test).items(), strict=True):
        draw_panel(axes, curves, x_field, y_field)
        axes.set_ylabel(label)

    fixed = [
        results[0].describe(name)
        for name in ("sync", "variant", "streams", *axis_fields)
        if name in results[0].fields and name != x_field and not varies(results, name)
    ]
    row_axes[0].set_title(test, loc="left", fontweight="bold")
    row_axes[1].set_title(", ".join(fixed), fontsize="medium")
    if len(curves) > 1:
        row_axes[0].legend(fontsize="small")


def panels_of(test: str) -> dict[str, str]:
    """Return the fields to draw, with their labels."""
    return COMPUTE_PANELS if test == "compute_send" else TRANSFER_PANELS


def make_figure(results: Sequence[Result]) -> Figure:
    """Draw the tests one below another."""
    tests: dict[str, list[Result]] = {}
    for result in results:
        if result.fields["test"] not in UNPLOTTED_TESTS:
            tests.setdefault(str(result.fields["test"]), []).append(result)
    if not tests:
        raise InputError(f"nothing to plot: {', '.join(UNPLOTTED_TESTS)} have no plot")

    rows = sum(len(panels_of(test)) for test in tests) // PANELS_PER_ROW
    figure = Figure(figsize=(13, 3.6 * rows + 0.4), layout="constrained")
    for test, members in tests.items():
        row_axes = [
            figure.add_subplot(rows, PANELS_PER_ROW, len(figure.axes) + 1)
            for _ in panels_of(test)
        ]
        draw_test(row_axes, test, members)

    gpus = {str(result.fields.get("client_gpu", "")) for result in results}
    figure.suptitle(", ".join(sorted(gpus - {""})))
    return figure


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="+", type=Path, metavar="JSON")
    parser.add_argument(
        "-o", "--output", required=True, type=Path, help="a .png or .svg file"
    )
    args = parser.parse_args(argv)
    check_figure_name(parser, args.output)

    try:
        results = [result for path in args.inputs for result in read_results(path)]
        save_figure(make_figure(results), args.output)
    except InputError as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())

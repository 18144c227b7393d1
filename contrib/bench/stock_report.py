# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Store the measurements, and turn them into tables and a figure."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

from plot_common import MARKERS, InputError, Record, format_size, read_json, set_x_ticks
from stock_plan import LEFT_OUT, OURS, PARTS, STOCK, TESTS, TRANSPORTS, WAITS, Case
from stock_run import Measurement

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

DOUBT = "The counters do not show that the named transport carried the data."
MAX_TICKS = 11


@dataclass(frozen=True)
class Row:
    """The medians of one case."""

    case: Case
    stock_us: float
    our_us: float
    runs: int
    confirmed: bool

    @property
    def ratio(self) -> float:
        """How many times faster cuda_rc is."""
        return self.stock_us / self.our_us

    @property
    def name(self) -> str:
        """The case, with its size."""
        return f"{self.case.series}, {format_size(self.case.size)}"

    @property
    def label(self) -> str:
        """The ratio, marked if it is in doubt."""
        digits = 1 if self.ratio >= 10 else 2
        return f"{self.ratio:.{digits}f}×" + ("" if self.confirmed else "†")


@dataclass
class Report:
    """All that one run of the command found."""

    gpu: str
    ucx: str
    settings: str
    measurements: list[Measurement] = field(default_factory=list)

    def save(self, path: Path) -> None:
        """Replace the file in one step, so that a killed run leaves it whole."""
        draft = Path(f"{path}.part")
        try:
            draft.write_text(json.dumps(asdict(self)) + "\n")
            draft.replace(path)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from error

    def rows(self, part: str) -> list[Row]:
        """Return the cases that both transports have finished."""
        groups: dict[Case, list[Measurement]] = {}
        for run in self.measurements:
            if run.part == part:
                groups.setdefault(run.case, []).append(run)

        rows = []
        for case, runs in groups.items():
            stock = [run.time_us for run in runs if run.transport == STOCK]
            ours = [run.time_us for run in runs if run.transport == OURS]
            if count := min(len(stock), len(ours)):
                confirmed = all(run.confirmed for run in runs)
                rows.append(Row(case, median(stock), median(ours), count, confirmed))
        return rows

    def headline_rows(self) -> list[Row]:
        """Return the headline's rows, and then those of peer error mode."""
        return self.rows("headline") + self.rows("errors")

    def all_rows(self) -> list[Row]:
        """Return the rows of every part."""
        return [row for part in PARTS for row in self.rows(part)]

    def title(self) -> str:
        """Say what was measured, and where."""
        counts = sorted({row.runs for row in self.all_rows()})
        runs = f"{counts[0]} to {counts[-1]}" if counts[1:] else counts[0]
        return (
            f"{OURS} against {STOCK}: two processes on one {self.gpu}, "
            f"ucx_perftest of UCX {self.ucx}, median of {runs}"
            + (f", with {self.settings}" if self.settings else "")
        )


def record_of(origin: str, value: object) -> Record:
    """Check that a value is a JSON object."""
    if not isinstance(value, dict):
        raise InputError(f"{origin} is not an object")
    return Record(origin, value)


def choice(record: Record, name: str, choices: Sequence[str]) -> str:
    """Return a field that must be one of some words."""
    if record.fields.get(name) not in choices:
        raise InputError(f'{record.origin}: "{name}" is none of {", ".join(choices)}')
    return str(record.fields[name])


def read_measurement(record: Record) -> Measurement:
    """Check and convert one entry of the file."""
    case = record_of(f'{record.origin}: "case"', record.fields.get("case"))
    if record.number("time_us") == 0:
        raise InputError(f'{record.origin}: "time_us" is zero')
    return Measurement(
        choice(record, "part", PARTS),
        choice(record, "transport", TRANSPORTS),
        Case(
            choice(case, "test", TESTS),
            int(case.number("size")),
            int(case.number("window")),
            choice(case, "wait", WAITS),
            case.fields.get("peer_errors") is True,
        ),
        int(record.number("iterations")),
        record.number("time_us"),
        int(record.number("cuda_rc_bytes")),
    )


def read_report(path: Path) -> Report:
    """Read what Report.save wrote."""
    fields = record_of(str(path), read_json(path, "stock_table.py")).fields
    entries = fields.get("measurements")
    if not isinstance(entries, list):
        raise InputError(f'{path} has no list of "measurements"')
    gpu, ucx, settings = (str(fields.get(k, "")) for k in ("gpu", "ucx", "settings"))
    measurements = [
        read_measurement(record_of(f"{path}, measurement {index}", entry))
        for index, entry in enumerate(entries, start=1)
    ]
    return Report(gpu, ucx, settings, measurements)


def by_series(rows: Iterable[Row]) -> dict[str, dict[int, Row]]:
    """Index rows by test, then by size."""
    series: dict[str, dict[int, Row]] = {}
    for row in rows:
        series.setdefault(row.case.series, {})[row.case.size] = row
    return series


def table(head: Sequence[str], body: Iterable[Sequence[str]]) -> str:
    """Write a Markdown table of one name and some figures per line."""
    rule = ["---"] + ["--:"] * (len(head) - 1)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (head, rule, *body))


def markdown(report: Report) -> str:
    """Write the tables of the parts that were run."""
    blocks = [report.title() + "."]
    if rows := report.headline_rows():
        body = [[r.name, f"{r.stock_us:.3f}", f"{r.our_us:.3f}", r.label] for r in rows]
        blocks.append(table(["Test", f"{STOCK}, µs", f"{OURS}, µs", "Ratio"], body))
    if rows := report.rows("sweep"):
        sizes = sorted({row.case.size for row in rows})
        body = [
            [name, *(cells[size].label if size in cells else "" for size in sizes)]
            for name, cells in by_series(rows).items()
        ]
        lowest = min(rows, key=lambda row: row.ratio)
        blocks += [
            table(["Ratio", *map(format_size, sizes)], body),
            (
                f"Lowest: {lowest.label} ({lowest.name}: {lowest.stock_us:.3f} µs "
                f"by {STOCK}, {lowest.our_us:.3f} µs by {OURS})."
            ),
            LEFT_OUT,
        ]
    if not all(row.confirmed for row in report.all_rows()):
        blocks.append(f"† {DOUBT}")
    return "\n\n".join(blocks)


def draw_headline(axes: Axes, rows: Sequence[Row]) -> None:
    """Draw a bar for each speed-up."""
    bars = axes.barh([row.name for row in rows], [row.ratio for row in rows])
    labels = [f"{r.label}  ({r.stock_us:.2f} → {r.our_us:.2f} µs)" for r in rows]
    axes.bar_label(bars, labels, padding=4)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlim(0, 1.35 * max(1, *(row.ratio for row in rows)))
    axes.invert_yaxis()
    axes.set_xlabel(f"Times as fast as {STOCK}")


def draw_sweep(axes: Axes, rows: Sequence[Row]) -> None:
    """Draw ratio against size. A test keeps its colour when it sleeps."""
    tests = list(dict.fromkeys(row.case.test for row in rows))
    for name, cells in by_series(rows).items():
        sizes = sorted(cells)
        case = cells[sizes[0]].case
        index = tests.index(case.test)
        axes.plot(
            sizes,
            [cells[size].ratio for size in sizes],
            f"C{index}{MARKERS[index]}{'--' if case.wait == 'sleep' else '-'}",
            markersize=4,
            label=name,
        )
    for row in rows:
        if not row.confirmed:
            axes.text(row.case.size, row.ratio, " †")
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.set_yscale("log", base=2)
    ratios = [1, *(row.ratio for row in rows)]
    axes.set_ylim(min(ratios) / 1.3, max(2, *ratios) * 1.3)
    axes.yaxis.set_major_formatter("{x:g}×")
    set_x_ticks(axes, (row.case.size for row in rows), MAX_TICKS, sizes=True)
    axes.grid(alpha=0.3)
    axes.legend(
        fontsize="small", loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2
    )


def make_figure(report: Report) -> Figure:
    """Draw the headline rows above the sweep."""
    from matplotlib.figure import Figure

    headline, sweep = report.headline_rows(), report.rows("sweep")
    heights = [0.5 + 0.3 * len(headline)] * bool(headline) + [4.4] * bool(sweep)
    figure = Figure(figsize=(10, sum(heights) + 0.4), layout="constrained")
    figure.suptitle(report.title(), fontsize="medium", wrap=True)
    grid = figure.add_gridspec(len(heights), 1, height_ratios=heights)
    if headline:
        draw_headline(figure.add_subfigure(grid[0]).add_subplot(), headline)
    if sweep:
        lower = figure.add_subfigure(grid[-1])
        panels = {
            "Many messages in flight": [row for row in sweep if row.case.window > 1],
            "One at a time": [row for row in sweep if row.case.window <= 1],
        }
        titles = [title for title, rows in panels.items() if rows]
        for index, title in enumerate(titles, start=1):
            axes = lower.add_subplot(1, len(titles), index)
            draw_sweep(axes, panels[title])
            axes.set_title(title, fontsize="medium")
        lower.axes[0].set_ylabel(f"Times as fast as {STOCK}")
    if not all(row.confirmed for row in report.all_rows()):
        figure.supxlabel(f"† {DOUBT}", fontsize="small")
    return figure

# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Draw the benchmark's records."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

COLUMNS = 3


def _labelled(record: dict[str, Any]) -> dict[str, Any]:
    beside = record.get("beside", "none")
    suffix = "" if beside == "none" else f" beside {beside}"
    return record | {"operation": record["operation"] + suffix}


def plot(records: Sequence[dict[str, Any]], path: Path) -> None:
    """Save a panel for each operation, with a curve for each set-up."""
    from matplotlib.figure import Figure

    records = [_labelled(record) for record in records if "seconds" in record]
    operations = list(dict.fromkeys(record["operation"] for record in records))
    rows = -(-len(operations) // COLUMNS)
    figure = Figure(figsize=(11, 2.7 * rows + 0.6), layout="constrained")
    for index, operation in enumerate(operations):
        axes = figure.add_subplot(rows, COLUMNS, index + 1)
        for setup in dict.fromkeys(record["setup"] for record in records):
            points = {
                record["threads"]: record["seconds"] * 1e3
                for record in records
                if (record["setup"], record["operation"]) == (setup, operation)
            }
            axes.plot(list(map(str, points)), list(points.values()), "o-", label=setup)
        axes.set(
            title=operation, xlabel="threads per worker", ylabel="ms", ylim=(0, None)
        )
        axes.grid(alpha=0.3)

    first = records[0]
    figure.axes[0].legend()
    figure.suptitle(
        f"{first['size']}² doubles in chunks of {first['chunk']}², "
        f"{first['gpu']}; lower is better"
    )
    figure.savefig(path)

# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""What the plotting commands share. Importing it needs no matplotlib."""

from __future__ import annotations

import argparse
import json
import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FORMATS = (".png", ".svg")
MARKERS = "os^Dv<>"


class InputError(Exception):
    """What is wrong with the input, in words for the user."""


@dataclass(frozen=True)
class Record:
    """An object of a JSON file, and where in the file it is."""

    origin: str
    fields: dict[str, object]

    def number(self, name: str) -> float:
        """Return a field that must be a finite number, zero or more."""
        if name not in self.fields:
            raise InputError(f'{self.origin} has no "{name}"')
        value = self.fields[name]
        if (
            isinstance(value, bool)
            or not isinstance(value, (int, float))
            or not 0 <= value <= sys.float_info.max
        ):
            raise InputError(
                f'{self.origin}: "{name}" is {json.dumps(value)}, '
                "not a number of zero or more"
            )
        return float(value)


def format_size(size: float) -> str:
    """Write a size in the largest unit that divides it."""
    units = ["B", "KiB", "MiB", "GiB", "TiB"]
    while size > 0 and size % 1024 == 0 and len(units) > 1:
        size /= 1024
        units.pop(0)
    return f"{size:.0f} {units[0]}"


def read_json(path: Path, writer: str) -> object:
    """Read a file that the named command is meant to have written."""
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not the JSON of one {writer}: {error}") from error


def set_x_ticks(axes: Axes, values: Iterable[float], most: int, *, sizes: bool) -> None:
    """Put the ticks at measured values, evenly thinned to fit."""
    ticks = sorted(set(values))
    ticks = ticks[:: math.ceil(len(ticks) / most)]
    if sizes:
        axes.set_xticks(ticks, [format_size(x) for x in ticks], rotation=30)
    else:
        axes.set_xticks(ticks, [f"{x:.0f}" for x in ticks])
    axes.set_xticks([], minor=True)


def check_figure_name(parser: argparse.ArgumentParser, path: Path) -> None:
    """End the command unless the name gives a format."""
    if path.suffix.lower() not in FORMATS:
        parser.error(f"-o '{path}': the name must end in .png or .svg")


def save_figure(figure: Figure, path: Path) -> None:
    """Write a figure in the format of its name."""
    import matplotlib

    # With no date and fixed ids, the same data make no change to commit.
    try:
        with matplotlib.rc_context({"svg.hashsalt": "ucx-cuda-rc"}):
            figure.savefig(path, dpi=120, metadata={"Date": None})
    except OSError as error:
        raise InputError(f"cannot write {path}: {error}") from error

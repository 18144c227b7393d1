#!/usr/bin/env python3
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Measure the figures of docs/performance.md on a GPU, and write them into it.

It needs the installed wheel, an idle GPU, and the clients of the parts that it runs.
"""

from __future__ import annotations

import argparse
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import measure_clients
import measure_perftest
from measure_common import PAGE
from stock_report import table
from stock_run import describe_machine

PARTS = measure_clients.PARTS | measure_perftest.PARTS


def replace_table(page: Path, part: str, text: str) -> None:
    """Replace what stands between the comments `<!-- part -->` and `<!-- end -->`."""
    old = page.read_text()
    pattern = rf"(<!-- {part} -->\n).*?(?=<!-- end -->)"
    new, count = re.subn(
        pattern, lambda start: f"{start[1]}{text}\n", old, flags=re.DOTALL
    )
    if count != 1:
        raise ValueError(f"{page} has {count} places for it")
    page.write_text(new)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the parts. One that fails keeps its old table, and the others go on."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; default: all")
    parts = parser.parse_args(argv).parts or list(PARTS)
    if unknown := [part for part in parts if part not in PARTS]:
        parser.error(f"'{unknown[0]}' is none of {', '.join(PARTS)}")

    gpu, failed = describe_machine()["gpu"], []
    for part in parts:
        start = time.monotonic()
        try:
            head, *body = PARTS[part]()
            text = f"{table(head, body)}\n\nMeasured on an {gpu}."
            print(text)
            replace_table(PAGE, part, text)
        except Exception as error:  # noqa: BLE001 - the other parts go on
            print(f"{part} failed: {error}", file=sys.stderr)
            failed.append(part)
        print(f"{part} took {time.monotonic() - start:.0f} s", file=sys.stderr)

    if failed:
        print(f"these parts failed: {' '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())

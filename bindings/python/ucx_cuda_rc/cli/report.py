# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Read what each process of a command has carried. report.h has the format."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from pathlib import Path

VARIABLE = "CUDA_RC_REPORT_DIR"

_COUNTERS = struct.Struct("64Q")


@dataclass
class Process:
    """A process that has loaded the module."""

    pid: int
    program: str
    counters: dict[str, int]
    copies_of_ucx: dict[Path, str]  # The version by the path of libuct
    warnings: list[str]

    def summary(self) -> str:
        """Say what cuda_rc carried, or why nothing."""
        count = self.counters
        if count["copies"]:
            return f"{count['bytes']:,} bytes in {count['copies']:,} copies"
        has_left = any(text.startswith("cuda_rc stays out") for text in self.warnings)
        for is_the_cause, cause in (
            (has_left and not count["ifaces_opened"], "cuda_rc stayed out"),
            (not self.copies_of_ucx, "cuda_rc serves no UCX of this process"),
            (not count["ifaces_opened"], "no GPU, no worker, or UCX_TLS leaves it out"),
            # The target of puts and gets needs no endpoint of its own.
            (
                count["keys_packed"] and not count["eps_created"],
                "it offered memory, and made no connection over cuda_rc itself",
            ),
            (not count["eps_created"], "no peer on this machine has cuda_rc"),
            (count["keys_unreachable"], "the peers' memory cannot be shared"),
            (count["keys_packed"], "it offered memory, and left the copying to peers"),
        ):
            if is_the_cause:
                return f"nothing: {cause}"
        return "nothing: its messages were short, or not in GPU memory"


def _read_file(path: Path) -> Process | None:
    data = path.read_bytes()
    lines = data[_COUNTERS.size :].decode(errors="replace").split("\n")[:-1]
    if len(lines) < 2:
        return None  # It was killed while it wrote these.

    program, names, *notes = lines
    served = [note.split(" ", 2) for note in notes if note.startswith("ucx ")]
    return Process(
        pid=int(path.stem),
        program=program,
        counters=dict(zip(names.split(), _COUNTERS.unpack_from(data), strict=False)),
        copies_of_ucx={Path(file): version for _, version, file in served},
        warnings=[note[4:] for note in notes if note.startswith("log ")],
    )


def read(directory: str) -> list[Process]:
    """Return the processes that have reported there, by their pids."""
    processes = filter(None, map(_read_file, Path(directory).iterdir()))
    return sorted(processes, key=lambda process: process.pid)


def describe(processes: list[Process]) -> str:
    """Return the report, with a line for each process and for each warning."""
    if not processes:
        return "cuda_rc carried nothing: no process started UCX with NVIDIA's driver"

    lines = ["cuda_rc carried:"]
    for process in processes:
        versions = "".join(f", UCX {name}" for name in process.copies_of_ucx.values())
        who = f"{process.program} (pid {process.pid}{versions})"
        lines.append(f"  {who}: {process.summary()}")
        lines += [f"    {warning}" for warning in process.warnings]
    return "\n".join(lines)

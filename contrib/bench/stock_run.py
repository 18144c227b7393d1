# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Run a batch of tests in one pair of stock ucx_perftest processes."""

from __future__ import annotations

import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from plot_common import InputError, format_size
from stock_plan import OURS, STOCK, Case

COMMON_SETTINGS = {"UCX_NET_DEVICES": "lo", "UCX_CUDA_IPC_RC_PRINT_COUNTERS": "y"}
SETTINGS = {
    STOCK: {
        "UCX_TLS": "sm,cuda_copy,cuda_ipc",
        "UCX_CUDA_IPC_ENABLE_GET_ZCOPY": "on",
        "CUDA_RC_MODE": "stock",
    },
    OURS: {"UCX_TLS": "sm,cuda_copy,cuda_rc", "CUDA_RC_MODE": "on"},
}

# In peer error mode UCP may send a message below this size eagerly, with no GPU copy
# between the processes for the counters to show.
EAGER_LIMIT = 2048

RESULT = re.compile(r"^case(\d+), *(\d+),[^,\n]*,[^,\n]*,(\d+\.\d+),", re.MULTILINE)
COUNTERS = re.compile(r"^cuda_rc: pid=.*? bytes=(\d+) ", re.MULTILINE)
POLL_SECONDS = 0.05
LOG_LINES = 6


@dataclass(frozen=True)
class Measurement:
    """One run of one case."""

    part: str
    transport: str
    case: Case
    iterations: int
    time_us: float
    cuda_rc_bytes: int

    @property
    def confirmed(self) -> bool:
        """Whether the counters show that the named transport did the work."""
        if self.transport == STOCK:
            return self.cuda_rc_bytes == 0
        if self.case.peer_errors and self.case.size < EAGER_LIMIT:
            return True
        return self.cuda_rc_bytes >= self.iterations * self.case.hops * self.case.size


def output_of(*command: str) -> str:
    """Return what a program prints, or nothing if it is missing or fails."""
    try:
        return subprocess.check_output(
            command, text=True, timeout=20, stderr=subprocess.DEVNULL
        )
    except (OSError, subprocess.SubprocessError):
        return ""


def describe_machine() -> dict[str, str]:
    """Name the GPU, UCX, and the caller's settings that may change the times."""
    gpus = output_of("nvidia-smi", "--query-gpu=name", "--format=csv,noheader")
    version = re.search(r"version: (\S+)", output_of("ucx_info", "-v"))
    overridden = {"UCX_MODULE_DIR", *COMMON_SETTINGS, *SETTINGS[STOCK]}
    return {
        "gpu": ", ".join(dict.fromkeys(gpus.splitlines())) or "unknown GPU",
        "ucx": version[1] if version else "of unknown version",
        "settings": " ".join(
            f"{name}={value}"
            for name, value in sorted(os.environ.items())
            if name.startswith("UCX_") and name not in overridden
        ),
    }


def free_port() -> int:
    """Return a port that nothing listens on now."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def settings_of(transport: str, cases: Sequence[Case]) -> dict[str, str]:
    """Return the variables of a pair that runs these cases."""
    settings = COMMON_SETTINGS | SETTINGS[transport]

    # sm serves peer error mode only with UCX_MM_ERROR_HANDLING, which is unsafe.
    if any(case.peer_errors for case in cases):
        settings["UCX_TLS"] += ",tcp"
    return settings


@contextmanager
def started(
    command: Sequence[str], settings: dict[str, str], log: Path
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a process for no longer than the block."""
    environment = os.environ | settings
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, env=environment, stdout=output, stderr=subprocess.STDOUT
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def bytes_per_test(log: str) -> list[int]:
    """Turn the running totals of one process into the share of each test."""
    totals = [0, *map(int, COUNTERS.findall(log))]
    return [after - before for before, after in pairwise(totals)]


@dataclass(frozen=True)
class Runner:
    """How to start the pairs."""

    cpus: Sequence[int]
    timeout: float

    def run_pair(self, settings: dict[str, str], folder: Path) -> str | None:
        """Run the folder's batch file, log beside it, and return what went wrong."""
        command = ["ucx_perftest", "-m", "cuda", "-f", "-v"]
        command += ["-p", str(free_port()), "-b", str(folder / "batch")]
        pins = [["-c", str(cpu)] for cpu in self.cpus] or [[], []]
        log = folder / "client"
        client_line = ([*command, *pins[1], "127.0.0.1"], settings, log)

        with ExitStack() as stack:
            server = stack.enter_context(
                started([*command, *pins[0]], settings, folder / "server")
            )
            client = stack.enter_context(started(*client_line))
            finished, deadline = 0, time.monotonic() + self.timeout
            while time.monotonic() < deadline:
                time.sleep(POLL_SECONDS)
                statuses = {"server": server.poll(), "client": client.poll()}
                text = log.read_text(errors="replace")

                # The server would take a probe of its port for the client.
                if statuses["server"] is None and "Connection refused" in text:
                    if statuses["client"] is not None:
                        client = stack.enter_context(started(*client_line))
                    continue
                for side, status in statuses.items():
                    if status:
                        return f"the {side} ended with status {status}"
                if None not in statuses.values():
                    return None
                if (count := len(RESULT.findall(text))) > finished:
                    finished, deadline = count, time.monotonic() + self.timeout
        return f"no test ended within --timeout, {self.timeout:g} s"

    def measure(
        self, part: str, transport: str, cases: Sequence[Case], duration: float
    ) -> Iterator[Measurement]:
        """Yield the tests that ended, and only then raise for one that did not."""
        try:
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                (folder / "batch").write_text(
                    "".join(
                        f"case{index} {case.options(transport, duration)}\n"
                        for index, case in enumerate(cases)
                    )
                )
                problem = self.run_pair(settings_of(transport, cases), folder)
                logs = {
                    side: (folder / side).read_text(errors="replace")
                    for side in ("server", "client")
                }
        except OSError as error:
            raise InputError(f"cannot run ucx_perftest: {error}") from error

        rows = {int(row[0]): row[1:] for row in RESULT.findall(logs["client"])}
        shares = [bytes_per_test(log) for log in logs.values()]
        place = ""
        for index, case in enumerate(cases):
            # ucx_perftest goes on after a failed test, and still exits with 0.
            if index not in rows:
                problem = problem or "ucx_perftest gave no result"
            elif transport == OURS and any(index >= len(side) for side in shares):
                problem = problem or "it printed no counters; is UCX_MODULE_DIR set?"
            else:
                carried = sum(side[index] for side in shares if index < len(side))
                count, time_us = rows[index]
                yield Measurement(
                    part, transport, case, int(count), float(time_us), carried
                )
                continue
            place = f" at {case.series}, {format_size(case.size)}"
            break

        if problem:
            tails = "".join(
                f"\n  {side}: {line}"
                for side, log in logs.items()
                for line in log.splitlines()[-LOG_LINES:]
            )
            raise InputError(f"{transport}{place}: {problem}{tails}")

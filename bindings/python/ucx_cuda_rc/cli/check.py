# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Move data through each installed UCX, and say whether cuda_rc carried it."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from ucx_cuda_rc.cli import report
from ucx_cuda_rc.loading import environment, finder, transport

TIME_LIMIT = 120

_CLIENTS = Path(__file__).resolve().with_name("clients")

# What keeps each client on this machine, and on the UCX that is to be tried
_CLIENT_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "RAPIDS_LIBUCX_PREFER_SYSTEM_LIBRARY": "false",
}


def _has_open_mpi_with_ucx() -> bool:
    if not (importlib.util.find_spec("mpi4py") and shutil.which("ompi_info")):
        return False
    info = subprocess.run(["ompi_info"], capture_output=True, text=True, check=False)
    return "pml: ucx" in info.stdout


def _client(ucx: finder.Ucx, scratch: str) -> tuple[str, list[str], dict[str, str]]:
    """Return the name, the command and the variables of what uses this UCX."""

    def program(name: str) -> list[str]:
        return [sys.executable, str(_CLIENTS / name), "--quick"]

    if ucx.origin.startswith("nixl"):
        # With its InfiniBand modules, the wheel crashes at exit beside a system libibverbs.
        modules = {"UCX_MODULES": os.environ.get("UCX_MODULES", "^ib,rdmacm")}
        return "NIXL", [*program("nixl_blocks.py"), f"--package={ucx.origin}"], modules
    has_ucxx = importlib.util.find_spec("ucxx") is not None
    has_wheel = importlib.util.find_spec("libucx") is not None
    if has_ucxx and ucx.origin == ("libucx" if has_wheel else "conda"):
        return "UCXX", program("ucxx_send_recv.py"), {}

    settings = ucx.library_settings(scratch)
    if ucx.origin in ("system", "conda") and _has_open_mpi_with_ucx():
        mpirun = ["mpirun", "--oversubscribe", "-n", "2"]
        return "Open MPI", mpirun + program("mpi_exchange.py"), settings
    return "ucx_cuda_perftest", [str(transport.PERFTEST), "--check"], settings


def _run(command: list[str], variables: dict[str, str]) -> tuple[bool, str]:
    """Return whether it succeeded, and its output. None of its processes is left."""
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        process = subprocess.Popen(
            command, env=variables, stdout=output, stderr=output, start_new_session=True
        )
        try:
            ending = "" if process.wait(TIME_LIMIT) == 0 else "It failed.\n"
        except subprocess.TimeoutExpired:
            ending = f"It did not end within {TIME_LIMIT} s.\n"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        output.seek(0)
        return not ending, "".join(output.readlines()[-20:]) + ending


def _try(ucx: finder.Ucx) -> bool:
    with (
        tempfile.TemporaryDirectory() as scratch,
        tempfile.TemporaryDirectory() as reports,
    ):
        name, command, settings = _client(ucx, scratch)
        variables = {**os.environ, **_CLIENT_SETTINGS, **settings}
        variables |= environment.settings(variables) | {report.VARIABLE: reports}
        has_passed, output = _run(command, variables)
        processes = report.read(reports)

    directory = ucx.libucp.resolve().parent
    carried = sum(
        process.counters["bytes"]
        for process in processes
        if {path.resolve().parent for path in process.copies_of_ucx} == {directory}
    )
    if has_passed and carried:
        print(f"  OK: {name} moved {carried:,} bytes over cuda_rc")
        return True

    print(f"  FAILED: {name} did not move its data over cuda_rc and this UCX")
    print(textwrap.indent(output + report.describe(processes), "    "))
    return False


def check() -> int:
    """Print a verdict for each UCX, and return the exit status."""
    verdicts = []
    for ucx in finder.find():
        print(f"UCX {ucx.version} ({ucx.origin}) in {ucx.libucp.parent}", flush=True)
        if finder.is_supported(ucx.version):
            verdicts.append(_try(ucx))
        else:
            print("  Not tried: cuda_rc stays out of this version")

    if not verdicts:
        print(finder.NONE_FOUND)
    return 0 if verdicts and all(verdicts) else 1

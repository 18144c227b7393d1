# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Run a script with a Worker in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

from pairs import LONG

PROLOGUE = """
import os, sys, time
import ucx_cuda_rc
from pairs import *
{before}
worker = ucx_cuda_rc.Worker()
def connect():
    print(worker.address.hex(), flush=True)
    return worker.connect(bytes.fromhex(input()))
peer = connect()
"""


def popen(script, **variables):
    return subprocess.Popen(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parent,
        env=os.environ | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def connect(worker, process):
    """Answer the script's connect()."""
    while not (line := process.stdout.readline()).startswith(b"ucxrc".hex()):
        assert line, "it printed no address"
    print(worker.address.hex(), file=process.stdin, flush=True)
    return worker.connect(bytes.fromhex(line))


def output_of(process):
    output = process.communicate(timeout=LONG)[0]
    assert process.returncode == 0, output
    assert "WARN" not in output and "ERROR" not in output
    return output.split()

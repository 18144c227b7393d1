# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""A private daemon of CUDA's Multi-Process Service, which changes no setting of the GPU."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator

_CONTROL = "nvidia-cuda-mps-control"

# It ends the daemon when its input closes, which even SIGKILL of its parent brings about.
_KEEPER = f"""
if {_CONTROL} -d < /dev/null >&2; then
    trap '' HUP INT PIPE TERM
    echo started 2> /dev/null
    read -r _
    echo quit | {_CONTROL} >&2
else
    cat "$CUDA_MPS_LOG_DIRECTORY/control.log" >&2 2> /dev/null
fi
rm -rf "$CUDA_MPS_PIPE_DIRECTORY"
"""


def _for_clients(visible: str) -> str:
    """Translate CUDA_VISIBLE_DEVICES, as a client numbers the daemon's GPUs from 0."""
    entries = enumerate(visible.split(","))
    return ",".join(str(at) if gpu.strip().isdigit() else gpu for at, gpu in entries)


@contextlib.contextmanager
def private_daemon() -> Iterator[dict[str, str]]:
    """Run a daemon, and give the variables that make a program its client.

    If this process calls exec or dies inside the block, the daemon ends when it ends.
    """
    if not shutil.which(_CONTROL):
        raise OSError(f"MPS needs {_CONTROL}, which is not on PATH")

    # Not under TMPDIR, which may be too long for the path of a socket
    folder = tempfile.mkdtemp(prefix="cuda_rc.mps.", dir="/tmp")
    variables = {
        "CUDA_MPS_PIPE_DIRECTORY": folder,
        "CUDA_MPS_LOG_DIRECTORY": os.environ.get("CUDA_MPS_LOG_DIRECTORY", folder),
    }
    with subprocess.Popen(
        ["/bin/sh", "-c", _KEEPER],
        env=os.environ | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as keeper:
        assert keeper.stdin
        assert keeper.stdout
        if not keeper.stdout.readline():
            raise OSError(f"{_CONTROL} could not start its daemon")
        os.set_inheritable(keeper.stdin.fileno(), True)
        if visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
            variables["CUDA_VISIBLE_DEVICES"] = _for_clients(visible)
        yield variables

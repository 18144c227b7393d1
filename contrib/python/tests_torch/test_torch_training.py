# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""PyTorch's parallel training on the backend, and the examples."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest
import training

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.mark.parametrize("way", training.WAYS)
def test_reaches_the_loss_of_one_process(job, way, device):
    assert f"{job.size} ranks on {device}" in training.compare(way, device)


def test_torchrun_example():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2"]
    place = ["--master-addr=127.0.0.1", f"--master-port={port}"]
    command = [sys.executable, *launcher, *place, EXAMPLES / "torchrun_job.py"]
    output = subprocess.check_output(command, text=True, timeout=120)
    assert "all 2 ranks have the same weights" in output


def test_weight_sync_example(tmp_path):
    command = [sys.executable, EXAMPLES / "weight_sync.py"]
    processes = [
        subprocess.Popen([*command, role, tmp_path], stdout=subprocess.PIPE, text=True)
        for role in ("trainer", "engine")
    ]
    try:
        sent, received = [process.communicate(timeout=120)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0]
    checksums = [line.split()[-1] for line in sent.splitlines()]
    assert len(set(checksums)) == 3
    assert [line.split()[-1] for line in received.splitlines()] == checksums

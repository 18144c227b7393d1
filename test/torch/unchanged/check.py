# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Run programs that know nothing of us, and compare their loss with one process's.

python check.py [--mps] [--ranks 4] ddp fsdp2_tp accelerate trainer lightning
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
from pathlib import Path

import torch
import workload

LOOPBACK = {"UCX_NET_DEVICES": "lo", "GLOO_SOCKET_IFNAME": "lo"}


def run(name, options):
    """Return what each rank has reported."""
    command = [
        sys.executable,
        "-m",
        "ucx_cuda_rc",
        "torchrun",
        *["--mps"] * options.mps,
    ]
    command += ["--standalone", "--local-addr=127.0.0.1"]
    command += [f"--nproc-per-node={options.ranks}"]
    command += [Path(__file__).with_name(f"with_{name}.py")]
    job = subprocess.run(
        command,
        env=os.environ | LOOPBACK,
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    print(job.stdout, file=sys.stderr)
    job.check_returncode()
    return [
        json.loads(line)
        for line in re.findall("^result (.*)", job.stdout, re.MULTILINE)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mps", action="store_true")
    parser.add_argument("--ranks", type=int, choices=[2, 4, 6, 8], default=4)
    parser.add_argument("programs", nargs="+")
    options = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = workload.Model()
    workload.train(model, workload.batch("cpu"))
    expected = workload.loss(model, "cpu")

    for name in options.programs:
        ranks = run(name, options)
        assert len(ranks) == options.ranks, ranks
        assert sum(rank["is_local_main"] for rank in ranks) == 1, ranks
        for rank in ranks:
            assert math.isclose(rank["loss"], expected, rel_tol=1e-4), (expected, rank)
            assert (rank["backend"], rank["device"]) == ("ucxrc", device), rank
        print(f"{name} on {device}: {ranks[0]['loss']:.6f}, one process {expected:.6f}")


if __name__ == "__main__":
    main()

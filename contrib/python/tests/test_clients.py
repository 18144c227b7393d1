# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Unchanged NIXL, UCXX and Open MPI under `ucx-cuda-rc run`."""

import importlib.util
import re
import shutil
import sys
from pathlib import Path

import pytest
from test_command import call

CLIENTS = Path(__file__).resolve().parents[2] / "clients"
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"]
MPIRUN += ["--mca", "oob_tcp_if_include", "lo", "--mca", "btl", "self"]

# What each of them moves with --quick
NIXL_BYTES = 2 * 2 * 256 * 32768
UCXX_BYTES = 2 * 2 * (2**16 + 2**20)
MPI_BYTES = 2 * 2 * 16 * (2**12 + 2**20)

START_NIXL = "import nixl; agent = nixl.nixl_agent('a', nixl.nixl_agent_config())"
COUNT = "import ucx_cuda_rc; print('opened', ucx_cuda_rc.counters()['ifaces_opened'])"


def needs(name):
    is_there = importlib.util.find_spec(name) or shutil.which(name)
    return pytest.mark.skipif(not is_there, reason=f"needs {name}")


def client(name):
    return [sys.executable, str(CLIENTS / name), "--quick"]


def carried(result):
    assert result.returncode == 0, result.stdout + result.stderr
    assert not re.search("WARN|ERROR|stays out", result.stdout + result.stderr)
    counts = re.findall(r": ([\d,]+) bytes in", result.stderr)
    return sum(int(count.replace(",", "")) for count in counts)


def python(script, *options, **variables):
    result = call("run", *options, sys.executable, "-c", script, **variables)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


@needs("nixl")
@pytest.mark.parametrize("options", [[], ["--exclusive"]])
def test_nixl_moves_its_blocks_over_cuda_rc(options):
    result = call("run", "--report", *options, *client("nixl_blocks.py"))
    assert carried(result) == NIXL_BYTES
    assert "UCX 1.23" in result.stderr
    assert "left the copying to peers" in result.stderr


@needs("nixl")
def test_nixl_writes_lists_of_128_blocks_by_one_kernel_each():
    variables = {"NIXL_UCX_SGL_ENABLE": "1", "UCX_CUDA_IPC_RC_PRINT_COUNTERS": "y"}
    variables |= {"UCX_CUDA_IPC_RC_BATCH_SIZE": "1", "UCX_CUDA_IPC_RC_DETOUR": "off"}
    result = call("run", "--report", *client("nixl_blocks.py"), **variables)
    assert carried(result) == NIXL_BYTES
    assert f"kernel_launches={2 * 2 + 2 * 256} " in result.stderr


@needs("nixl")
def test_stock_runs_without_the_module_even_inside_run():
    script = f"{START_NIXL}; print(open('/proc/self/maps').read())"
    inner = [sys.executable, "-m", "ucx_cuda_rc", "run", "--stock", sys.executable]
    maps = call("run", *inner, "-c", script).stdout
    assert "libuct_cuda." in maps
    assert "cudarc" not in maps


@needs("nixl")
def test_the_report_says_why_nothing_was_carried():
    assert "UCX_TLS leaves it out" in python(START_NIXL, "--report", UCX_TLS="^cuda_rc")
    bad_setting = {"UCX_CUDA_IPC_RC_BATCH_SIZE": "0"}
    assert "    UCX_CUDA_IPC_RC_BATCH_SIZE must" in python(
        START_NIXL, "--report", **bad_setting
    )


@needs("ucxx")
def test_ucxx_moves_its_buffers_over_cuda_rc():
    assert carried(call("run", "--report", *client("ucxx_send_recv.py"))) == UCXX_BYTES


@needs("ucxx")
def test_a_list_of_transports_from_dasks_flags_gains_cuda_rc():
    script = "import ucxx; ucxx.init({'TLS': 'tcp,cuda_copy,cuda_ipc'}); print(ucxx.get_config())"
    assert "cuda_ipc,cuda_rc" in python(script)


@needs("mpi4py")
@needs("mpirun")
@needs("libucx")
def test_open_mpi_moves_its_buffers_over_cuda_rc(libucx_path):
    command = [*MPIRUN, *client("mpi_exchange.py")]
    assert carried(call("run", "--report", *command, **libucx_path)) == MPI_BYTES


@needs("nixl")
@needs("ucxx")
@pytest.mark.parametrize("is_nixl_first", [False, True])
def test_two_copies_of_ucx_in_one_process_are_both_served(is_nixl_first):
    starts = ["import ucxx; ucxx.init()", START_NIXL][:: -1 if is_nixl_first else 1]
    output = python("; ".join([starts[0], COUNT, starts[1], COUNT]), "--report")
    first, second = map(int, re.findall(r"opened (\d+)", output))
    assert 0 < first < second
    assert "UCX 1.21" in output
    assert "UCX 1.23" in output


@needs("nixl")
@needs("ucxx")
@pytest.mark.parametrize("start", [START_NIXL, "ucxx.init()"])
def test_enable_works_until_ucx_has_started(start):
    imports, enable = "import nixl, ucxx, ucx_cuda_rc", "ucx_cuda_rc.enable()"
    assert "opened 0" in python(f"{imports}; {start}; {COUNT}", "--stock")
    assert "opened 0" not in python(f"{imports}; {enable}; {start}; {COUNT}", "--stock")
    assert "opened 0" not in python(f"{imports}; {start}; {enable}; {COUNT}")
    late = call("run", "--stock", sys.executable, "-c", f"{imports}; {start}; {enable}")
    assert "RuntimeError: UCX has already started" in late.stderr


@needs("nixl")
@needs("ucxx")
def test_check_tries_each_ucx_by_its_client():
    result = call("check")
    assert result.returncode == 0, result.stdout
    assert f"OK: NIXL moved {NIXL_BYTES:,} bytes" in result.stdout
    assert f"OK: UCXX moved {UCXX_BYTES:,} bytes" in result.stdout

    result = call("check", UCX_TLS="^cuda_rc")
    assert result.returncode == 1
    assert "OK:" not in result.stdout


@needs("libucx")
def test_perftest_finds_a_ucx():
    result = call("perftest", "--check")
    assert "OK: cuda_rc carries the data" in result.stdout, (
        result.stdout + result.stderr
    )

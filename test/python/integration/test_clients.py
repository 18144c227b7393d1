# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Unchanged NIXL, UCXX and Open MPI under `ucx-cuda-rc run`."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from test_command import COMMAND, call

from ucx_cuda_rc import counters
from ucx_cuda_rc.cli import report
from ucx_cuda_rc.loading.finder import candidates

CLIENTS = Path(__file__).resolve().parents[3] / "contrib/clients"
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"]
MPIRUN += ["--mca", "oob_tcp_if_include", "lo", "--mca", "btl", "self"]

# What each of them moves with --quick
NIXL_BYTES = 2 * 2 * 256 * 32768
UCXX_BYTES = 2 * 2 * (2**16 + 2**20)
MPI_BYTES = 2 * 2 * 16 * (2**12 + 2**20)

START_NIXL = "import nixl; agent = nixl.nixl_agent('a', nixl.nixl_agent_config())"
COUNT = "import ucx_cuda_rc; print('opened', ucx_cuda_rc.counters()['ifaces_opened'])"
ENABLE = "import ucx_cuda_rc; ucx_cuda_rc.enable()"

# A user's list, which names cuda_ipc and not cuda_rc
TRANSPORTS = "tcp,cuda_copy,cuda_ipc"

WORKERS = f"""
import sys
sys.path.append({str(CLIENTS)!r})
from client_common import Buffer, use_gpu
from ucx_cuda_rc import Worker
use_gpu()
with Worker() as a, Worker() as b:
    sent, received = Buffer(2**20).write(b"x" * 2**20), Buffer(2**20)
    send = a.connect(b.address).send([sent])
    b.connect(a.address).recv([received]).wait()
    send.wait()
assert received.read() == sent.read()
"""


@pytest.fixture
def ucx_conf(tmp_path):
    (tmp_path / "ucx.conf").write_text(f"UCX_TLS={TRANSPORTS}\n")
    return {"UCX_CONFIG_DIR": str(tmp_path)}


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
def test_nixl_writes_each_list_by_one_kernel():
    variables = {"NIXL_UCX_SGL_ENABLE": "1", "UCX_CUDA_IPC_RC_PRINT_COUNTERS": "y"}
    variables |= {"UCX_CUDA_IPC_RC_BATCH_SIZE": "1", "UCX_CUDA_IPC_RC_DETOUR": "off"}
    result = call("run", "--report", *client("nixl_blocks.py"), **variables)
    assert carried(result) == NIXL_BYTES
    assert f"kernel_launches={2 * 1 + 2 * 256} " in result.stderr


@needs("nixl")
@pytest.mark.parametrize("deepbind", ["0", "1"])
@pytest.mark.parametrize("options", [[], ["--exclusive"]])
def test_nixl_gets_cuda_rc_beside_a_list_in_a_file(options, deepbind, ucx_conf):
    variables = ucx_conf | {"NIXL_UCX_DEEPBIND": deepbind}
    result = call("run", "--report", *options, *client("nixl_blocks.py"), **variables)
    assert carried(result) == NIXL_BYTES


@needs("nixl")
def test_deepbind_that_comes_too_late_is_not_silent():
    deepbind = "import os; os.environ['NIXL_UCX_DEEPBIND'] = '1'"
    assert "UCX bypassed the loader" in python(f"{deepbind}; {START_NIXL}")
    output = python(f"{deepbind}; {ENABLE}; {START_NIXL}; {COUNT}")
    assert "opened 1" in output
    assert "bypassed" not in output


@needs("nixl")
@pytest.mark.parametrize(
    ("outer", "inner", "lanes"),
    [
        ([], ["--stock"], {"cuda_ipc"}),
        (["--exclusive"], ["--stock"], {"cuda_ipc"}),
        (["--stock"], [], {"cuda_ipc", "cuda_rc"}),
        (["--exclusive"], [], {"cuda_ipc", "cuda_rc"}),
        (["--stock"], ["--exclusive"], {"cuda_rc"}),
    ],
)
def test_the_innermost_command_chooses_the_transports(outer, inner, lanes):
    command = [*COMMAND, "run", *inner, sys.executable, "-c", START_NIXL]
    log = call("run", *outer, *command, UCX_LOG_LEVEL="debug").stdout
    assert set(re.findall(r"using (cuda_ipc|cuda_rc)/cuda", log)) == lanes


@needs("libucx")
def test_a_worker_is_stock_only_under_stock():
    def run(*options):
        return call("run", "--report", *options, sys.executable, "-c", WORKERS)

    assert carried(run()) == 2**20
    stock = run("--stock")
    assert stock.returncode == 0, stock.stderr
    assert "nothing: cuda_rc stayed out\n    cuda_rc stays out: --stock" in stock.stderr


@needs("libucx")
def test_the_report_under_stock_tells_what_happened():
    assert "1,048,576 bytes" in python(f"{ENABLE}\n{WORKERS}", "--stock", "--report")


def test_the_report_does_not_blame_the_peers_of_a_passive_target():
    # As under NIXL up to 1.4, whose target makes no endpoint
    counts = dict.fromkeys(counters(), 0) | {"ifaces_opened": 1, "keys_packed": 1}
    target = report.Process(1, "target", counts, {Path("libuct.so.0"): "1.22"}, [])
    assert "it offered memory" in target.summary()


@needs("nixl")
def test_the_report_says_why_nothing_was_carried():
    assert "UCX_TLS leaves it out" in python(START_NIXL, "--report", UCX_TLS="^cuda_rc")
    bad_setting = {"UCX_CUDA_IPC_RC_BATCH_SIZE": "0"}
    assert "    UCX_CUDA_IPC_RC_BATCH_SIZE must" in python(
        START_NIXL, "--report", **bad_setting
    )


@needs("nixl")
@pytest.mark.parametrize("deepbind", ["0", "1"])
def test_a_program_that_opens_libucp_itself_gets_the_amended_list(deepbind, ucx_conf):
    (libucp,) = (path for origin, path in candidates() if origin.startswith("nixl"))
    script = f"""
import ctypes
ucp, config = ctypes.CDLL({libucp!r}), ctypes.c_void_p()
ucp.ucp_config_read(None, None, ctypes.byref(config))
stdout = ctypes.c_void_p.in_dll(ctypes.CDLL(None), "stdout")
ucp.ucp_config_print(config, stdout, None, 1)
"""
    variables = ucx_conf | {"NIXL_UCX_DEEPBIND": deepbind}
    assert "TLS=tcp,cuda_copy,cuda_rc\n" in python(script, "--exclusive", **variables)


@needs("ucxx")
def test_ucxx_moves_its_buffers_over_cuda_rc():
    assert carried(call("run", "--report", *client("ucxx_send_recv.py"))) == UCXX_BYTES


@needs("ucxx")
def test_a_list_of_transports_from_dasks_flags_gains_cuda_rc():
    script = "import ucxx; ucxx.init({'TLS': 'tcp,cuda_copy,cuda_ipc'}); print(ucxx.get_config())"
    assert "cuda_ipc,cuda_rc" in python(script)


@needs("nixl")
@needs("ucxx")
@pytest.mark.parametrize("start", [START_NIXL, "ucxx.init()"])
def test_enable_alone_serves_a_list_in_a_file_and_deepbind(start, ucx_conf):
    script = f"import nixl, ucxx; {ENABLE}; {start}; {COUNT}"
    variables = os.environ | ucx_conf | {"NIXL_UCX_DEEPBIND": "1"}
    output = subprocess.check_output(
        [sys.executable, "-c", script], env=variables, timeout=60
    )
    assert re.search(b"opened [1-9]", output)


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
    imports = "import nixl, ucxx"
    assert "opened 0" in python(f"{imports}; {start}; {COUNT}", "--stock")
    assert "opened 0" not in python(f"{imports}; {ENABLE}; {start}; {COUNT}", "--stock")
    assert "opened 0" not in python(f"{imports}; {start}; {ENABLE}; {COUNT}")
    late = call("run", "--stock", sys.executable, "-c", f"{imports}; {start}; {ENABLE}")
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


@needs("libucx")
def test_perftest_compares_with_real_stock_in_peer_error_mode():
    arguments = ["--compare", "--json", "-e", "-t", "ucp_get", "-s", "64k", "-n", "2"]
    results = json.loads(call("perftest", *arguments).stdout)["results"]
    assert [each["transport"] for each in results] == ["cuda_ipc", "cuda_rc"]

# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The command ucx-cuda-rc and enable(), with programs that start no UCX."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import ucx_cuda_rc
from ucx_cuda_rc import environment, libraries

COMMAND = [sys.executable, "-m", "ucx_cuda_rc"]
BOTH_MODES = pytest.mark.parametrize("options", [[], ["--report"]])


def call(*arguments, **variables):
    return subprocess.run(
        [*COMMAND, *arguments],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        check=False,
        timeout=60,
    )


@pytest.mark.parametrize(
    ("before", "after", "exclusive", "stock"),
    [
        ("all", "all", "^cuda_ipc", None),
        ("sm,tcp", "sm,tcp", "sm,tcp", None),
        ("rc,cuda_ipc", "rc,cuda_ipc,cuda_rc", "rc,cuda_rc", None),
        ("tcp,cuda", "tcp,cuda,cuda_rc", "tcp,cuda_copy,cuda_rc", None),
        ("sm,cuda_rc", "sm,cuda_rc", "sm,cuda_rc", "sm,cuda_ipc"),
        ("^ib", "^ib", "^ib,cuda_ipc", None),
        ("^cuda_ipc", "^cuda_ipc", "^cuda_ipc", None),
    ],
)
def test_transports_are_amended(before, after, exclusive, stock):
    current = {"UCX_TLS": before}
    assert environment.with_cuda_rc(current)["UCX_TLS"] == after
    listed = environment.with_cuda_rc(current, exclusive=True)["UCX_TLS"]
    assert listed.replace("gdr_copy,", "") == exclusive
    assert environment.without_cuda_rc(current).get("UCX_TLS") == stock


def test_the_users_settings_stay_and_nesting_adds_nothing():
    current = {
        "LD_PRELOAD": "libasan.so.8 libm.so.6",
        "OMPI_MCA_opal_common_ucx_tls": "rc",
    }
    once = environment.with_cuda_rc(current)
    assert once["LD_PRELOAD"] == f"libasan.so.8:{libraries.LOADER}:libm.so.6"
    assert once["OMPI_MCA_opal_common_ucx_tls"] == "rc"
    assert "UCX_TLS" not in once
    assert environment.with_cuda_rc(once) == once
    assert environment.without_cuda_rc(once)["LD_PRELOAD"] == "libasan.so.8:libm.so.6"


def test_run_becomes_the_command():
    process = subprocess.Popen(
        [*COMMAND, "run", "sh", "-c", "echo $$ $1", "-", "--stock"],
        stdout=subprocess.PIPE,
    )
    assert process.communicate()[0].split() == [b"%d" % process.pid, b"--stock"]


@BOTH_MODES
def test_the_exit_status_is_the_commands(options):
    assert call("run", *options, "sh", "-c", "exit 7").returncode == 7
    assert (
        call("run", *options, "sh", "-c", "kill -PIPE $$").returncode == -signal.SIGPIPE
    )
    missing = call("run", *options, "--", "no-such-program")
    assert missing.returncode == 127
    assert "no-such-program" in missing.stderr


@BOTH_MODES
def test_a_signal_reaches_the_command(options):
    script = "trap 'exit 9' TERM; echo ready; while :; do sleep 0.05; done"
    with subprocess.Popen(
        [*COMMAND, "run", *options, "sh", "-c", script], stdout=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(30) == 9


def test_a_program_without_ucx_loads_only_the_loader():
    result = call("run", "--report", "cat", "/proc/self/maps", LD_PRELOAD="")
    assert libraries.LOADER.name in result.stdout
    assert "libcuda" not in result.stdout
    assert "no process started UCX" in result.stderr


def test_run_needs_a_command_and_one_mode():
    assert "name a command" in call("run").stderr
    assert "not allowed" in call("run", "--stock", "--exclusive", "true").stderr


def test_env_prints_what_run_sets():
    names = ["LD_PRELOAD", "UCX_TLS", *environment.OPEN_MPI]
    exports = call("env", UCX_TLS="tcp,cuda").stdout
    by_shell = subprocess.check_output(
        ["sh", "-c", f"{exports}printenv {' '.join(names)}"]
    )
    assert (
        by_shell.decode() == call("run", "printenv", *names, UCX_TLS="tcp,cuda").stdout
    )
    assert (
        'ENV UCX_TLS="^cuda_ipc"' in call("env", "--exclusive", "--dockerfile").stdout
    )


def test_the_package_can_be_moved_to_a_path_with_a_space(tmp_path):
    place = tmp_path / "another place"
    shutil.copytree(Path(ucx_cuda_rc.__file__).parent, place / "ucx_cuda_rc")
    result = call("run", "cat", "/proc/self/maps", PYTHONPATH=str(place))
    assert (
        f"{place}/ucx_cuda_rc/native/lib/ucx/{libraries.LOADER.name}" in result.stdout
    )
    assert not result.stderr


def test_the_package_holds_no_ucx_and_names_no_directory():
    files = [path for path in libraries.PREFIX.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 10_000_000
    assert not [path for path in files if path.name.startswith(("libucs", "libucp."))]
    for path in files:
        if path.suffix != ".h":
            dynamic = subprocess.check_output(["readelf", "--dynamic", path], text=True)
            assert "[/" not in dynamic
            assert ":/" not in dynamic

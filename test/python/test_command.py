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
from ucx_cuda_rc.loading import environment, transport

COMMAND = [sys.executable, "-m", "ucx_cuda_rc"]
MODES = ([], ["--exclusive"], ["--stock"])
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


def test_the_users_settings_stay_and_nesting_adds_nothing():
    current = {
        "LD_PRELOAD": "libasan.so.8 libm.so.6",
        "OMPI_MCA_opal_common_ucx_tls": "rc",
    }
    once = environment.settings(current)
    assert once["LD_PRELOAD"] == f"libasan.so.8:{transport.LOADER}:libm.so.6"
    assert once["OMPI_MCA_opal_common_ucx_tls"] == "rc"
    assert environment.settings(once) == once


@pytest.mark.parametrize("outer", MODES, ids=str)
@pytest.mark.parametrize("inner", MODES, ids=str)
def test_an_outer_command_leaves_no_trace(outer, inner):
    alone = ["run", *inner, "printenv"]
    nested = call("run", *outer, *COMMAND, *alone, UCX_TLS="tcp,cuda").stdout
    assert set(nested.split("\n")) == set(
        call(*alone, UCX_TLS="tcp,cuda").stdout.split("\n")
    )
    assert "UCX_TLS=tcp,cuda\n" in nested


def test_deepbind_adds_to_the_users_plugin_path_once():
    command = ["run", *COMMAND, "run", "printenv", "UCX_PLUGIN_PATH"]
    assert not call(*command).stdout
    path = call(*command, NIXL_UCX_DEEPBIND="1", UCX_PLUGIN_PATH="/theirs").stdout
    assert path == f"/theirs:{transport.LOADER.parent}/deepbind\n"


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
    assert transport.LOADER.name in result.stdout
    assert "libcuda" not in result.stdout
    assert "no process started UCX" in result.stderr


def test_run_needs_a_command_and_one_mode():
    assert "name a command" in call("run").stderr
    assert "not allowed" in call("run", "--stock", "--exclusive", "true").stderr


def test_env_prints_what_run_sets():
    names = ["LD_PRELOAD", environment.MODE, *environment.OPEN_MPI]
    exports = call("env").stdout
    by_shell = subprocess.check_output(
        ["sh", "-c", f"{exports}printenv {' '.join(names)}"]
    )
    assert by_shell.decode() == call("run", "printenv", *names).stdout
    lines = call("env", "--exclusive", "--dockerfile").stdout
    assert 'ENV CUDA_RC_MODE="exclusive"' in lines


def test_the_package_can_be_moved_to_a_path_with_a_space(tmp_path):
    place = tmp_path / "another place"
    shutil.copytree(Path(ucx_cuda_rc.__file__).parent, place / "ucx_cuda_rc")
    result = call("run", "cat", "/proc/self/maps", PYTHONPATH=str(place))
    assert (
        f"{place}/ucx_cuda_rc/native/lib/ucx/{transport.LOADER.name}" in result.stdout
    )
    assert not result.stderr


def test_it_starts_without_a_driver(tmp_path):
    # The first file of this name is the one that the dynamic linker fails on.
    (tmp_path / "libcuda.so.1").write_text("no library")
    path = f"{tmp_path}:{os.getenv('LD_LIBRARY_PATH', '')}"
    variables = {"LD_LIBRARY_PATH": path, "LD_PRELOAD": ""}
    for arguments in ["env"], ["run", "true"], ["run", "--report", "true"]:
        assert call(*arguments, **variables).returncode == 0
    check = call("check", **variables)
    assert check.returncode == 1
    assert "UCX" in check.stdout
    assert not check.stderr

    worker = "import ucx_cuda_rc; ucx_cuda_rc.Worker()"
    assert call("run", sys.executable, "-c", worker, **variables).returncode == 0


@pytest.fixture
def stand_ins(tmp_path):
    """Variables that put a shell in place of torchrun, and a log in place of MPS."""
    (tmp_path / "torch.py").write_text(
        "import os, sys; os.execlp('sh', 'sh', '-c', sys.orig_argv[-1])"
    )
    control = tmp_path / "nvidia-cuda-mps-control"
    control.write_text(
        "#!/bin/sh\n"
        f'echo $1 $(cat) "$CUDA_MPS_PIPE_DIRECTORY" $CUDA_VISIBLE_DEVICES >> {tmp_path}/log\n'
        "exit ${MPS_STATUS:-0}\n"
    )
    control.chmod(0o755)
    return {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "PYTHONPATH": f"{tmp_path}:{os.getenv('PYTHONPATH', '')}",
        "CUDA_VISIBLE_DEVICES": "5,2",
    }


def test_torchrun_starts_no_daemon_unasked(stand_ins, tmp_path):
    result = call("torchrun", "echo $CUDA_VISIBLE_DEVICES; exit 7", **stand_ins)
    assert (result.stdout, result.returncode) == ("5,2\n", 7)
    assert result.stderr.count("\n") == 1
    assert not (tmp_path / "log").exists()


@pytest.mark.parametrize(
    ("ending", "status"),
    [("exit 0", 0), ("exit 7", 7), ("kill -KILL $$", -signal.SIGKILL)],
)
def test_the_mps_daemon_ends_with_the_job(stand_ins, tmp_path, ending, status):
    job = 'echo job "$CUDA_MPS_PIPE_DIRECTORY" $CUDA_VISIBLE_DEVICES'
    job = f"sleep 0.2; {job} >> {tmp_path}/log; {ending}"

    # The call returns once the daemon's keeper has closed stderr.
    assert call("torchrun", "--mps", job, **stand_ins).returncode == status
    log = (tmp_path / "log").read_text()
    folder = log.split()[1]
    assert log == f"-d {folder} 5,2\njob {folder} 0,1\nquit {folder} 5,2\n"
    assert not os.path.exists(folder)


def test_no_job_starts_without_its_mps_daemon(stand_ins, tmp_path):
    command = "torchrun", "--mps", "echo started"
    failed = call(*command, **stand_ins, MPS_STATUS="1")
    assert "could not start its daemon" in failed.stderr
    assert not os.path.exists((tmp_path / "log").read_text().split()[1])
    missing = call(*command, **stand_ins | {"PATH": str(tmp_path / "empty")})
    assert "nvidia-cuda-mps-control, which is not on PATH" in missing.stderr
    for result in failed, missing:
        assert (result.stdout, result.returncode) == ("", 1)

# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Tests of vllm_first_token.py, against a stand-in for `ucx-cuda-rc run vllm serve`."""

import fcntl
import json
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
import vllm_first_token

STAND_IN = r"""
import fcntl, http.server, json, os, pathlib, socket, socketserver, sys, time
options = dict(word.split("=", 1) for word in sys.argv if "=" in word)
decode = json.loads(options["--kv-transfer-config"])["kv_role"] == "kv_consumer"
ours = "--stock" not in sys.argv
tuned = os.environ.get("UCX_CUDA_IPC_ENABLE_GET_ZCOPY") == "on"
fault = os.environ.get("FAULT") if ours and decode else None
transfer = 0.001 if ours else 0.002 if tuned else 0.03
transfer *= 1 + ("--enable-sleep-mode" in sys.argv)
transfers = []

# The child stands for the engine, which outlives a killed front end.
alive = open("alive")
fcntl.flock(alive, fcntl.LOCK_SH)
if not os.fork():
    time.sleep(60)
    os._exit(0)

def record(*event):
    with open("events", "a") as events:
        print(json.dumps(event), file=events)

folder = pathlib.Path(os.environ["FIRST_TOKEN_FOLDER"])
record("waiting", sys.argv)
(folder / "waiting").touch()
while not (folder / "go").exists():
    time.sleep(0.01)
record("go")
if fault == "crash":
    sys.exit("engine ERROR out of memory" + "\nfront end" * 100)
port = int(os.environ["VLLM_NIXL_SIDE_CHANNEL_PORT"])
side_channel = socket.create_server(("127.0.0.1", port))

class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def start(self, status=200):
        self.send_response(status)
        self.end_headers()

    def do_GET(self):
        self.start()
        if self.path == "/metrics":
            for name, value in ("count", len(transfers)), ("sum", sum(transfers)):
                line = f'vllm:nixl_xfer_time_seconds_{name}{{engine="0"}} {value}\n'
                self.wfile.write(line.encode())

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        blocks = {"remote_block_ids": body["prompt"]}
        self.start(500 if fault == "refuse" else 200)
        if not decode:
            assert body["kv_transfer_params"] == {"do_remote_decode": True}
            self.wfile.write(json.dumps({"kv_transfer_params": blocks}).encode())
            return
        assert body["kv_transfer_params"] == blocks
        if fault == "hang":
            record("hang")
            time.sleep(60)
        if fault != "recompute":
            transfers.append(1 if body["logprobs"] else transfer)
        time.sleep(transfer)
        for index in range(body["max_tokens"] - (fault == "short")):
            choice = {"token_ids": [body["prompt"][0] + (fault == "tokens")]}
            if body["logprobs"]:
                choice["logprobs"] = {"top_logprobs": [{"7": -1 - (fault == "odds")}]}
            event = {"error": "no KV"} if fault == "error" else {"choices": [choice]}
            self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())
            if index == 0 and fault == "slow tail":
                time.sleep(0.5)
        self.wfile.write(b"data: [DONE]\n\n")

socketserver.UnixStreamServer(options["--uds"], Handler).serve_forever()
"""
SMALL = [sys.executable, vllm_first_token.__file__, "--prompts=16", "--rounds=1"]


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def servers_ended() -> bool:
    with Path("alive").open() as alive:
        try:
            fcntl.flock(alive, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


@pytest.fixture(autouse=True)
def stand_in(
    tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch
) -> Iterator[None]:
    # The name is short, because the servers' sockets lie below it.
    folder = tmp_path_factory.mktemp("a b")
    program = folder / "ucx-cuda-rc"
    program.write_text(f"#!{sys.executable}{STAND_IN}")
    program.chmod(0o755)
    for name in "alive", "events":
        (folder / name).touch()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    yield
    wait_until(servers_ended)


def run(*arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(
        [*SMALL, *arguments],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=50,
        check=False,
    )
    assert "Traceback" not in result.stderr.partition("The log of")[0]
    assert not list(Path().glob("tmp*"))
    return result


def cells(output: str) -> dict[str, list[tuple[float, float]]]:
    return {
        row: [(float(a), float(b)) for a, b in re.findall(r"(\S+) \((\S+)\)", rest)]
        for row, rest in re.findall(r"^\| (\d[^|]*) \|(.*)", output, re.MULTILINE)
    }


def test_each_cell_has_its_own_pair_and_no_warm_up() -> None:
    result = run(
        "--sleep-mode", "--prompts", "2048", UCX_CUDA_IPC_ENABLE_GET_ZCOPY="on"
    )

    assert result.returncode == 0, result.stderr
    assert "All gave the same tokens" in result.stdout
    table = cells(result.stdout)
    assert {row: [cell[1] for cell in table[row]] for row in table} == {
        "2,048": [30, 2, 1],
        "2,048, sleep mode": [60, 4, 2],
    }
    assert all(first >= transfer for row in table.values() for first, transfer in row)


def test_the_clock_stops_at_the_first_token() -> None:
    assert cells(run(FAULT="slow tail").stdout)["16"][2][0] < 500


def test_all_wait_at_the_gate_with_the_users_options() -> None:
    assert run("--", "--served-model-name=$(a b)").returncode == 0

    events = [json.loads(line) for line in Path("events").read_text().splitlines()]
    assert [event[0] for event in events] == ["waiting"] * 6 + ["go"] * 6
    assert {event[1][-1] for event in events[:6]} == {"--served-model-name=$(a b)"}


@pytest.mark.parametrize("fault", ["tokens", "odds"])
def test_another_answer_fails(fault: str) -> None:
    result = run(FAULT=fault)

    assert result.returncode == 1
    assert "the answers differ\n16: `cuda_rc`" in result.stderr
    assert "16" in cells(result.stdout)
    assert "All gave" not in result.stdout


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("crash", "engine ERROR out of memory"),
        ("error", "answered no KV"),
        ("recompute", "did not fetch the prompt's KV cache"),
        ("refuse", "decode (`cuda_rc`) answered"),
        ("short", "gave 7 tokens"),
    ],
)
def test_a_failed_server_shows_its_log(fault: str, message: str) -> None:
    result = run(FAULT=fault)

    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr
    assert "The log of decode (`cuda_rc`)" in result.stderr


def test_the_time_limit() -> None:
    result = run("--timeout=3", FAULT="hang")

    assert result.returncode == 1
    assert "not done within --timeout, 3 s" in result.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_the_servers(number: signal.Signals) -> None:
    with subprocess.Popen(SMALL, env=os.environ | {"FAULT": "hang"}) as process:
        try:
            wait_until(lambda: '"hang"' in Path("events").read_text())
            assert not servers_ended()
        finally:
            process.send_signal(number)

    assert process.returncode in {128 + number, -signal.SIGKILL}
    wait_until(servers_ended)


def test_without_the_package() -> None:
    Path("ucx-cuda-rc").unlink()
    Path("sh").symlink_to("/bin/sh")
    result = run(PATH=str(Path.cwd()))

    assert result.returncode == 1
    assert "No such file or directory: 'ucx-cuda-rc'" in result.stderr


@pytest.mark.parametrize("option", ["--rounds=0", "--prompts=-1", "--timeout=soon"])
def test_bad_options(option: str) -> None:
    assert run(option).returncode == 2


def test_the_hooks_compile() -> None:
    compile(vllm_first_token.HOOKS, "hooks", "exec")

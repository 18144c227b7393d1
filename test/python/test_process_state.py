# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""What the package leaves as the program and its user have set it."""

import asyncio
import ctypes

import pytest
from pairs import LONG
from scripts import output_of, popen

from ucx_cuda_rc import driver, wait_stream

HANDLERS = """
import asyncio, os, pathlib, ucx_cuda_rc
from ucx_cuda_rc import driver

def caught():
    status = pathlib.Path("/proc/self/status").read_text()
    # The C library takes two of the real-time signals for its threads.
    return int(status.split("SigCgt:")[1].split()[0], 16) % 2**31

async def wait():
    await ucx_cuda_rc.wait_stream(0)

driver.start_context()
before, variables = caught(), dict(os.environ)
{start}
print(caught() ^ before, variables == os.environ)
"""
STARTS = ["ucx_cuda_rc.Worker()", "asyncio.run(wait())"]


@pytest.mark.parametrize("start", STARTS)
def test_loading_ucx_installs_no_signal_handler(start):
    assert output_of(popen(HANDLERS.format(start=start))) == ["0", "True"]


def test_the_user_may_still_give_ucx_a_signal():
    process = popen(HANDLERS.format(start=STARTS[0]), UCX_DEBUG_SIGNO="SIGHUP")
    assert output_of(process) == ["1", "True"]


def test_a_worker_keeps_the_transports_of_ucx_conf(tmp_path):
    (tmp_path / "ucx.conf").write_text("UCX_TLS=tcp,cuda_copy\n")
    script = "import ucx_cuda_rc as u; u.Worker(); print(u.counters()['ifaces_opened'])"
    assert output_of(popen(script)) == ["1"]
    assert output_of(popen(script, UCX_CONFIG_DIR=str(tmp_path))) == ["0"]


def test_a_worker_starts_whatever_ucx_logs():
    script = "import ucx_cuda_rc as u; u.Worker()"
    process = popen(script, UCX_LOG_LEVEL="debug")
    assert process.communicate(timeout=LONG)[0] and process.returncode == 0


def test_a_worker_without_tcp_warns_of_nothing():
    script = "import ucx_cuda_rc; ucx_cuda_rc.Worker()"
    assert output_of(popen(script, UCX_TLS="^tcp")) == []


def test_a_worker_starts_with_a_small_tcp_segment():
    script = "import ucx_cuda_rc; ucx_cuda_rc.Worker()"
    assert output_of(popen(script, UCX_TCP_RX_SEG_SIZE="16k")) == []


def num_callbacks():
    """Ask the emulator how many stream callbacks wait. emulator.h has these numbers."""
    control = (ctypes.c_void_p * 3).in_dll(driver._library(), "cuda_emulator_control")
    return ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_int)(control[2])(10)


def test_a_worker_and_wait_stream_share_one_budget(cuda, emulator, peers):
    async def main():
        gate, first = cuda.Gate("gate"), cuda.new_stream()
        cuda.park("gate", first)
        event, streams = driver.Event(first), [cuda.new_stream() for _ in range(8)]
        for stream in streams:
            event.hold_back(stream)

        waits = [wait_stream(stream) for stream in streams[:4]]
        waits += [peers[0].send(b"", stream=stream) for stream in streams[4:]]
        waits += [peers[1].recv([bytearray()]) for _ in streams[4:]]
        everything = asyncio.gather(*waits)
        while num_callbacks() < 4:
            await asyncio.sleep(0.01)
        assert await cuda.is_pending(everything) and num_callbacks() == 4
        gate.open()
        await everything

    cuda.run(main())

# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Workers in processes that were started apart."""

import os
import signal
import subprocess
import sys
import time
import weakref

import pytest
from pairs import (
    GRACE,
    LONG,
    Array,
    eventually,
    filled,
    holds,
    stays_pending,
    wait_all,
)
from scripts import connect, output_of

ECHO = """
    arrays = [Array(2 * CHUNK, virtual(2)), Array(100_000), bytearray(300_000)]
    peer.recv(arrays).wait(LONG)
    peer.send(arrays).wait(LONG)
    print(ucx_cuda_rc.counters()["bytes"])
"""
ECHOED = (2**22, 100_000, 300_000)


def echo(peer):
    received = [Array(size) for size in ECHOED]
    wait_all(peer.send([filled(size, size) for size in ECHOED]), peer.recv(received))
    assert all(holds(array, array.size) for array in received)


def test_gpu_arrays_go_over_cuda_rc_with_no_setting(start):
    process, peer = start(ECHO)
    echo(peer)
    assert int(output_of(process)[-1]) >= sum(ECHOED[:2])


def test_a_peer_that_only_tcp_reaches_gets_the_same(start):
    process, peer = start(ECHO, UCX_TLS="tcp,cuda_copy")
    echo(peer)
    assert output_of(process)[-1] == "0"


def test_a_process_with_no_context_receives_from_a_gpu(start):
    script = """
    array = bytearray(2**22)
    peer.recv(array).wait(LONG)
    print(array == pattern(2**22, 1), driver.current_context())
    """
    process, peer = start(script, before="")
    peer.send(filled(2**22, 1)).wait(LONG)
    assert output_of(process)[-2:] == ["True", "None"]


def test_a_sender_may_exit_at_once(start):
    for _ in range(3):
        _, peer = start("peer.send(filled(5000, 1)).wait(LONG); os._exit(0)")
        received = Array(5000)
        peer.recv(received).wait(LONG)
        assert holds(received, 1)


def test_a_killed_peer_fails_each_request_and_no_other_peer(start):
    process, peer = start("peer.recv([]).wait(LONG); input()")
    _, other = start(ECHO)
    peer.send([]).wait(LONG)
    requests = peer.send(filled(8, 1)), peer.recv(Array(8))
    assert stays_pending(requests[0])
    process.kill()
    for request in requests:
        with pytest.raises(ConnectionError, match="has died"):
            request.wait(LONG)
    echo(other)


def test_a_peer_that_exits_says_so(start):
    process, peer = start("peer.recv([], 1)")
    with pytest.raises(
        ConnectionError, match="on the other side, the worker was closed"
    ):
        peer.recv([]).wait(LONG)
    output_of(process)


def test_a_timeout_closes_a_peer_that_is_stopped(start):
    script = """
    peer.recv([]).wait(LONG)
    input()
    try:
        peer.recv(Array(8), 1).wait(LONG)
    except ConnectionError:
        print("refused")
    """
    process, peer = start(script)
    peer.send([]).wait(LONG)
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    with pytest.raises(TimeoutError, match="the peer is closed"):
        peer.send(filled(8, 1), 1).wait(0.05)
    assert peer.closed

    process.send_signal(signal.SIGCONT)
    print(file=process.stdin, flush=True)
    assert output_of(process)[-1] == "refused"


def test_a_wait_lets_threads_run_and_ctrl_c_ends_it(start):
    script = """
    import signal, threading
    signal.signal(signal.SIGINT, signal.default_int_handler)
    array = bytearray(2)
    request = peer.recv(array)
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    try:
        request.wait()
    except KeyboardInterrupt:
        peer.send([], 1).wait(LONG)
    request.wait(LONG)
    print(array.decode())
    """
    process, peer = start(script)
    peer.recv([], 1).wait(LONG)
    peer.send(b"ok").wait(LONG)
    assert output_of(process)[-1] == "ok"


def test_an_idle_worker_sleeps(start):
    script = """
    peer.recv(Array(8)).wait(LONG)
    request = peer.recv(Array(8))
    await_sleep()
    print("slept")
    """
    process, peer = start(script)
    peer.send(Array(8)).wait(LONG)
    assert output_of(process)[-1] == "slept"


def test_a_forked_child_is_refused_and_harms_nothing(start):
    script = """
    if os.fork() == 0:
        try:
            peer.send(b"child")
        except RuntimeError as error:
            print(error, flush=True)
        worker.close()
        os._exit(0)
    os.wait()
    """
    process, peer = start(script + ECHO)
    echo(peer)
    assert "fork," in output_of(process)


@pytest.mark.parametrize("is_open", [True, False])
def test_a_forked_childs_own_worker_works_or_is_refused(start, is_open):
    script = f"""
    if not {is_open}:
        worker.close()
    if os.fork() == 0:
        try:
            own = type(worker)()
            peer = own.connect(own.address)
            peer.send_object("works")
            print(peer.recv_object().wait(LONG), flush=True)
        except RuntimeError as error:
            print(error, flush=True)
        finally:
            os._exit(0)
    os.wait()
    """
    process, _ = start(script)
    assert ("spawn" if is_open else "works") in output_of(process)


def test_with_no_ucx_the_error_names_the_pip_command():
    script = (
        "from ucx_cuda_rc.worker import Worker, finder\n"
        "finder.candidates = lambda: [('system', 'libnone.so')]\n"
        "Worker()"
    )
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, check=False
    )
    assert b"ImportError" in result.stderr and b"pip install" in result.stderr


def test_a_copy_that_fails_raises_on_both_sides(start, emulator):
    script = """
    try:
        peer.recv(Array(2**20)).wait(LONG)
    except ConnectionError:
        input()
    """
    _, peer = start(script, CUDA_EMULATOR_FAIL="cuLaunchKernel:719,cuMemcpyAsync:719")
    with pytest.raises(ConnectionError, match="on the other side, a transfer failed"):
        peer.send(Array(2**20)).wait(LONG)


def test_a_send_to_the_host_lets_go_when_the_receiver_dies(start):
    script = """
    array = bytearray(2**28)
    peer.recv(array)
    while not any(array[:8]):
        pass
    os._exit(0)
    """
    _, peer = start(script)
    sent = Array(2**28)
    filled(8, 1, sent.address)
    reference, request = weakref.ref(sent), peer.send(sent)
    del sent
    with pytest.raises(ConnectionError):
        request.wait(LONG)
    eventually(lambda: request.done() and reference() is None)


def test_both_sides_connect_again_and_again_after_a_failed_copy(
    start, worker, emulator
):
    script = """
    try:
        peer.recv(Array(2**20)).wait(LONG)
    except ConnectionError:
        pass
    for _ in range(4):
        peer = connect()
        for array in Array(2**20), bytearray(2**22):
            peer.recv(array).wait(LONG)
            peer.send(array).wait(LONG)
        eventually(lambda: peer.closed)
    """
    process, peer = start(script, CUDA_EMULATOR_FAIL="cuLaunchKernel:1:0:1")
    with pytest.raises(ConnectionError):
        peer.send(Array(2**20)).wait(LONG)
    for _ in range(4):
        time.sleep(GRACE)
        peer = connect(worker, process)
        for array in Array(2**20), bytearray(2**22):
            peer.send(array).wait(LONG)
            peer.recv(array).wait(LONG)
        peer.close()

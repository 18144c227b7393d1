# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""When a request lets its arrays go, and what a worker's end leaves behind."""

import contextlib
import os
import signal
import socket
import textwrap
import time
import weakref

import numpy
import pytest
from pairs import LONG, Array, eventually, holds, wait_all
from scripts import output_of, popen

# The value of ACTIVE_MESSAGES that gives the control messages to each
LANES = {"shared memory": "y", "tcp": "n"}


def stop(process):
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)


@pytest.mark.parametrize("is_send", [False, True])
@pytest.mark.parametrize("ending", [signal.SIGCONT, signal.SIGKILL])
def test_a_stopped_peer_keeps_the_arrays_until_it_answers_or_dies(
    start, worker, is_send, ending
):
    process, peer = start("peer.send(b'x' * 2**22); peer.send([], 1); input()")
    peer.recv([], 1).wait(LONG)
    stop(process)

    # The other side can touch a receive's arrays only from host to host.
    memory = numpy.zeros(2**22, "u1")
    array = Array(2**22) if is_send else memory[:]
    reference, request = (
        weakref.ref(array),
        (peer.send if is_send else peer.recv)(array),
    )
    del array
    with pytest.raises(TimeoutError, match="the peer is closed"):
        request.wait(0)
    worker.close()
    assert request.done() and reference() is not None

    process.send_signal(ending)
    eventually(lambda: request.done() and reference() is None)
    assert not memory.any(), "written after the worker's close"


@pytest.mark.parametrize("kind", ["bytearray(SIZE)", "Array(SIZE, managed(SIZE))"])
def test_nothing_writes_to_an_array_that_was_let_go(start, kind):
    size = 2**27
    script = f"""
    SIZE = {size}
    peer.recv(Array(8)).wait(LONG)
    array = {kind}
    if isinstance(array, Array):
        filled(8, 1, array.address)
    else:
        array[:8] = pattern(8, 1)
    request = peer.send(array)
    eventually(request.done)
    worker.close()
    """
    process, peer = start(script)
    peer.send(Array(8)).wait(LONG)
    whole = Array(size).write(bytes(size))
    first, last = Array(8, whole.address), Array(8, whole.address + size - 8)

    view = Array(size, whole.address)
    reference, request = weakref.ref(view), peer.recv(view)
    del view
    while not (any(first.read()) or request.done()):
        pass
    peer.close()
    while not (request.done() and reference() is None):
        pass

    last.write(b"its next")
    process.wait(LONG)
    assert last.read() == b"its next"


def test_both_sides_may_close_in_the_middle_of_their_transfers():
    """Closing a busy endpoint crashes UCX's TCP, or leaves its requests pending."""
    script = """
import random, ucx_cuda_rc
from pairs import *
generator, sizes = random.Random(1), [8, 5000, 300000, 2**22]
memory = [[bytearray(size) for size in sizes] for _ in range(4)]
with ucx_cuda_rc.Worker() as first, ucx_cuda_rc.Worker() as second:
    for _ in range(500):
        peers = first.connect(second.address), second.connect(first.address)
        wait_all(peers[0].send(b"x"), peers[1].recv(bytearray(1)))
        for side, peer in enumerate(peers):
            peer.send(memory[side]), peer.recv(memory[2 + side])
        time.sleep(generator.random() / 1000)
        for peer in peers:
            peer.close()
for array in sum(memory, []):
    array.clear()  # This raises while a request holds it.
print("released")
"""
    assert output_of(popen(script, UCX_TLS="tcp")) == ["released"]


@pytest.mark.parametrize("sent", ["bytes(2**22)", "Array(2**22, managed(2**22))"])
def test_a_stopped_sender_has_no_hold_on_a_gpu_array(start, sent):
    process, peer = start(f"peer.send({sent}); peer.send([], 1); input()")
    peer.recv([], 1).wait(LONG)
    stop(process)

    array = Array(2**22)
    reference, request = weakref.ref(array), peer.recv(array)
    del array
    with pytest.raises(TimeoutError, match="the peer is closed"):
        request.wait(0)
    eventually(lambda: request.done() and reference() is None)


def test_a_sender_never_writes_to_a_gpu_array(start):
    """Its GPU would go on with that after it is killed."""
    script = """
    peer.recv(Array(8)).wait(LONG)
    peer.send(pattern(2**24, 1)).wait(LONG)
    print(ucx_cuda_rc.counters()["bytes"])
    """
    process, peer = start(script)
    wait_all(peer.send(Array(8)), peer.recv(received := Array(2**24)))
    assert holds(received, 1)
    assert int(output_of(process)[-1]) == 8


@pytest.mark.parametrize("size", [20_000, 100_000])
def test_a_sender_that_dies_in_mid_message_leaves_no_array_held(start, size):
    class Weak(bytearray):
        pass

    count = 60_000_000 // size
    for _ in range(3):
        process, peer = start(f"peer.send([b'y' * {size}] * {count}).wait(LONG)")
        arrays = [Weak(size) for _ in range(count)]
        early, last = arrays[count // 10], weakref.ref(arrays[-1])
        request = peer.recv(arrays)
        del arrays
        while not early[0] and not request.done():
            time.sleep(0.0002)
        process.kill()

        deadline = time.monotonic() + LONG
        while not request.done() or last() is not None:
            assert time.monotonic() < deadline
            time.sleep(0.01)


def test_a_sender_survives_a_close_in_mid_stream():
    """Each round has a chance to meet the fault in UCX's tcp that we avoid."""
    script = """
    import time, ucx_cuda_rc
    source, target = b"x" * 2**25, bytearray(2**25)
    for _ in range(100):
        with ucx_cuda_rc.Worker() as first, ucx_cuda_rc.Worker() as second:
            sender, receiver = first.connect(second.address), second.connect(first.address)
            target[0] = 0
            sent, received = sender.send(source), receiver.recv(target)
            while not target[0]:
                time.sleep(0)
            receiver.close()
            assert sent.done(60) and received.done(60)
    print("survived")
    """
    process = popen(textwrap.dedent(script), UCX_TLS="tcp,cuda_copy")
    assert (
        "survived" in process.communicate(timeout=LONG)[0] and process.returncode == 0
    )


def test_a_peer_that_waits_for_an_answer_sleeps(start):
    script = """
    request = worker.connect((other := ucx_cuda_rc.Worker()).address).send(b"x")
    request.cancel()
    await_sleep()
    print(request.done())
    other.close()
    """
    assert output_of(start(script)[0])[-1] == "True"


@pytest.mark.parametrize("lane", LANES)
def test_a_forked_child_does_not_hide_its_parents_death(start, lane):
    script = """
    peer.recv([]).wait(LONG)
    assert listeners()
    if os.fork() == 0:
        print("listeners:", *listeners(), flush=True)
        sys.stdin.read()
        os._exit(0)
    time.sleep(LONG)
    """
    process, peer = start(script, UCX_CUDA_IPC_RC_ACTIVE_MESSAGES=LANES[lane])
    peer.send([]).wait(LONG)
    _, *inherited = process.stdout.readline().split()
    request = peer.recv([], 1)
    process.kill()
    with pytest.raises(ConnectionError, match="has died"):
        request.wait(LONG)

    # A listener would take a later connection, and never answer.
    assert not inherited


@pytest.mark.parametrize("lane", LANES)
def test_connecting_to_a_dead_worker_leaks_no_descriptor(worker, lane):
    script = "import ucx_cuda_rc as u, pairs; print(u.Worker().address.hex(), *pairs.listeners())"
    address, *ports = output_of(
        popen(script, UCX_CUDA_IPC_RC_ACTIVE_MESSAGES=LANES[lane])
    )

    def fail_to_connect():
        with pytest.raises(ConnectionError):
            worker.connect(bytes.fromhex(address)).send(b"x").wait(LONG)

    with contextlib.ExitStack() as stack:
        # Bound but not listening, they refuse the connections and are nobody else's.
        for port in ports:
            holder = stack.enter_context(socket.socket())
            holder.bind(("127.0.0.1", int(port)))

        fail_to_connect()
        before = len(os.listdir("/proc/self/fd"))
        for _ in range(50):
            fail_to_connect()
        eventually(lambda: len(os.listdir("/proc/self/fd")) <= before)


def test_a_finished_send_lets_go_behind_dropped_receives(peers):
    for _ in range(1000):
        peers[0].recv(bytearray(1), 7)
    sent = Array(8)
    reference = weakref.ref(sent)
    peers[0].send(sent)
    del sent
    peers[1].recv(Array(8)).wait(LONG)

    # The first send has ended by the time that this one has.
    wait_all(peers[1].recv([], 1), peers[0].send([], 1))
    assert reference() is None

# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Memory that the receiver cannot read by itself, and the buffers that it takes."""

import ctypes
import os
import signal
import time

import pytest
from pairs import (
    CHUNK,
    LONG,
    Array,
    eventually,
    filled,
    holds,
    managed,
    pattern,
    pinned,
    pooled,
    wait_all,
)
from scripts import output_of

from ucx_cuda_rc import counters, driver

SIZE, BUFFERS = 10 * CHUNK, 2**26

KINDS = {
    "pool": "filled(SIZE, 1, pooled(SIZE))",
    "managed": "filled(SIZE, 1, managed(SIZE))",
    "vmm": "filled(SIZE, 1, virtual(SIZE // CHUNK, has_handles=False))",
    "pageable": "pattern(SIZE, 1)",
    "pinned": "pinned(SIZE); ctypes.memmove(array, pattern(SIZE, 1), SIZE)",
}


def sending(kind, size=SIZE):
    return f"SIZE = {size}; array = {KINDS[kind]}; request = peer.send(array)\n"


@pytest.mark.parametrize("kind", KINDS)
def test_any_memory_reaches_a_gpu_by_the_receivers_own_copies(start, kind):
    process, peer = start(sending(kind) + "request.wait(LONG)")
    before = counters()["bytes"]
    peer.recv(received := Array(SIZE)).wait(LONG)
    assert holds(received, 1) and counters()["bytes"] - before == SIZE
    output_of(process)


@pytest.mark.parametrize("make", [bytearray, pinned])
@pytest.mark.parametrize("allocate", [lambda _: None, pooled], ids=["plain", "pool"])
def test_the_host_gets_from_a_gpu_by_itself(peers, make, allocate):
    sent, received = filled(SIZE, 1, allocate(SIZE)), make(SIZE)
    before = counters()["bytes"]
    wait_all(peers[0].send(sent), peers[1].recv(received))
    assert bytes(received) == pattern(SIZE, 1) and counters()["bytes"] - before == SIZE


def test_a_sender_without_a_context_starts_none(start):
    script = sending("pageable") + "request.wait(LONG); print(driver.current_context())"
    process, peer = start(script, before="")
    peer.recv(received := Array(SIZE)).wait(LONG)
    assert holds(received, 1) and output_of(process)[-1] == "None"


def beside_a_parked_stream(memory, is_send):
    """Return a script that moves this memory, and only then lets the stream go."""
    return f"""
    import gates
    array = {memory}
    gates.Gate("gate"), gates.park("gate", gates.new_stream())
    (peer.send if {is_send} else peer.recv)(array).wait(LONG)
    gates.open_all()
    """


@pytest.mark.parametrize("is_send", [False, True])
def test_a_memcpy_of_an_early_worker_waits_for_no_other_stream(start, is_send):
    """A worker that was made before the context has loaded no kernel."""
    script = """
    driver.start_context()
    driver.call("cuCtxSetFlags", 0x80)  # As UCX will, which waits for the GPU once
    """ + beside_a_parked_stream("pinned(CHUNK)" if is_send else "Array(100)", is_send)
    process, peer = start(script, before="")
    (peer.recv(Array(CHUNK)) if is_send else peer.send(bytes(100))).wait(LONG)
    output_of(process)


@pytest.mark.parametrize("memory", ["Array(CHUNK)", "pinned(CHUNK)"])
@pytest.mark.parametrize("is_send", [False, True])
def test_a_first_transfer_waits_for_no_other_stream(start, memory, is_send):
    process, peer = start(beside_a_parked_stream(memory, is_send))
    (peer.recv if is_send else peer.send)(Array(CHUNK)).wait(LONG)
    output_of(process)


def test_memory_that_is_only_partly_pinned_arrives(peers):
    sent, received = bytearray(pattern(SIZE, 1)), Array(SIZE)
    start = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(sent)))
    driver.call("cuMemHostRegister_v2", start, ctypes.c_size_t(CHUNK), 0)
    wait_all(peers[0].send(sent), peers[1].recv(received))
    driver.call("cuMemHostUnregister", start)
    assert holds(received, 1)


def free_memory():
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    driver.call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
    return free.value


@pytest.mark.parametrize("is_idle", [True, False])
def test_the_buffers_are_bounded_and_come_back(peers, emulator, is_idle):
    size = BUFFERS + SIZE
    sent, received = filled(size, 1, managed(size)), Array(size)
    before = free_memory()
    requests = [
        request
        for sent_size in (3 * CHUNK, size, CHUNK)
        for request in (
            peers[0].send(Array(sent_size, sent.address)),
            peers[1].recv(Array(sent_size, received.address)),
        )
    ]
    least = free_memory()
    while not all(request.done() for request in requests):
        time.sleep(0.002)
        least = min(least, free_memory())
    wait_all(*requests)
    assert holds(received, 1) and before - least <= BUFFERS + CHUNK

    deadline = time.monotonic() + LONG
    while free_memory() != before:
        assert time.monotonic() < deadline
        if is_idle:
            time.sleep(0.01)
        else:
            wait_all(peers[1].recv([]), peers[0].send([]))


def test_a_stopped_receiver_holds_up_no_other(start):
    script = """
    import signal
    peer.recv([], 1).wait(LONG)
    peer.recv(Array(2**26))
    os.kill(os.getpid(), signal.SIGSTOP)
    """
    # It asks for the data, and stops while that is being packed.
    stopped, peer = start(script)
    sent = Array(BUFFERS, managed(BUFFERS))
    requests = peer.send(sent), peer.send([], 1)
    os.waitpid(stopped.pid, os.WUNTRACED)

    process, other = start(
        f"peer.recv(a := Array({SIZE})).wait(LONG); print(holds(a, 1))"
    )
    other.send(filled(SIZE, 1, pooled(SIZE))).wait(LONG)
    assert output_of(process)[-1] == "True"
    stopped.send_signal(signal.SIGKILL)
    eventually(requests[0].done)


def test_a_full_gpu_still_sends(start, emulator):
    script = sending("pool") + "request.wait(LONG)"
    process, peer = start(script, CUDA_EMULATOR_FAIL="cuMemCreate:2")
    before = counters()["bytes"]
    peer.recv(received := Array(SIZE)).wait(LONG)
    assert holds(received, 1) and counters()["bytes"] == before
    output_of(process)


def test_a_new_chunk_is_mapped_only_when_it_is_sent_again(start):
    script = """
    array = filled(8 * CHUNK, 1, virtual(8))
    for _ in range(2):
        peer.send(array).wait(LONG)
    input()
    """
    _, peer = start(script)
    mapped = [counters()["mappings_created"]]
    for _ in range(2):
        peer.recv(received := Array(8 * CHUNK)).wait(LONG)
        assert holds(received, 1)
        mapped.append(counters()["mappings_created"] - sum(mapped))
    assert mapped[1:] == [1, 8]


FAILURE = """
try:
    request.wait(LONG)
except ConnectionError as error:
    print("raised")
"""


@pytest.mark.parametrize("kind", KINDS)
def test_a_fault_of_the_senders_gpu_raises_on_both_sides(start, emulator, kind):
    process, peer = start(
        sending(kind) + FAILURE, CUDA_EMULATOR_FAIL="cuMemcpyAsync:700"
    )
    with pytest.raises(ConnectionError, match=r"transfer failed.*ILLEGAL_ADDRESS"):
        peer.recv(Array(SIZE)).wait(LONG)
    assert "raised" in output_of(process)


@pytest.mark.parametrize("size", [100, SIZE])
def test_a_fault_of_the_receivers_gpu_raises_on_both_sides(start, emulator, size):
    script = f"request = peer.recv(Array({size}, managed({size})))" + FAILURE
    process, peer = start(script, CUDA_EMULATOR_FAIL="cuMemcpyAsync:700")
    with pytest.raises(ConnectionError, match="a transfer failed"):
        peer.send(bytes(size)).wait(LONG)
    assert "raised" in process.communicate(timeout=LONG)[0].split()
    assert process.returncode == 0

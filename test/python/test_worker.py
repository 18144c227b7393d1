# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Sends and receives between two workers of one process."""

import asyncio
import gc
import itertools
import os
import random
import threading
import time
import weakref
from concurrent.futures import CancelledError, ThreadPoolExecutor
from ctypes import byref, c_size_t, c_void_p

import pytest
from pairs import (
    CHUNK,
    GRACE,
    LONG,
    Array,
    eventually,
    filled,
    holds,
    managed,
    pattern,
    stays_pending,
    virtual,
    wait_all,
)

from ucx_cuda_rc import Request, Worker, counters, driver


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr("ucx_cuda_rc.request._CANCEL_TIMEOUT", LONG)


def parked_stream(cuda, name="gate"):
    gate, stream = cuda.Gate(name), cuda.new_stream()
    cuda.park(name, stream)
    return gate, stream


@pytest.mark.parametrize("seed", range(6))
def test_any_mix_of_memory_arrives(peers, seed):
    rng = random.Random(seed)
    sizes = [rng.choice([0, 1, 4097, 300_000]) for _ in range(rng.randrange(12))]

    def make(size, data):
        kind = rng.choice(["host", "plain", "managed"])
        if kind == "host" or not size:
            return bytearray(data)
        return Array(size, managed(size) if kind == "managed" else None).write(data)

    data = [rng.randbytes(size) for size in sizes]
    sent = [make(len(part), part) for part in data]
    received = [make(size, bytes(size)) for size in sizes]
    wait_all(peers[0].send(sent), peers[1].recv(received))
    assert [a if isinstance(a, bytearray) else a.read() for a in received] == data


def test_a_list_takes_one_key_for_each_allocation(peers):
    size = 3 * CHUNK // 2000
    wholes = [filled(2000 * size, 1), filled(2000 * size, 2, virtual(3))]
    copies = [Array(2000 * size), Array(2000 * size)]
    order = random.Random(0).sample(range(4000), 4000)

    def parts(arrays):
        return [Array(size, arrays[i % 2].address + i // 2 * size) for i in order]

    before = counters()
    wait_all(peers[0].send(parts(wholes)), peers[1].recv(parts(copies)))
    assert holds(copies[0], 1) and holds(copies[1], 2)
    assert counters()["keys_packed"] - before["keys_packed"] == 2
    assert counters()["bytes"] - before["bytes"] == 4000 * size


def test_a_worker_sends_to_itself(cuda):
    with Worker() as worker:
        peer, received = worker.connect(worker.address), Array(5000)
        assert worker.connect(worker.address) is peer
        wait_all(peer.send(filled(5000, 1)), peer.recv(received))
        assert holds(received, 1)


def test_a_send_may_come_before_the_other_side_connects(cuda):
    with Worker() as first, Worker() as second:
        request, received = first.connect(second.address).send(b"early"), bytearray(5)
        assert stays_pending(request)
        wait_all(second.connect(first.address).recv(received), request)
        assert received == b"early"


def test_tags_match_exactly(peers):
    tags = [0, 1, 2**63, 2**64 - 1]
    sends = [peers[0].send(bytes([index]), tag) for index, tag in enumerate(tags)]
    for index in (3, 1, 0, 2):
        received = bytearray(1)
        peers[1].recv(received, tags[index]).wait(LONG)
        assert received[0] == index
    wait_all(*sends)


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("is_named_by_array", [False, True])
def test_a_transfer_follows_its_stream_and_no_other(
    cuda, peers, side, is_named_by_array
):
    arrays = [filled(4096, 1), filled(4096, 2)]
    others = filled(4096, 3), Array(4096)
    gate, stream = parked_stream(cuda)
    driver.call(
        "cuMemsetD8Async",
        c_void_p(arrays[side].address),
        7,
        c_size_t(4096),
        c_void_p(stream),
    )
    streams = [None, None]
    if is_named_by_array:
        arrays[side].interface["stream"] = stream
    else:
        streams[side] = stream

    send = peers[0].send(arrays[0], stream=streams[0])
    receive = peers[1].recv(arrays[1], stream=streams[1])
    wait_all(peers[0].send(others[0], 1), peers[1].recv(others[1], 1))
    assert stays_pending(receive) and receive.waiting_time is None

    # Nobody waits, so the workers' threads must do it all.
    gate.open()
    eventually(lambda: send.done() and receive.done())
    assert arrays[1].read() == [b"\7" * 4096, pattern(4096, 1)][side]
    assert all(r.waiting_time >= 0.2 and r.transfer_time > 0 for r in (send, receive))


def test_one_tag_keeps_its_order_across_streams(cuda, peers):
    gate, stream = parked_stream(cuda)
    sends = [peers[0].send(b"1", stream=stream), peers[0].send(b"2")]
    received = [bytearray(1), bytearray(1)]
    receives = [peers[1].recv(array) for array in received]
    assert stays_pending(receives[0])
    gate.open()
    wait_all(*sends, *receives)
    assert received == [b"1", b"2"]


@pytest.mark.parametrize(
    ("sizes", "message"),
    [([8], "2 arrays, and the receive has 1"), ([8, 9], "array 1 has 16 bytes.* 9 in")],
)
def test_a_mismatch_raises_on_both_sides_and_writes_nothing(peers, sizes, message):
    received = [filled(size, 2) for size in sizes]
    for request in (
        peers[0].send([filled(8, 1), filled(16, 1)]),
        peers[1].recv(received),
    ):
        with pytest.raises(ValueError, match=message):
            request.wait(LONG)
    assert all(holds(array, 2) for array in received)
    wait_all(peers[0].send(b"x"), peers[1].recv(bytearray(1)))


def test_a_capturing_stream_is_refused_and_the_capture_survives(cuda, peers):
    array, stream, graph = Array(8), c_void_p(cuda.new_stream()), c_void_p()
    driver.call("cuStreamBeginCapture_v2", stream, 0)
    with pytest.raises(RuntimeError, match="graph capture"):
        peers[0].send(array, stream=stream)
    driver.call("cuStreamEndCapture", stream, byref(graph))
    assert graph.value


def test_done_waits_and_cancels_nothing(peers):
    request = peers[0].recv(data := bytearray(1))
    start = time.monotonic()
    assert not request.done(GRACE)
    assert time.monotonic() - start >= GRACE
    peers[1].send(b"x")
    assert request.done(LONG) and data == b"x"


@pytest.mark.parametrize("kind", ["receive", "send", "send behind a stream"])
def test_a_cancel_before_the_start_leaves_the_peer_open(cuda, peers, kind):
    stream = parked_stream(cuda)[1] if "stream" in kind else None
    unused = bytearray(b"no")
    request = (
        peers[1].recv(unused) if kind == "receive" else peers[0].send(unused, 0, stream)
    )
    assert stays_pending(request) and request.cancel()
    with pytest.raises(CancelledError):
        request.wait()

    received = bytearray(2)
    send = peers[0].send(b"ok")
    wait_all(send, peers[1].recv(received))
    assert (received, unused) == (b"ok", b"no")
    assert not send.cancel()


@pytest.mark.parametrize("seed", range(3))
def test_both_sides_agree_on_a_cancel_that_races_the_transfer(peers, patient, seed):
    rng = random.Random(seed)
    sent, received = filled(2**22, 1), Array(2**22)
    for _ in range(15):
        received.write(bytes(2**22))
        requests = peers[0].send(sent), peers[1].recv(received)
        threading.Event().wait(rng.random() * 0.003)
        side = rng.randrange(2)
        if requests[side].cancel():
            assert requests[1 - side].cancel()
        else:
            wait_all(*requests)
            assert holds(received, 1)


@pytest.mark.parametrize("is_awaited", [False, True])
def test_a_timeout_lets_a_started_transfer_end(cuda, peers, patient, is_awaited):
    async def main():
        async with asyncio.timeout(0):
            await peers[1].recv(received)

    sent, received = pattern(2**25, 1), bytearray(2**25)
    peers[0].send(sent)
    wait_all(peers[0].send([], 1), peers[1].recv([], 1))
    if is_awaited:
        cuda.run(main())
    else:
        peers[1].recv(received).wait(0)
    assert received == sent and not peers[1].closed


def test_a_timeout_cancels(peers):
    with pytest.raises(TimeoutError, match=r"receive with tag 5 .* 0.01 s.* cancelled"):
        peers[1].recv(bytearray(1), 5).wait(0.01)
    assert stays_pending(peers[0].send(b"x", 5))


def test_a_timeout_does_not_hide_a_mismatch(peers, patient):
    peers[1].recv(bytearray(1))
    with pytest.raises(ValueError, match="2 bytes"):
        peers[0].send(b"xy").wait(0)


def test_a_close_fails_both_sides_and_they_can_connect_again(cuda):
    with Worker() as first, Worker() as second:
        for _ in range(3):
            ends = first.connect(second.address), second.connect(first.address)
            received = bytearray(3)
            wait_all(ends[0].send(b"new"), ends[1].recv(received))
            assert received == b"new"

            requests = ends[0].send(b"old"), ends[1].recv(Array(8), 1)
            ends[0].close()
            for request in requests:
                with pytest.raises(ConnectionError, match="the peer was closed"):
                    request.wait(LONG)
            with pytest.raises(ConnectionError, match="on the other side"):
                ends[1].send(b"")
    with pytest.raises(ConnectionError, match="worker was closed"):
        first.connect(second.address)


def test_the_arrays_live_until_a_dropped_request_ends(peers):
    sent, received = filled(64, 1), Array(64)
    reference = weakref.ref(sent)
    peers[0].send(sent)
    del sent
    gc.collect()
    assert reference() is not None

    peers[1].recv(received).wait(LONG)
    assert holds(received, 1)
    eventually(lambda: peers[0].recv([], 9).cancel() and reference() is None)


def test_the_collector_takes_arrays_that_hold_their_request_only_after_it(peers):
    sent, received = filled(64, 1), Array(64)
    sent.request, reference = peers[0].send(sent), weakref.ref(sent)
    del sent
    gc.collect()
    assert reference() is not None

    peers[1].recv(received).wait(LONG)
    assert holds(received, 1)
    eventually(lambda: gc.collect() >= 0 and reference() is None)


def test_a_completed_request_lets_its_arrays_go(peers):
    arrays = [Array(64), Array(64)]
    references = [weakref.ref(array) for array in arrays]
    requests = peers[0].send(arrays.pop()), peers[1].recv(arrays.pop())
    wait_all(*requests)
    assert not any(reference() for reference in references)


def test_a_new_thread_sends_an_empty_array(peers):
    empty = Array(0, 0, stream=1)
    with ThreadPoolExecutor() as pool:
        send = pool.submit(peers[0].send, empty).result()
    wait_all(peers[1].recv(empty), send)
    assert send.done()


def test_threads_share_a_worker(peers):
    def run(index):
        driver.start_context()
        tag, is_sender = divmod(index, 2)
        array = Array(1000)
        for seed in range(100 * tag, 100 * tag + 20):
            if is_sender:
                peers[0].send(array.write(pattern(1000, seed)), tag).wait(LONG)
            else:
                peers[1].recv(array, tag).wait(LONG)
                assert holds(array, seed)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(run, range(6)))


def test_requests_are_awaited(cuda, peers):
    async def main():
        received = [bytearray(1) for _ in range(200)]
        receives = asyncio.gather(*map(peers[1].recv, received))
        assert await cuda.is_pending(receives)
        await asyncio.gather(*(peers[0].send(bytes([i])) for i in range(200)), receives)
        assert b"".join(received) == bytes(range(200))

        request = peers[0].send(b"late")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(request, 0.05)
        with pytest.raises(CancelledError):
            request.wait(0)

        peers[0].send(b"long")
        with pytest.raises(ValueError, match="4 bytes"):
            await peers[1].recv(bytearray(1))

    cuda.run(main())


def test_a_task_that_never_ran_cancels_its_request(cuda, peers):
    async def main():
        for receive in lambda: peers[1].recv(bytearray(1)), peers[1].recv_object:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(request := receive(), 0)
            assert request.done()

        sent, received = peers[0].send(b"x"), peers[1].recv(array := bytearray(1))
        wait_all(sent, received)
        await asyncio.wait_for(received, 0)
        assert array == b"x"

    cuda.run(main())


def test_several_tasks_may_run_one_request(cuda, peers):
    async def main():
        request = peers[1].recv_object()
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(request) for _ in range(2)]
            assert await cuda.is_pending(tasks[0])
            group.create_task(peers[0].send_object("text"))
        assert [task.result() for task in tasks] == ["text", "text"]

    cuda.run(main())


@pytest.mark.parametrize("is_send", [False, True])
@pytest.mark.parametrize("by", ["timeout", "cancel", "both"])
def test_a_transfer_that_beats_its_cancel_returns(cuda, peers, is_send, by):
    steps, calls = [], (peers[0].recv, peers[1].send)
    own, other = calls[::-1] if is_send else calls
    request, limit = own(bytearray(1)), None

    async def transfer():
        nonlocal limit
        async with asyncio.timeout(None) as limit:
            await request
        steps.append("moved")
        await asyncio.sleep(0)
        steps.append("went on")

    async def main():
        task = asyncio.create_task(transfer())
        await asyncio.sleep(0)

        # The loop is blocked meanwhile, as by a training step.
        wait_all(other(bytearray(1)), request)
        if by != "cancel":
            limit.reschedule(0)
        if by != "timeout":
            asyncio.get_running_loop().call_soon(task.cancel)
        await asyncio.wait([task])
        assert steps == ["moved", "went on"][: 1 + (by == "timeout")]
        assert task.cancelled() == (by != "timeout")

    cuda.run(main())


def test_a_completion_does_not_poll_every_awaited_request(cuda, peers, monkeypatch):
    count, polls, done = 2000, itertools.count(), Request.done

    def counted(request):
        next(polls)
        return done(request)

    async def main():
        await asyncio.gather(peers[0].send([]), peers[1].recv([]))
        descriptors = len(os.listdir("/proc/self/fd"))
        tasks = [asyncio.ensure_future(peers[1].recv([])) for _ in range(count)]
        await asyncio.sleep(0)
        for task in tasks:
            peers[0].send([])
            await task
        tasks.clear()
        gc.collect()
        assert len(os.listdir("/proc/self/fd")) <= descriptors + 1

    monkeypatch.setattr(Request, "done", counted)
    cuda.run(main())
    assert next(polls) < 300 * count


def test_bad_arguments_are_named(peers, worker):
    for address in (
        b"",
        worker.address[:-1],
        worker.address.replace(b"ucxrc", b"other"),
    ):
        with pytest.raises(ValueError, match="not a worker's address"):
            worker.connect(address)
    with pytest.raises(TypeError, match="a path is a string, not int"):
        worker.connect(8000)
    with pytest.raises(ValueError, match="a tag is from"):
        peers[0].send(b"", -1)
    with pytest.raises(TypeError, match="no CUDA stream"):
        peers[0].send(b"", stream="default")
    with pytest.raises(ValueError, match="timeout"):
        peers[0].send(b"").wait(float("nan"))

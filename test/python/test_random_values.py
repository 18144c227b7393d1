# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Seeded rounds of random values. A failure names its seed."""

import contextlib
import itertools
import os
import threading
import time
import weakref
from concurrent.futures import CancelledError
from random import Random

import pytest
import values
from pairs import LONG, eventually, wait_all

from ucx_cuda_rc import Worker

ROUNDS = int(os.environ.get("CUDA_RC_TEST_ROUNDS", "60"))


def outcome(request):
    try:
        return request.wait(LONG)
    except (CancelledError, ConnectionError) as error:
        return type(error)


@pytest.mark.parametrize("transports", [None, "tcp,cuda_copy"])
def test_any_views_arrive_and_nothing_else_is_written(cuda, monkeypatch, transports):
    if transports:
        monkeypatch.setenv("UCX_TLS", transports)
    sources, targets = values.arenas(), values.arenas()
    with Worker() as first, Worker() as second:
        sender, receiver = first.connect(second.address), second.connect(first.address)
        for seed in range(ROUNDS):
            sent, received, pairs = values.transfer(Random(seed), sources, targets)
            wait_all(sender.send(sent), receiver.recv(received))
            assert all(target.holds(source) for source, target in pairs), seed
            assert all(source.now() == source.before for source, _ in pairs), seed


def test_any_object_arrives(peers):
    for seed in range(3 * ROUNDS):
        sent = values.an_object(Random(seed))
        request = peers[0].send_object(sent)
        received = peers[1].recv_object().wait(LONG)
        request.wait(LONG)
        assert values.spelled(received) == values.spelled(sent), seed


@pytest.mark.parametrize("is_object", [False, True])
def test_a_cancelled_transfer_is_whole_or_withdrawn_or_closes_the_peer(cuda, is_object):
    sources, targets = values.arenas(), values.arenas()
    with Worker() as first, Worker() as second:
        for seed in range(1000, 1000 + ROUNDS):
            random = Random(seed)
            peers = first.connect(second.address), second.connect(first.address)
            if is_object:
                sent, pairs = [values.an_object(random)], []
                requests = [peers[0].send_object(sent), peers[1].recv_object()]
            else:
                sent, received, pairs = values.transfer(random, sources, targets)
                requests = [peers[0].send(sent), peers[1].recv(received)]
            time.sleep(random.choice((0, 0, 1e-4, 1e-3)))
            if seed % 3 == 0:
                random.choice(peers).close()
            for request in random.sample(requests, 2):
                request.cancel()

            send, receive = map(outcome, requests)
            if ConnectionError in (send, receive) or peers[0].closed or peers[1].closed:
                # Its copies may go on, and the arenas are about to be reused.
                eventually(lambda peers=peers: peers[0].closed and peers[1].closed)
                held = [weakref.ref(view) for pair in pairs for view in pair]
                sent = received = pairs = None
                eventually(
                    lambda requests=requests, held=held: (
                        all(r.done() for r in requests)
                        and not any(view() for view in held)
                    )
                )
            elif receive is CancelledError:
                assert send is CancelledError, seed
                assert all(target.now() == target.before for _, target in pairs), seed
            else:
                assert send is None, seed
                assert all(target.holds(source) for source, target in pairs), seed
                assert not is_object or values.spelled(receive) == values.spelled(sent)


EXCHANGE = """
    import itertools, values
    from random import Random
    arenas = values.arenas(), values.arenas()
    for seed in itertools.count({seed}):
        sent, received, pairs = values.transfer(random := Random(seed), *arenas)
        wait_all(peer.send(sent), peer.recv(received))
        assert all(target.holds(source) for source, target in pairs), seed
        peer.send_object(values.an_object(random)).wait(LONG)
"""


@pytest.mark.parametrize("first_seed", [2000, 3000, 4000])
def test_what_arrives_before_a_kill_is_right_and_the_rest_is_let_go(start, first_seed):
    process, peer = start(EXCHANGE.format(seed=first_seed))
    arenas, held = (values.arenas(), values.arenas()), weakref.WeakSet()
    killer = threading.Timer(Random(first_seed).random() / 10, process.kill)

    def play(seed):
        sent, received, pairs = values.transfer(random := Random(seed), *arenas)
        held.update(view for pair in pairs for view in pair)
        wait_all(peer.send(sent), peer.recv(received))
        assert all(target.holds(source) for source, target in pairs), seed
        arrived = peer.recv_object().wait(LONG)
        assert values.spelled(arrived) == values.spelled(values.an_object(random)), seed

    for seed in range(first_seed, first_seed + ROUNDS // 4):
        play(seed)
    killer.start()
    with contextlib.suppress(ConnectionError):
        for seed in itertools.count(first_seed + ROUNDS // 4):
            play(seed)
    assert process.wait(LONG) == -9

    # A dropped request gives its arrays up at a later wait.
    with Worker() as other:
        idle = other.connect(other.address).recv([])
        eventually(lambda: not idle.done(0.01) and not held)

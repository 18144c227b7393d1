# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Dicts and nested lists for send() and recv(), and objects for any receiver."""

import asyncio
import collections
import contextlib
import gc
import json
import sys
import weakref
from concurrent.futures import CancelledError
from random import Random
from unittest import mock

import numpy
import pytest
from pairs import LONG, Array, eventually, stays_pending, wait_all
from scripts import output_of

from ucx_cuda_rc import nesting
from ucx_cuda_rc.arrays import Transfer
from ucx_cuda_rc.objects import Receive


def both_raise(requests, message, error=ValueError):
    for request in requests:
        with pytest.raises(error, match=message):
            request.wait(LONG)


def one():
    return bytearray(1)


@pytest.mark.parametrize(
    ("sent", "received", "message"),
    [
        ({"a": b"x", "b": b"y"}, {"a": one()}, r"\['b'\] is in the send, and not in"),
        ({"b": b"x"}, {"b": one(), "a": one()}, r"\['a'\] is in the receive, and not"),
        ({}, {"a": one()}, r"\['a'\] is in the receive"),
        ({1: b"x"}, {"1": one()}, r"\['1'\] is in the receive"),
        ({"a": [b"x", b"y"]}, {"a": [one()]}, r"\['a'\]\[1\] is in the send"),
        ({"a": b"xy", "b": b"x"}, {"b": one(), "a": one()}, r"\['a'\] has 2 bytes"),
    ],
)
def test_keys_that_differ_are_named_on_both_sides(peers, sent, received, message):
    both_raise((peers[0].send(sent), peers[1].recv(received)), message)
    assert not any(map(any, nesting.flatten(received)[0])) and not peers[0].closed


def test_a_plain_list_takes_a_dicts_arrays_in_their_order(peers):
    received = [one(), one()]
    wait_all(peers[0].send({"z": b"1", "a": b"2"}), peers[1].recv(received))
    assert received == [b"1", b"2"]


def test_of_tied_keys_the_receivers_last_counts(peers):
    tied = one()
    wait_all(
        peers[0].send({"a": b"1", "b": b"2"}), peers[1].recv({"b": tied, "a": tied})
    )
    assert tied == b"1"


def test_an_unfit_member_is_named_by_its_key(peers):
    with pytest.raises(TypeError, match=r"array \['a'\]\[1\] is a NoneType"):
        peers[0].send({"a": [b"x", None]})
    with pytest.raises(ValueError, match=r"array \['a'\] does not lie in a live GPU"):
        peers[0].send({"a": Array(8, shape=(2**30,))})
    with pytest.raises(TypeError, match=r"the object\['a'\]\[0\] is a set, and"):
        peers[0].send_object({"a": [{1}]})
    with pytest.raises(ValueError, match=r"array \[0\] holds Python objects"):
        peers[0].send_object([numpy.array([None])])


def nested(depth, width=1, value=b""):
    for _ in range(depth):
        value = [value] * width
    return value


def cyclic():
    (value := []).append(value)
    return value


@pytest.mark.parametrize("call", ["send", "send_object"])
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nested(65), "nested only 64 deep"),
        (cyclic, "nested only 64 deep"),
        (lambda: nested(2, 2**20), "only 1048576 members"),
    ],
)
def test_a_value_past_a_limit_is_refused(peers, call, make, message):
    with pytest.raises(ValueError, match=message):
        getattr(peers[0], call)(make())


@pytest.mark.parametrize("value", [["x" * 2**20] * 2**19, "é" * 2**22], ids=len)
def test_too_much_text_is_refused(peers, value):
    with pytest.raises(ValueError, match="only 16777216 bytes"):
        peers[0].send_object(value)


def across(peers, value):
    request = peers[0].send_object(value)
    received = peers[1].recv_object().wait(LONG)
    assert request.wait(LONG) is None
    return received


def test_a_value_at_the_limit_of_depth_arrives(peers):
    assert across(peers, nested(64)) == nested(64)


@pytest.mark.parametrize("value", [numpy.str_(""), numpy.bytes_(b"")], ids=repr)
def test_an_empty_numpy_string_arrives(peers, value):
    received = across(peers, value)
    assert (type(received), received) == (type(value), value)


def test_an_object_does_not_poll_every_pending_receive(peers):
    pending = [peers[1].recv_object(tag) for tag in range(1, 2000)]
    receive = peers[1].recv_object()
    with mock.patch.object(
        Receive, "advance", autospec=True, side_effect=Receive.advance
    ) as advance:
        peers[0].send_object(b"data").wait(LONG)
    assert 0 < advance.call_count < len(pending) / 2
    assert receive.wait(LONG) == b"data"

    # Nobody waits for these, whichever eventfd they have.
    for tag in range(1, 2000, 100):
        peers[0].send_object(tag, tag).wait(LONG)
        assert pending[tag - 1].wait(LONG) == tag
    for request in pending:
        request.withdraw()


def test_subclasses_of_containers_arrive_as_their_bases(peers):
    pair = sys.version_info
    received = across(peers, collections.OrderedDict(a=pair))
    assert (type(received), type(received["a"]), received) == (dict, tuple, {"a": pair})


@pytest.mark.parametrize(
    "dtype",
    [">i4", "M8[ms]", "U3", "V5", numpy.dtype([("a", "i1"), ("b", "f8", 2)], True)],
)
def test_an_array_keeps_an_unusual_dtype(peers, dtype):
    sent = numpy.zeros((2, 3), dtype, "F")
    received = across(peers, sent)
    assert (received.dtype, received.strides) == (sent.dtype, sent.strides)


def test_an_object_and_a_plain_transfer_do_not_meet(peers):
    both_raise((peers[0].send_object(b"x"), peers[1].recv(one())), "is an object")
    both_raise((peers[0].send(b"x"), peers[1].recv_object()), "not from send_object")
    assert across(peers, 1) == 1


def test_two_sides_may_each_wait_for_their_send_first(peers):
    receives = [peer.recv_object() for peer in peers]
    wait_all(peers[0].send_object(b"0"), peers[1].send_object(b"1"))
    assert [receive.wait(LONG) for receive in receives] == [b"1", b"0"]


@pytest.mark.parametrize("awaits_again", [False, True])
def test_an_object_that_beats_its_cancel_is_delivered_once(peers, awaits_again):
    async def main():
        receive = peers[1].recv_object()
        task = asyncio.ensure_future(receive)
        await asyncio.sleep(0.01)

        # The loop is blocked meanwhile, as by a training step.
        peers[0].send_object("first").wait(LONG)
        assert receive.done(LONG)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

        second = peers[0].send_object("second")
        assert await (receive if awaits_again else peers[1].recv_object()) == "first"
        assert await peers[1].recv_object() == "second"
        await second

    asyncio.run(main())


def test_objects_arrive_in_order_whichever_is_awaited_first(cuda, peers):
    async def main():
        receives = [peers[1].recv_object(7) for _ in range(20)]
        tasks = [asyncio.ensure_future(receive) for receive in reversed(receives)]
        assert await cuda.is_pending(tasks[0])
        for number in range(20):
            await peers[0].send_object([number, bytes(number)], 7)
        assert await asyncio.gather(*tasks[::-1]) == [[n, bytes(n)] for n in range(20)]

        refused = asyncio.ensure_future(peers[1].recv_object())
        assert await cuda.is_pending(refused)
        peers[0].send(b"")
        with pytest.raises(ValueError, match="not from send_object"):
            await refused

    cuda.run(main())


def test_a_receive_that_ends_early_loses_no_object(peers):
    with pytest.raises(TimeoutError, match="it was cancelled"):
        peers[1].recv_object().wait(0.01)
    request = peers[1].recv_object()
    assert request.cancel()
    both_raise([request], "cancelled", CancelledError)
    assert across(peers, "next") == "next"


def test_a_close_ends_a_receive_that_nobody_waits_for(peers):
    request = peers[1].recv_object()
    assert stays_pending(request)
    peers[0].close("enough")
    eventually(request.done)
    both_raise([request], "enough", ConnectionError)


def test_a_failed_receive_keeps_none_of_its_callers_arrays(peers):
    def fail():
        array, request = Array(8), peers[1].recv_object(0)
        with contextlib.suppress(ValueError):
            request.wait(LONG)
        return weakref.ref(array)

    # The send is there first, so this thread meets the error.
    peers[0].send([])
    wait_all(peers[0].send([], 1), peers[1].recv([], 1))
    gc.disable()
    try:
        assert fail()() is None
    finally:
        gc.enable()


def test_a_program_may_exit_under_a_receive(start):
    process, _ = start("peer.recv_object()")
    output_of(process)


def forge(peer, header, arrays=()):
    return Transfer(peer._handle, arrays, None, True, None).post(0, header)


@pytest.mark.parametrize(
    ("tree", "kinds"),
    [
        ([0], [["os", "system"]]),
        ([0], [["numpy", "O"]]),
        ([0], [["numpy", "|O"]]),
        ([0], [["numpy", "<f2"]]),
        ([0], [["numpy", "__loader__"]]),
        ([0], []),
        ([1, [0], [0]], [["bytes"]]),
        (None, [["bytes"]]),
        ([3, [0]], [["bytes"]]),
        ([3, [1], [0]], [["bytes"]]),
        ([9, [0]], [["bytes"]]),
    ],
)
def test_a_forged_description_fails_both_sides(peers, tree, kinds):
    request = forge(peers[0], json.dumps([tree, kinds]).encode(), (numpy.zeros(1),))
    with pytest.raises(ValueError, match=r"malformed|no known|no dtype|has 8 bytes"):
        peers[1].recv_object().wait(LONG)
    assert request.wait(LONG) and request.error_class() is ValueError
    assert across(peers, 1) == 1


def test_a_damaged_description_gives_a_value_or_fails_both_sides(peers):
    tree = [3, "a", [1, [0], 1.5], [2, None], [0]]
    sound = json.dumps([tree, [["numpy", [1, [2, "x", "<f8"]]], ["bytes"]]]).encode()
    random, arrays, failures = Random(1), (numpy.zeros(2, [("x", "f8")]), b"y"), 0
    for round_ in range(300):
        header = bytearray(b"[" * 100_000 if round_ == 1 else sound)
        for _ in range(round_ % 3):
            header[random.randrange(len(header))] = random.choice(b'[]{}",0123.Oe\xff')
        request, receive = (
            forge(peers[0], bytes(header), arrays),
            peers[1].recv_object(),
        )
        try:
            assert type(receive.wait(LONG)) in (dict, list, tuple, numpy.ndarray)
            assert request.wait(LONG) and request.error_class() is None
        except ValueError:
            assert request.wait(LONG) and request.error_class() is ValueError
            failures += 1
    assert 100 < failures <= 200

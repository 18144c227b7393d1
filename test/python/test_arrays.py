# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The kinds of array that a send or a receive takes, and those that it refuses."""

import array
import ctypes
from ctypes import c_size_t, c_void_p

import numpy
import pytest
from pairs import LONG, Array, filled, holds, stays_pending, wait_all

from ucx_cuda_rc import counters, driver


class OnlyDlpack:
    def __init__(self, inner):
        self.__dlpack__ = inner.__dlpack__
        self.__dlpack_device__ = inner.__dlpack_device__


class OldDlpack(OnlyDlpack):
    def __init__(self, inner):
        super().__init__(inner)
        self.__dlpack__ = lambda stream=None: inner.__dlpack__()


class GpuDlpack:
    """NumPy makes the capsule, as it does not look at the memory."""

    def __init__(self, buffer):
        memory = (ctypes.c_uint8 * buffer.size).from_address(buffer.address)
        self.inner, self.streams = numpy.frombuffer(memory, "u1"), []

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream, max_version):
        self.streams.append(stream)
        return self.inner.__dlpack__(max_version=max_version)


def read_only(values):
    values.flags.writeable = False
    return values


@pytest.mark.parametrize("wrap", [lambda values: values, OnlyDlpack, OldDlpack])
@pytest.mark.parametrize("shape", [(), (0, 3), (5,), (2, 1, 3)])
def test_numpy_arrays_arrive(peers, wrap, shape):
    sent = numpy.array(numpy.random.default_rng(0).random(shape), "complex64")
    received = numpy.zeros((2, *shape), "complex64")
    wait_all(peers[0].send(wrap(sent)), peers[1].recv(wrap(received[1, ...])))
    assert (received[1] == sent).all() and not received[0].any()


@pytest.mark.parametrize(
    "sent",
    [
        numpy.array(["text", "é"]),
        numpy.array(["2026-01-01"], "datetime64[ns]"),
        numpy.ones(3, "i2,f8"),
        numpy.arange(6).reshape(1, 6).T,
        array.array("d", [1, 2]),
        memoryview(b"abcdef")[2:4],
    ],
)
def test_other_host_arrays_arrive_as_their_bytes(peers, sent):
    received = bytearray(len(sent.tobytes()))
    wait_all(peers[0].send(sent), peers[1].recv(received))
    assert received == sent.tobytes()


@pytest.mark.parametrize("wrap", [lambda values: values, OnlyDlpack, memoryview])
def test_every_way_to_describe_an_array_gives_its_strides(peers, wrap):
    sent, received = numpy.arange(24.0).reshape(2, 3, 4), numpy.zeros((4, 3, 4))
    wait_all(
        peers[0].send(wrap(sent[:, ::-1].T)), peers[1].recv(wrap(received[..., ::2]))
    )
    assert (received[..., ::2] == sent[:, ::-1].T).all() and not received[
        ..., 1::2
    ].any()


def test_a_gpu_array_by_dlpack_is_told_of_the_stream(cuda, peers):
    sent, received = GpuDlpack(filled(100, 1)), Array(100)
    target = GpuDlpack(received)
    gate, stream = cuda.Gate("gate"), cuda.new_stream()
    cuda.park("gate", stream)
    requests = peers[0].send(sent, stream=stream), peers[1].recv(target)
    assert stays_pending(requests[1])
    gate.open()
    wait_all(*requests)
    assert holds(received, 1)
    assert (sent.streams, target.streams) == ([stream], [driver.LEGACY_STREAM])


def freed():
    buffer = Array(2**22)
    driver.call("cuMemFree_v2", c_void_p(buffer.address))
    return buffer


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: Array(8, strides=(0,)), ValueError, "has elements that may share"),
        (lambda: Array(8, strides=(2**62,)), ValueError, "has no memory"),
        (lambda: Array(8, strides=(2**22,)), ValueError, "does not lie in a live GPU"),
        (lambda: b"constant", ValueError, "is read-only"),
        (lambda: read_only(numpy.zeros(2)), ValueError, "is read-only"),
        (lambda: OnlyDlpack(read_only(numpy.zeros(2))), ValueError, "is read-only"),
        (lambda: numpy.array([None]), ValueError, "holds Python objects"),
        (lambda: numpy.array(["text"], "T"), ValueError, "holds Python objects"),
        (lambda: (ctypes.py_object * 1)(None), ValueError, "holds Python objects"),
        (lambda: numpy.float64(0), ValueError, "is read-only"),
        (lambda: numpy.zeros(2, "i4,i4")[["f0"]], ValueError, "has only some fields"),
        (lambda: JaxLike(Array(8), driver.LEGACY_STREAM), ValueError, "is read-only"),
        (lambda: numpy.ma.array([1, 2], mask=[0, 1]), ValueError, "has a mask"),
        (lambda: Array(8, shape=(-2, -4)), ValueError, "has a negative"),
        (lambda: Array(8, mask=Array(8)), ValueError, "has a mask"),
        (lambda: Array(8, data=(0, False)), ValueError, "has no memory"),
        (lambda: Array(8, shape=(2**30,)), ValueError, "does not lie in a live GPU"),
        (freed, ValueError, "does not lie in a live GPU"),
        (lambda: "text", TypeError, "is a str, which has no array interface"),
    ],
)
def test_an_unfit_array_is_named_and_nothing_is_posted(peers, make, error, message):
    with pytest.raises(error, match=f"array 1 {message}"):
        peers[1].recv([bytearray(1), make()])
    wait_all(peers[0].send(b"next"), peers[1].recv(bytearray(4)))


class JaxLike(GpuDlpack):
    """Its interface names no stream, and its producer works on one of its own."""

    def __init__(self, buffer, stream):
        super().__init__(buffer)
        self.ready = driver.Event(stream)
        self.__cuda_array_interface__ = {
            "shape": (buffer.size,),
            "typestr": "|u1",
            "data": (buffer.address, True),
            "version": 2,
        }

    def __dlpack__(self, stream, max_version):
        self.ready.hold_back(stream)
        return super().__dlpack__(stream, max_version)


def numba_like(buffer, _stream):
    """Numba says None for an array on the default stream."""
    buffer.__cuda_ndarray__ = True
    return buffer


@pytest.mark.parametrize("wrap", [JaxLike, numba_like])
def test_a_send_waits_for_a_producer_that_names_no_stream(cuda, peers, wrap):
    sent, received, gate = filled(100, 1), Array(100), cuda.Gate("gate")
    stream = cuda.new_stream() if wrap is JaxLike else driver.LEGACY_STREAM
    cuda.park("gate", stream)
    driver.call(
        "cuMemsetD8Async", c_void_p(sent.address), 7, c_size_t(100), c_void_p(stream)
    )
    requests = peers[0].send(wrap(sent, stream)), peers[1].recv(received)
    assert stays_pending(requests[1])
    gate.open()
    wait_all(*requests)
    assert received.read() == b"\7" * 100


def zeros(dtype, *shape):
    return numpy.zeros(shape, dtype)


@pytest.mark.parametrize(
    ("sent", "received", "message"),
    [
        (zeros("f4", 2), zeros("i4", 2), "dtype float32 in the send, and int32 in"),
        (zeros(">i4", 2), zeros("<i4", 2), "dtype big-endian int32 in the send"),
        (zeros("i1", 2), zeros("?", 2), "dtype int8 in the send, and bool in"),
        (zeros("M8[s]", 2), zeros("M8[ms]", 2), r"dtype <M8\[s\] in"),
        (zeros("i4,f4", 2), zeros("f4,i4", 2), "dtype .*f0"),
        (OnlyDlpack(zeros("f2", 2)), array.array("h", [1, 2]), "float16 .* int16"),
        (
            zeros("f4", 3, 4),
            zeros("f4", 4, 3),
            r"shape \(3, 4\) in the send, and \(4, 3",
        ),
        (zeros("u1", 3, 4), zeros("u1", 3, 4, 1), "shape"),
    ],
)
def test_arrays_that_differ_raise_on_both_sides(peers, sent, received, message):
    first = bytearray(1)
    for request in peers[0].send([b"x", sent]), peers[1].recv([first, received]):
        with pytest.raises(ValueError, match=f"array 1 has the .*{message}"):
            request.wait(LONG)
    assert first == b"\0" and not peers[0].closed


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "f2", "f8", "c8", ">f4"])
def test_every_way_to_describe_an_array_names_its_dtype_alike(peers, dtype):
    sent = numpy.arange(6).astype(dtype).reshape(2, 3)
    ways = [memoryview, numpy.ravel, lambda values: values.ravel().view("u1")]
    for wrap in ways + [OnlyDlpack] * sent.dtype.isnative:
        received = numpy.zeros_like(sent)
        wait_all(peers[0].send(sent), peers[1].recv(wrap(received)))
        assert (received == sent).all()


def test_of_one_target_that_is_named_twice_the_last_copy_counts(peers):
    tied = Array(2**22)
    before = counters()["bytes"]
    sent = [filled(2**22, 1), filled(2**22, 2)]
    wait_all(peers[0].send(sent), peers[1].recv([tied, tied]))
    assert holds(tied, 2) and counters()["bytes"] - before == 2**22


def test_targets_may_overlap_only_as_the_sent_arrays_do(peers):
    sent, received = numpy.arange(8), zeros(int, 8)
    targets = [received[2:], received[:6]]
    for request in peers[0].send([sent[:6], sent[2:]]), peers[1].recv(targets):
        with pytest.raises(ValueError, match="arrays 1 and 0 overlap in the receive"):
            request.wait(LONG)
    assert not received.any()

    wait_all(peers[0].send([sent[2:], sent[:6]]), peers[1].recv(targets))
    assert (received == sent).all()

# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The kinds of array that a send or a receive takes, and those that it refuses."""

import array
import ctypes
from ctypes import c_void_p

import numpy
import pytest
from pairs import Array, filled, holds, stays_pending, wait_all
from ucx_cuda_rc import driver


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
        (lambda: numpy.zeros(8)[::2], ValueError, "is not contiguous"),
        (lambda: numpy.zeros((2, 3)).T, ValueError, "is not contiguous"),
        (lambda: OnlyDlpack(numpy.zeros(8)[::-1]), ValueError, "is not contiguous"),
        (lambda: memoryview(bytearray(8))[::2], ValueError, "is not contiguous"),
        (lambda: Array(8, shape=(4,), strides=(2,)), ValueError, "is not contiguous"),
        (lambda: b"constant", ValueError, "is read-only"),
        (lambda: read_only(numpy.zeros(2)), ValueError, "is read-only"),
        (lambda: OnlyDlpack(read_only(numpy.zeros(2))), ValueError, "is read-only"),
        (lambda: numpy.array([None]), ValueError, "holds Python objects"),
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

# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""What the tests of Worker share: GPU arrays that need only the driver."""

import contextlib
import ctypes
import os
import socket
import stat
import sys
import time
from ctypes import byref, c_size_t, c_uint64, c_void_p
from pathlib import Path

from ucx_cuda_rc import driver

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "contrib/clients"))
from client_common import Buffer, pattern

# Long enough for a loaded machine
LONG = 30
GRACE = 0.2
CHUNK = 2**21


class Array(Buffer):
    """A buffer whose array interface can be changed."""

    def __init__(self, size, address=None, **interface):
        super().__init__(size, address)
        self.interface = {"stream": None, **interface}

    @property
    def __cuda_array_interface__(self):
        return super().__cuda_array_interface__ | self.interface


def filled(size, seed, address=None):
    return Array(size, address).write(pattern(size, seed))


def holds(array, seed):
    return array.read() == pattern(array.size, seed)


def managed(size):
    address = c_void_p()
    driver.call("cuMemAllocManaged", byref(address), c_size_t(size), 1)
    return address.value


def pooled(size):
    """Allocate from the default pool, which CUDA cannot share."""
    address = c_void_p()
    driver.call("cuMemAllocAsync", byref(address), c_size_t(size), None)
    driver.call("cuStreamSynchronize", None)
    return address.value


def pinned(size):
    address = c_void_p()
    driver.call("cuMemHostAlloc", byref(address), c_size_t(size), 0)
    return (ctypes.c_uint8 * size).from_address(address.value)


def virtual(num_chunks, has_handles=True):
    """Map chunks side by side, as PyTorch's expandable segments are."""
    address, size = c_uint64(), c_size_t(num_chunks * CHUNK)
    none = c_uint64(0)
    driver.call("cuMemAddressReserve", byref(address), size, none, none, none)

    # Pinned memory on GPU 0, with descriptors for handles or with none
    properties = (ctypes.c_int * 8)(1, has_handles, 1, 0)
    for start in range(address.value, address.value + size.value, CHUNK):
        handle = c_uint64()
        driver.call("cuMemCreate", byref(handle), c_size_t(CHUNK), properties, none)
        driver.call("cuMemMap", c_uint64(start), c_size_t(CHUNK), none, handle, none)
        driver.call("cuMemRelease", handle)
    access = (ctypes.c_int * 3)(1, 0, 3)
    driver.call("cuMemSetAccess", address, size, access, c_size_t(1))
    return address.value


def gpu_name():
    name = ctypes.create_string_buffer(256)
    driver.call("cuDeviceGetName", name, len(name), 0)
    return name.value.decode()


def wait_all(*requests):
    for request in requests:
        request.wait(LONG)


def eventually(condition):
    deadline = time.monotonic() + LONG
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def stays_pending(request):
    time.sleep(GRACE)
    return not request.done()


def await_sleep():
    """Return once no worker's thread has been woken for half a second."""

    def switches():
        return [
            (task / "status").read_text().split("voluntary_ctxt_switches")[1:]
            for task in Path("/proc/self/task").iterdir()
            if "ucp_ext list" in (task / "comm").read_text()
        ]

    eventually(lambda: switches() == (time.sleep(0.5) or switches()) != [])


def tcp_sockets():
    """Return a copy of each TCP socket of this process."""
    copies = []
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                copies.append(socket.socket(fileno=os.dup(descriptor)))
    return [each for each in copies if each.family == socket.AF_INET]


def listeners():
    """Return the TCP ports on which this process listens."""
    accepts = socket.SOL_SOCKET, socket.SO_ACCEPTCONN
    return {
        each.getsockname()[1] for each in tcp_sockets() if each.getsockopt(*accepts)
    }

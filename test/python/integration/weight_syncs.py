# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Send newly allocated tensors 1,000 times, as a container's trainer would."""

import ctypes
import errno
import struct
import time

import torch
from pairs import LONG, eventually

import ucx_cuda_rc

SYNCS = 1000
LENGTHS = [3 << 20, 1 << 10, 5 << 20, 1 << 18] * 2
PIDFD_GETFD = 438


def forbid_pidfd_getfd():
    """Install a seccomp filter, which every later thread inherits."""
    load_number, jump_if_equal, finish = 0x20, 0x15, 0x06
    steps = [
        (load_number, 0, 0, 0),
        (jump_if_equal, 0, 1, PIDFD_GETFD),
        (finish, 0, 0, 0x0005_0000 | errno.EPERM),
        (finish, 0, 0, 0x7FFF_0000),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *s) for s in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    libc, zero = ctypes.CDLL(None, use_errno=True), ctypes.c_ulong(0)
    no_new_privileges, set_seccomp, mode_filter = 38, 22, 2
    assert libc.prctl(no_new_privileges, 1, zero, zero, zero) == 0
    assert libc.prctl(set_seccomp, mode_filter, program) == 0
    assert libc.syscall(PIDFD_GETFD, -1, 0, 0) == -1
    assert ctypes.get_errno() == errno.EPERM


def sync(peer, is_sender, version):
    value = version if is_sender else -1
    tensors = [torch.full([length], value, device="cuda") for length in LENGTHS]
    (peer.send if is_sender else peer.recv)(tensors, tag=version).wait(LONG)
    assert torch.stack([tensor.eq(version).all() for tensor in tensors]).all()
    assert all(part["is_expandable"] for part in torch.cuda.memory_snapshot())


def play(rank, pipes):
    is_sender, pipe = rank == 0, pipes[rank]

    def swap(value):
        pipe.send(value)
        return pipe.recv()

    def free_memory_after(versions):
        for version in versions:
            sync(peer, is_sender, version)
            torch.cuda.empty_cache()
        swap(None)
        eventually(lambda: ucx_cuda_rc.counters()["mappings_open"] == 0)
        swap(None)
        free = torch.cuda.mem_get_info()[0]
        swap(None)
        return free

    forbid_pidfd_getfd()
    worker = ucx_cuda_rc.Worker()
    peer = worker.connect(swap(worker.address))

    # The first syncs load kernels and make streams and graphs, which take memory for good.
    before, start = free_memory_after(range(20)), time.monotonic()
    held = before - free_memory_after(range(20, SYNCS))
    seconds = time.monotonic() - start

    own = ucx_cuda_rc.counters()["bytes"]
    carried, payload = own + swap(own), SYNCS * 8 * sum(LENGTHS)
    if is_sender:
        print(f"{seconds:.1f} s; {carried} of {payload} bytes direct; {held} held")
    assert carried >= payload
    assert held <= 0


if __name__ == "__main__":
    torch.multiprocessing.spawn(play, (torch.multiprocessing.Pipe(),), nprocs=2)

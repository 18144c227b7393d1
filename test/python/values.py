# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Random nested values, whose arrays are strided views of every kind of memory."""

import ctypes
import math

import numpy
from pairs import CHUNK, Array, managed, pinned, pooled, virtual

ARENA = 8 * CHUNK
DTYPES = "u1", "i2", "f4", "c8", "c16", "S3", "i2,f8"


class Arena:
    """Memory of one kind, which each round carves up anew."""

    def __init__(self, address=None, host=None):
        self.host, self.used = host, 0
        self.address = ctypes.addressof(host) if host else address

    def write(self, offset, data):
        if self.host:
            ctypes.memmove(self.address + offset, data, len(data))
        else:
            Array(len(data), self.address + offset).write(data)

    def read(self, offset, size):
        if self.host:
            return ctypes.string_at(self.address + offset, size)
        return Array(size, self.address + offset).read()


def arenas():
    plain = Array(ARENA)
    made = [
        *(Arena(host=host) for host in ((ctypes.c_uint8 * ARENA)(), pinned(ARENA))),
        *(Arena(virtual(ARENA // CHUNK, has_handles)) for has_handles in (True, False)),
        *map(Arena, (pooled(ARENA), managed(ARENA), plain.address)),
    ]
    made[-1].owner = plain
    return made


def strided(random, flat, shape, dtype, is_target):
    """Return a function that views bytes as this shape, and how many it needs."""
    plain = flat or random.random() < 0.3
    steps = [1 if plain else random.choice((1, 1, 1, 2, -1)) for _ in shape]
    order = list(range(len(shape)))
    if not plain:
        random.shuffle(order)
    is_broadcast = not (plain or is_target) and random.random() < 0.1 and all(shape)
    extents = [1 if is_broadcast and not i else n for i, n in enumerate(shape)]
    whole = [extents[i] * abs(steps[i]) for i in order]

    def view(data):
        array = numpy.ndarray(whole, dtype, data).transpose(numpy.argsort(order))
        array = array[(*(slice(None, None, step) for step in steps), ...)]
        return numpy.broadcast_to(array, shape) if is_broadcast else array

    return view, math.prod(whole) * dtype.itemsize + 1


class View:
    """A view of an arena. `model` is the same view of a copy, which is `data`."""

    def __init__(self, random, arenas, shape, dtype, is_target, like=None):
        flat = random.random() < 0.2
        self.layout = like or strided(random, flat, shape, dtype, is_target)
        view, size = self.layout
        self.arena = arena = random.choice(
            [a for a in arenas if a.used + size < ARENA - 16]
        )
        self.offset = arena.used + random.choice((-arena.used % 16, 0, 1))
        arena.used = self.offset + size

        self.data = bytearray(random.randbytes(size))
        self.before, self.model = bytes(self.data), view(self.data)
        arena.write(self.offset, self.before)
        first = self.model.ctypes.data - numpy.frombuffer(self.data, "u1").ctypes.data
        interface = self.model.__array_interface__ | {
            "data": (arena.address + self.offset + first, False),
            "stream": None,
        }
        name = "__array_interface__" if arena.host else "__cuda_array_interface__"
        setattr(self, name, interface)

    def now(self):
        return self.arena.read(self.offset, len(self.data))

    def holds(self, source):
        """Tell whether it has the source's elements, and its gaps are as they were."""
        raw = f"V{self.model.itemsize}"
        self.model.view(raw)[...] = source.model.view(raw)
        return self.now() == self.data


def shape_and_dtype(random):
    shape = [
        random.choice((0, *range(1, 9), 1, 2, 3)) for _ in range(random.randrange(5))
    ]
    dtype = numpy.dtype(random.choice(DTYPES))
    if len(shape) == 2 and random.random() < 0.3:
        # Long enough for an upload, or for several inline chunks
        shape = [random.choice((9, 150)), 8000 // dtype.itemsize + random.randrange(3)]
    return tuple(shape), dtype


def transfer(random, sources, targets, depth=0):
    """Return a value to send, one to receive into, and their pairs of views."""
    if depth == 0:
        for arena in *sources, *targets:
            arena.used = 0
    if depth == 3 or random.random() < 0.3 * depth + 0.1:
        sent = View(random, sources, *(format_ := shape_and_dtype(random)), False)
        is_alike = sent.model.flags.writeable and random.random() < 0.4
        received = View(random, targets, *format_, True, is_alike and sent.layout)
        return sent, received, [(sent, received)]

    members = [
        transfer(random, sources, targets, depth + 1)
        for _ in range(random.randrange(5))
    ]
    sent, received, pairs = ([member[i] for member in members] for i in range(3))
    if random.random() < 0.5:
        keys = random.sample(
            ("a", "b.weight", "é\0", 0, 1, (2, "x"), None), len(members)
        )
        sent = dict(zip(keys, sent, strict=True))
        received = dict(random.sample([*zip(keys, received, strict=True)], len(keys)))
    return sent, received, [pair for each in pairs for pair in each]


PLAIN = None, True, -0.0, math.inf, 10**30, -1, "", "\ud800\0é", b"", b"\xff"


def an_object(random, depth=0):
    if depth < 4 and random.random() < 0.9 - 0.2 * depth:
        members = [an_object(random, depth + 1) for _ in range(random.randrange(5))]
        keys = random.sample((*PLAIN, (1, ("a",))), len(members))
        return random.choice(
            (members, tuple(members), dict(zip(keys, members, strict=True)))
        )
    if random.random() < 0.4:
        return random.choice((*PLAIN, bytearray(b"x"), numpy.float32(2), math.nan))
    view, size = strided(random, False, *shape_and_dtype(random), False)
    return view(bytearray(random.randbytes(size)))


def spelled(value):
    """Return what is equal only for values of the same types, order and bytes."""
    if isinstance(value, numpy.ndarray):
        return value.dtype, value.shape, value.view(f"V{value.itemsize}").tobytes()
    if isinstance(value, dict | list | tuple):
        members = value.items() if isinstance(value, dict) else value
        return type(value), [spelled(member) for member in members]
    return type(value), repr(value)

# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Which tests of stock ucx_perftest make the table, and how long each runs."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

STOCK, OURS = TRANSPORTS = ("cuda_ipc", "cuda_rc")
PARTS = ("headline", "errors", "sweep")
WAITS = ("poll", "sleep")
WINDOW = 128
KIB, MIB = 2**10, 2**20

SWEEP_SIZES = (1, 64, 4 * KIB, 256 * KIB, 4 * MIB, 16 * MIB, 128 * MIB, 1024 * MIB)
SWEEP_WINDOWS = (
    ("ucp_put_bw", WINDOW),
    ("ucp_get", WINDOW),
    ("tag_bw", WINDOW),
    ("ucp_am_bw", WINDOW),
    ("ucp_put_lat", 1),
    ("ucp_get", 1),
    ("tag_lat", 1),
    ("ucp_am_lat", 1),
)
TESTS = tuple(dict.fromkeys(test for test, _ in SWEEP_WINDOWS))
ONE_SIDED = ("ucp_put_bw", "ucp_put_lat", "ucp_get")
LEFT_OUT = (
    "Put and get are not run sleeping: ucx_perftest's responder waits for a byte "
    "of its own memory to change, and no event wakes it for that."
)

# Rough times on an H200, in seconds. They only choose the iteration counts.
BYTES_PER_SECOND = 2e12
HOST_BYTES_PER_SECOND = 20e9
LONE_COPY = 12e-6
ONE_SIDED_MESSAGE = {STOCK: 8e-6, OURS: 0.25e-6}
TWO_SIDED_MESSAGE = {STOCK: 8e-6, OURS: 0.7e-6}
HOP = {
    "poll": {STOCK: 155e-6, OURS: 15e-6},
    "sleep": {STOCK: 400e-6, OURS: 150e-6},
}
MIN_ITERATIONS = 4


@dataclass(frozen=True)
class Case:
    """One test at one size."""

    test: str
    size: int
    window: int = 1
    wait: str = "poll"
    peer_errors: bool = False

    @property
    def hops(self) -> int:
        """The messages of one iteration."""
        return 2 if self.test.endswith("_lat") else 1

    @property
    def series(self) -> str:
        """The name of the case without its size."""
        window = f" -O {self.window}" if self.hops == 1 else ""
        sleeping = ", sleeping" if self.wait == "sleep" else ""
        return self.test + window + " -e" * self.peer_errors + sleeping

    def iterations(self, transport: str, duration: float) -> int:
        """Return the count that should last about so many seconds."""
        copy = self.size / BYTES_PER_SECOND
        if self.hops == 2:
            hop = HOP[self.wait]
            through_host = hop[transport] + self.size / HOST_BYTES_PER_SECOND
            seconds = 2 * (min(through_host, hop[STOCK]) + copy)
        elif self.window == 1:
            seconds = LONE_COPY + copy
        else:
            # Not a sum: large sizes then get one count for both transports, so
            # the fixed cost that ends a put or get test favours neither.
            costs = ONE_SIDED_MESSAGE if self.test in ONE_SIDED else TWO_SIDED_MESSAGE
            seconds = max(costs[transport], copy)
        return max(MIN_ITERATIONS, round(duration / seconds))

    def options(self, transport: str, duration: float) -> str:
        """Return its line of a batch file, which inherits from no other line."""
        count = self.iterations(transport, duration)
        # The warm-up doubles from 1, and each round pays the fixed cost again:
        # stop at the round that fills the window.
        warmup = min(max(count // 8, 3), 2 * WINDOW - 1)
        sleep = " -I -E sleep" if self.wait == "sleep" else ""
        # ucx_perftest misreads the next line if this one ends in a bare flag.
        return (
            f"{'-e ' * self.peer_errors}-t {self.test} -s {self.size} -O {self.window} "
            f"-n {count} -w {warmup}{sleep}"
        )


HEADLINE = (
    Case("ucp_put_bw", 4 * KIB, WINDOW),
    Case("ucp_get", 4 * KIB, WINDOW),
    Case("tag_bw", 4 * KIB, WINDOW),
    Case("tag_bw", MIB, WINDOW),
    Case("tag_lat", 16),
    Case("tag_lat", 4 * KIB),
    Case("tag_lat", 64 * KIB),
    Case("tag_lat", MIB),
    Case("tag_lat", 4 * KIB, wait="sleep"),
)

# NIXL, UCXX and Worker ask for peer error mode, where small messages and sleepers
# go other ways.
ERRORS = tuple(
    replace(case, peer_errors=True)
    for case in (
        *HEADLINE[:5],
        Case("tag_lat", 512),
        *HEADLINE[5:-1],
        Case("tag_bw", 4 * KIB, WINDOW, "sleep"),
        Case("tag_lat", 512, wait="sleep"),
        HEADLINE[-1],
    )
)


def sweep(
    tests: Collection[str], sizes: Collection[int], waits: Collection[str]
) -> list[Case]:
    """Return every combination that can work; LEFT_OUT explains the others."""
    return [
        Case(test, size, window, wait)
        for wait in WAITS
        for test, window in SWEEP_WINDOWS
        if wait in waits and test in tests
        if wait == "poll" or test not in ONE_SIDED
        for size in sorted(set(sizes))
    ]

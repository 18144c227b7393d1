# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The figures of ucx_cuda_perftest."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from measure_common import Rows, both_ways, figure, gain, output_of
from plot_common import format_size

Result = dict[str, Any]


def _run(options: str, **variables: str) -> list[Result]:
    command = f"ucx-cuda-rc perftest --local --json {options}".split()
    return list(json.loads(output_of(*command, **variables))["results"])


def _compare(options: str, **variables: str) -> Iterator[tuple[Result, str]]:
    """Yield each result of cuda_rc, with its gain in microseconds per message."""
    for result in _run(f"--compare {options}", **variables):
        if result["variant"] == "cuda_rc":
            ours = 1e6 / result["msg_rate"]
            yield result, gain(ours * result["speedup"], ours)


def programs() -> Rows:
    """Run the patterns of real programs."""
    yield ["Test", "`cuda_ipc` → `cuda_rc`, µs"]
    for result, cell in _compare("-t programs --blocks 100000 -w 1"):
        yield [f"`{result['test']}`", cell]


def memory() -> Rows:
    """Move each kind of memory that can be shared."""
    options = (
        "-t tag_bw,one_process -s 64m -O 4 --duration 100ms --alloc plain,vmm,pool"
    )
    cells = {(each["test"], each["alloc"]): cell for each, cell in _compare(options)}
    yield ["64 MiB, `cuda_ipc` → `cuda_rc`, µs", "Between processes", "Within one"]
    for kind in "plain", "vmm", "pool":
        yield [f"`{kind}`", cells["tag_bw", kind], cells["one_process", kind]]


def host() -> Rows:
    """Put and get between host memory and a peer's GPU."""
    yield ["64 MiB, GB/s", "`cuMemcpy`", "`cuda_rc`", "As scattered pages of 32 KiB"]
    results = _run("-t host_memory --pages 1,2048")
    for whole, pages in zip(results[::2], results[1::2], strict=True):
        rates = (
            whole["memcpy_bytes_per_sec"],
            whole["bytes_per_sec"],
            pages["bytes_per_sec"],
        )
        yield [
            f"A {whole['direction']}, {whole['host']}",
            *(figure(rate / 1e9) for rate in rates),
        ]


def fresh() -> Rows:
    """Allocate and free a buffer for each message."""
    test = "-t alloc_send_free --duration 200ms"
    yield ["Memory", "`cuda_ipc` → `cuda_rc`, µs"]
    for options, note, variables in (
        ("--alloc plain,vmm,pool,default-pool", "", {}),
        ("-s 8k --beside 1", ", 8 KiB in a shared block", {}),
        (
            "-s 8k --beside 1",
            ", the same with `UCX_CUDA_COPY_DMABUF=try`",
            {"UCX_CUDA_COPY_DMABUF": "try"},
        ),
        (
            "--alloc vmm,pool",
            ", with `FIRST_USE_MAX_SIZE=2m`",
            {"UCX_CUDA_IPC_RC_FIRST_USE_MAX_SIZE": "2m"},
        ),
    ):
        for result, cell in _compare(f"{test} {options}", **variables):
            yield [f"`{result['alloc']}`{note}", cell]


def staged() -> Rows:
    """Send the memory that cannot be shared."""
    kinds, sizes = (
        ("managed", "default-pool", "vmm-private"),
        (2**12, 2**16, 2**20, 2**24),
    )
    options = f"-s {','.join(map(str, sizes))} --alloc {','.join(kinds)}"
    gains = {
        (result["alloc"], result["size"], result["test"]): f"{result['speedup']:.2f}×"
        for result, _ in _compare(f"-t tag_bw,tag_lat --duration 50ms {options}")
    }
    yield ["Gain in `tag_bw`, and in `tag_lat`", *map(format_size, sizes)]
    for kind in kinds:
        yield [
            f"`{kind}`",
            *(
                f"{gains[kind, size, 'tag_bw']}, {gains[kind, size, 'tag_lat']}"
                for size in sizes
            ),
        ]


def frees() -> Rows:
    """Free memory that a busy importer maps."""
    yield ["Memory", "Kernels per second", "Longest launch, ms", "Back after, ms"]
    for result in _run("-t peer_frees --alloc plain,vmm"):
        values = result["kernels_per_sec"], result["launch_max_us"] / 1e3
        back = result["memory_return_ms"]
        yield [
            f"`{result['alloc']}`",
            *map(figure, values),
            "Never" if back is None else figure(back),
        ]


def calls() -> Rows:
    """Compare plain calls with stream-aware ones."""
    call, beside, *threads = _run(
        "-t send_call,beside_kernel,compute_send -T 8 --uneven 32"
    )
    yield ["", "Plain", "Stream-aware"]
    for state, name in (
        ("idle_synced", "an idle stream, after a device synchronize"),
        ("idle_launched", "an idle stream, once a kernel has run"),
        ("busy", "a stream with a running kernel"),
    ):
        yield [
            f"A send call on {name}, µs",
            *(figure(call[f"{state}_{kind}_us"]) for kind in ("plain", "aware")),
        ]

    rates = {result["sync"]: result["msg_rate"] for result in threads}
    for sync in "device", "stream":
        times = beside[f"{sync}_p50_us"], beside["aware_p50_us"]
        yield [
            f"1 MiB beside a kernel of 1 s, against a {sync} synchronize, µs",
            *map(figure, times),
        ]
        yield [
            "Messages per second from 8 uneven threads, against the same",
            figure(rates[sync]),
            figure(rates["aware"]),
        ]


def channels() -> Rows:
    """Time a kernel and a transfer, in each way to order them."""
    results = both_ways(lambda: _run("-t ordered_hop")[0])
    yield ["A hop of a 20 µs kernel and 1 MiB, µs", "Taking turns", "Under MPS"]
    for field, name in (
        ("sync_hop_us", "Synchronize, then send"),
        ("aware_hop_us", "A stream-aware send"),
        ("ordered_hop_us", "Through a channel"),
        ("ordered_host_us", "A host's busy time, with the channel"),
    ):
        yield [name, *(figure(result[field]) for result in results)]


def mechanisms() -> Rows:
    """Turn off each mechanism that has a setting."""
    yield ["Mechanism", "Measured on, 4 KiB", "Without → with it, µs"]
    for name, setting, value, test in (
        ("Batching", "BATCH_SIZE", "1", "ucp_put_bw -O 128"),
        ("Graph replay", "GRAPH_AFTER", "inf", "ucp_get -O 1"),
        ("The detour", "DETOUR", "n", "tag_lat"),
    ):
        options = f"-s 4k --repeat 3 --duration 60ms -t {test}"
        results = _run(options, **{f"UCX_CUDA_IPC_RC_{setting}": value}) + _run(options)
        yield [
            f"{name} (`{setting}={value}`)",
            f"`{test}`",
            gain(*(1e6 / each["msg_rate"] for each in results)),
        ]


PARTS = {
    part.__name__: part
    for part in (
        programs,
        memory,
        host,
        fresh,
        staged,
        frees,
        calls,
        channels,
        mechanisms,
    )
}

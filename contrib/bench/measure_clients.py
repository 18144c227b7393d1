# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The figures of real clients, and of UCX's own ucx_perftest."""

from __future__ import annotations

import functools
import json
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import stock_report
from measure_common import (
    PAGE,
    Rows,
    both_ways,
    cells_of,
    figure,
    gain,
    output_of,
    output_within,
)
from plot_common import format_size, save_figure

RUN, STOCK = ("ucx-cuda-rc", "run"), ("ucx-cuda-rc", "run", "--stock")

# Without it, cuda_ipc turns its reads off where there is no NVLink.
TUNED = {"UCX_CUDA_IPC_ENABLE_GET_ZCOPY": "on"}
LISTS = {"NIXL_UCX_SGL_ENABLE": "1"}
EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}


def _python(script: str) -> list[str]:
    return [sys.executable, *f"contrib/{script}".split()]


def _times(unit: str, *command: str, **variables: str) -> list[float]:
    output = output_of(*command, **variables)
    return [float(time) for time in re.findall(rf"([\d.]+) {unit}\b", output)]


def _stock_table(options: str) -> stock_report.Report:
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.json")
        output_of(*RUN, *_python(f"bench/stock_table.py {options}"), "--json", results)
        return stock_report.read_report(results)


def vllm() -> Rows:
    """Time the first token."""
    program = _python("bench/vllm_first_token.py --sleep-mode --timeout 400")
    yield from cells_of(output_within(420, *program))


def _stock_rows(part: str) -> tuple[stock_report.Report, list[list[str]]]:
    """Run a part both ways. Return the report of taking turns, and the table."""
    turns, mps = both_ways(
        lambda: _stock_table(f"--parts {part} --repeat 3 --duration 0.1")
    )
    return turns, [
        ["`cuda_ipc` → `cuda_rc`, µs", "Taking turns", "Under MPS"],
        *(
            [rows[0].name, *(gain(row.stock_us, row.our_us) for row in rows)]
            for rows in zip(turns.rows(part), mps.rows(part), strict=True)
        ),
    ]


def headline() -> Rows:
    """Run ucx_perftest, and draw its figure with a sweep of the sizes."""
    turns, rows = _stock_rows("headline")
    sweep = _stock_table("--parts sweep --repeat 1 --sizes 64,4k,256k,4m,128m")
    turns.measurements += sweep.measurements
    save_figure(stock_report.make_figure(turns), PAGE.with_name("speed.svg"))
    yield from rows


def errors() -> Rows:
    """Run ucx_perftest in peer error mode."""
    yield from _stock_rows("errors")[1]


def nixl() -> Rows:
    """Write and read scattered blocks."""
    blocks = _python("clients/nixl_blocks.py --blocks 16384")
    segments = _python("clients/nixl_blocks.py --blocks 2048 --torch")
    pages = _python(
        "clients/nixl_blocks.py --blocks 512 --block-size 65536 --threads 4 --rounds 31"
    )
    by_torch = _python("clients/torch_ipc_blocks.py --blocks 16384")

    def cell(*command: str, **variables: str) -> str:
        return ", ".join(map(figure, _times("ms", *command, **variables)))

    best, ours = zip(
        *both_ways(
            lambda: (cell(*STOCK, *blocks, **TUNED, **LISTS), cell(*RUN, *blocks))
        ),
        strict=True,
    )
    yield ["Write, read, ms", "Taking turns", "Under MPS"]
    yield ["Stock, as it comes", cell(*STOCK, *blocks, "--rounds", "3"), ""]
    yield ["Stock at its best", *best]
    yield ["`ucx-cuda-rc run`", *ours]
    yield ["The same with `NIXL_UCX_SGL_ENABLE=1`", cell(*RUN, *blocks, **LISTS), ""]
    yield [
        "The same without NIXL's thread",
        cell(*RUN, *blocks, "--no-progress-thread"),
        "",
    ]
    yield ["PyTorch's own IPC", cell(*by_torch), ""]
    stock = cell(*STOCK, *segments, **TUNED, **EXPANDABLE)
    yield ["2,048 blocks in expandable segments, stock", stock, ""]
    yield ["The same under `run`", cell(*RUN, *segments, **EXPANDABLE), ""]
    stock = cell(*STOCK, *pages, **TUNED, **LISTS)
    yield ["512 pages of 64 KiB with `num_threads=4`, stock at its best", stock, ""]
    yield ["The same under `run`", cell(*RUN, *pages), ""]


def ucxx() -> Rows:
    """Send arrays there and back."""
    program = _python("clients/ucxx_send_recv.py")
    times = _times("us", *STOCK, *program, **TUNED), _times("us", *RUN, *program)
    yield ["A hop of", "Stock → `run`, µs"]
    for size, *pair in zip((2**16, 2**20, 2**26), *times, strict=True):
        yield [format_size(size), gain(*pair)]


def mpi() -> Rows:
    """Exchange halos."""
    program, ranks = _python("clients/mpi_halo.py"), ("mpirun", "-n", "2")
    stock = _times("us", *ranks, *STOCK, *program, **TUNED)
    ours = _times("us", *ranks, *RUN, *program)
    yield ["Work", "Stock → `run`, µs"]
    yield ["A step with 64 halos of 36 KiB and a stencil", gain(stock[0], ours[0])]


def dask() -> Rows:
    """Transpose and sum beside other tasks."""
    neighbors = {
        "none": "Nothing",
        "kernels": "Tasks with narrow kernels of 100 ms",
        "get": "The same, ending in CuPy's `.get()`",
        "wait-get": "The same, with a stream synchronize before `.get()`",
    }
    program = _python(
        "bench/dask_arrays.py --operations transpose_sum --threads 4"
        f" --setups ucxx/legacy,ucxrc/per-thread --beside {','.join(neighbors)}"
    )
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.json")
        output_of(*program, "--json", results)
        records = json.loads(results.read_text())["results"]

    yield ["Beside it runs", "Stock UCXX → our plugin, ms"]
    for beside, name in neighbors.items():
        times = [1e3 * each["seconds"] for each in records if each["beside"] == beside]
        yield [name, gain(*times)]


def _gains(measure: Callable[[], list[list[str]]]) -> Rows:
    """Measure rows of a name, the baseline's time and ours, both ways."""
    for rows in zip(*both_ways(measure), strict=True):
        yield [rows[0][0], *(gain(float(row[1]), float(row[2])) for row in rows)]


def worker() -> Rows:
    """Send lists of tensors."""

    def measure() -> list[list[str]]:
        rows = cells_of(output_of(*_python("bench/tensors.py")))[1:]
        fresh = output_of(*_python("bench/tensors.py --fresh"), **EXPANDABLE)
        return [["256 MiB of new expandable segments", *cells_of(fresh)[1][1:]], *rows]

    yield ["Baseline → `Worker`, ms", "Taking turns", "Under MPS"]
    yield from _gains(measure)


def handover() -> Rows:
    """Hand over each kind of memory, and objects."""
    yield ["Baseline → `Worker`, µs", "Taking turns", "Under MPS"]
    yield from _gains(lambda: cells_of(output_of(*_python("bench/handover.py")))[1:])


def torch() -> Rows:
    """Train and reduce on four ranks."""
    torchrun = sys.executable, "-m", "torch.distributed.run", "--standalone"
    run = functools.partial(
        output_of, *torchrun, "--local-addr=127.0.0.1", "--nproc-per-node=4"
    )

    def measure() -> list[list[str]]:
        return [
            [title.format(name), *times]
            for program, title in (
                ("training_steps", "A step of {}, ms"),
                ("collectives", "{}, µs"),
            )
            for name, *times in cells_of(run(f"contrib/bench/{program}.py"))[1:]
        ]

    yield ["NCCL → `ucxrc`", "Taking turns", "Under MPS"]
    yield from _gains(measure)


PARTS = {
    part.__name__: part
    for part in (vllm, nixl, ucxx, mpi, dask, worker, handover, torch, headline, errors)
}

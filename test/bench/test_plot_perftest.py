# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Tests of plot_perftest.py, on made-up results."""

import json
from pathlib import Path

import plot_perftest
import pytest
from matplotlib.axes import Axes

Row = dict[str, object]


def compute_row(threads: int, sync: str, rate: float) -> Row:
    return {
        **dict.fromkeys(plot_perftest.COMPUTE_PANELS, 1.5),
        "test": "compute_send",
        "size": 65536,
        "threads": threads,
        "sync": sync,
        "msg_rate": rate,
    }


def size_row(size: int, variant: str = "cuda_rc", **changes: object) -> Row:
    return {
        "test": "tag_bw",
        "size": size,
        "variant": variant,
        "msg_rate": 10,
        "bytes_per_sec": 10 * size,
        "latency_avg_us": 1e5,
        **changes,
    }


def document(*rows: Row) -> str:
    return json.dumps({"results": rows})


def first_panel(*rows: Row) -> Axes:
    results = [plot_perftest.Result("row", row) for row in rows]
    return plot_perftest.make_figure(results).axes[0]


def curves_of(axes: Axes) -> dict[object, list[tuple[object, ...]]]:
    return {
        line.get_label(): [tuple(point) for point, _ in line.get_path().iter_segments()]
        for line in axes.get_lines()
    }


def test_thread_sweep_has_a_sorted_curve_for_each_way() -> None:
    axes = first_panel(
        compute_row(8, "device", 20),
        compute_row(8, "aware", 80),
        compute_row(1, "device", 10),
        compute_row(1, "aware", 11),
    )
    assert axes.get_xlabel() == "Threads"
    assert curves_of(axes) == {
        "device": [(1, 10), (8, 20)],
        "aware": [(1, 11), (8, 80)],
    }


def test_size_sweep_keeps_one_curve_when_the_window_shrinks() -> None:
    axes = first_panel(
        size_row(1, "cuda_ipc", window=32),
        size_row(1, window=32),
        size_row(4096, window=16),
    )
    assert curves_of(axes) == {
        "cuda_ipc": [(1, 10)],
        "cuda_rc": [(1, 10), (4096, 40960)],
    }
    assert [label.get_text() for label in axes.get_xticklabels()] == ["1 B", "4 KiB"]


@pytest.mark.parametrize(
    ("name", "start"), [("a.png", b"\x89PNG"), ("a.svg", b"<?xml")]
)
def test_writes_the_format_of_the_name(tmp_path: Path, name: str, start: bytes) -> None:
    source = tmp_path / "in.json"
    source.write_text(document(size_row(8)), encoding="utf-16")
    assert plot_perftest.main([str(source), "-o", str(tmp_path / name)]) == 0
    assert (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot read"),
        ("test,size\n", "is not the JSON"),
        ("[]", 'no list of "results"'),
        (document({"size": 1}), 'result 1 names no "test"'),
        (document({"test": "tag_bw", "size": 1}), 'result 1 has no "bytes_per_sec"'),
        (document(size_row(1), size_row(2, msg_rate=None)), '2: "msg_rate" is null'),
        (document(size_row(1), size_row(1)), "the same point"),
        (document({"test": "send_call"}), "nothing to plot"),
    ],
)
def test_names_what_is_wrong(
    tmp_path: Path, capsys: pytest.CaptureFixture[str], text: str | None, message: str
) -> None:
    source, output = tmp_path / "in.json", tmp_path / "out.png"
    if text is not None:
        source.write_text(text)
    assert plot_perftest.main([str(source), "-o", str(output)]) == 1
    assert message in capsys.readouterr().err
    assert not output.exists()


def test_refuses_another_format(capsys: pytest.CaptureFixture[str]) -> None:
    with pytest.raises(SystemExit, match="2"):
        plot_perftest.main(["in.json", "-o", "out.gif"])
    assert "-o 'out.gif'" in capsys.readouterr().err

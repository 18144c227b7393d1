# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Files that release 9ca83f4 wrote, on the emulator, can still be drawn."""

import re
from pathlib import Path

import plot_perftest
import pytest
import stock_table

RESULTS = Path(__file__).with_name("results")


@pytest.mark.parametrize(
    ("name", "curves", "xs"),
    [
        ("sizes.json", ["cuda_ipc", "cuda_rc"], [4096, 65536]),
        ("threads.json", ["device", "aware"], [1, 2]),
    ],
)
def test_the_benchmarks_results_are_drawn(
    tmp_path: Path, name: str, curves: list[str], xs: list[int]
) -> None:
    figure = plot_perftest.make_figure(plot_perftest.read_results(RESULTS / name))
    drawn = {
        line.get_label(): [point[0] for point, _ in line.get_path().iter_segments()]
        for line in figure.axes[0].get_lines()
    }
    assert drawn == dict.fromkeys(curves, xs)

    output = tmp_path / "out.svg"
    assert plot_perftest.main([str(RESULTS / name), "-o", str(output)]) == 0
    assert output.read_bytes().startswith(b"<?xml")


def test_the_stock_table_is_printed_and_drawn(tmp_path, capsys):
    source, output = RESULTS / "stock_table.json", tmp_path / "out.svg"
    assert stock_table.main(["--from", str(source), "-o", str(output)]) == 0
    assert "tag_bw -O 128" in output.read_text(encoding="utf-8")
    assert re.search(r"ucp_put_bw -O 128 .*0\.12.*0\.37", capsys.readouterr().out)

# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Tests of stock_table.py, against a stand-in for ucx_perftest."""

import os
import sys
from pathlib import Path

import pytest
import stock_plan
import stock_report
import stock_table
from stock_plan import OURS, STOCK, Case
from stock_run import Measurement

Capture = pytest.CaptureFixture[str]

STAND_IN = """
import os, sys, time
fault = os.environ.get("FAULT")
ours = "cuda_rc" in os.environ["UCX_TLS"]
# Or `ucx-cuda-rc run` would add cuda_rc to the list.
assert ours or os.environ["CUDA_RC_MODE"] == "stock"
client = "127.0.0.1" in sys.argv
assert ours or os.environ["UCX_CUDA_IPC_ENABLE_GET_ZCOPY"] == "on"
with open("pids", "a") as pids:
    print(os.getpid(), file=pids)
total = 0
for index, line in enumerate(open(sys.argv[sys.argv.index("-b") + 1])):
    name, *words = line.split()
    size, count = (int(words[words.index(key) + 1]) for key in ("-s", "-n"))
    assert ("-e" in words) == ("tcp" in os.environ["UCX_TLS"].split(","))
    assert not words[-1].startswith("-")
    if fault == "eager" and size <= 512:
        size = 0
    if index == 1 and fault == "hang":
        time.sleep(60)
    if index == 1 and fault == "crash" and client:
        sys.exit("out of memory")
    if index == 1 and fault == "skip":
        continue
    if client:
        print(f"{name},{count:4},9.0,9.0,{2.0 if ours else 8.0},1,1,1,1", flush=True)
    if ours and fault != "absent":
        total += 0 if fault == "idle" and index == 1 else size * count
        print(f"cuda_rc: pid=1 copies=1 bytes={total} errors=0", file=sys.stderr)
"""
SMALL = ["--parts=sweep", "--tests=tag_lat", "--waits=poll", "--sizes=1,4k"]


@pytest.fixture(autouse=True)
def stand_in(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    program = tmp_path / "ucx_perftest"
    program.write_text(f"#!{sys.executable}{STAND_IN}")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)


def saved() -> list[Measurement]:
    return stock_report.read_report(Path("stock_table.json")).measurements


def test_alternates_saves_and_redraws_the_same(capsys: Capture) -> None:
    assert stock_table.main(["--repeat=2", "--sizes=1,4k", "-o", "a.svg"]) == 0
    table = capsys.readouterr().out
    assert "| tag_lat, sleeping, 4 KiB | 8.000 | 2.000 | 4.00× |" in table
    assert "| ucp_get -O 1 | 4.00× | 4.00× |" in table
    order = [run.transport for run in saved() if run.case == Case("tag_lat", 16)]
    assert order == [STOCK, OURS, STOCK, OURS]

    Path("ucx_perftest").unlink()
    assert stock_table.main(["--from", "stock_table.json", "-o", "b.svg"]) == 0
    assert capsys.readouterr().out == table
    assert Path("a.svg").read_bytes() == Path("b.svg").read_bytes()


def test_peer_error_mode_has_its_own_rows(monkeypatch, capsys: Capture) -> None:
    assert stock_table.main(["--parts=headline,errors", "--repeat=1"]) == 0
    table = capsys.readouterr().out
    assert "| tag_lat, 4 KiB | 8.000 |" in table
    assert "| tag_lat -e, 4 KiB | 8.000 |" in table
    assert "| tag_bw -O 128 -e, sleeping, 4 KiB | 8.000 |" in table
    assert stock_table.main(["--from", "stock_table.json"]) == 0
    assert capsys.readouterr().out == table

    # Only there may a small message go without a copy by cuda_rc.
    monkeypatch.setenv("FAULT", "eager")
    assert stock_table.main(["--parts=errors", "--repeat=1"]) == 0
    assert stock_table.main(["--parts=headline", "--repeat=1"]) == 1
    monkeypatch.setenv("FAULT", "idle")
    assert stock_table.main(["--parts=errors", "--repeat=1"]) == 1


@pytest.mark.parametrize(
    ("fault", "message", "kept"),
    [
        ("hang", "cuda_ipc at tag_lat, 4 KiB: no test ended within --timeout", 1),
        ("crash", "client: out of memory", 1),
        ("skip", "4 KiB: ucx_perftest gave no result", 1),
        ("absent", "cuda_rc at tag_lat, 1 B: it printed no counters", 2),
        ("idle", "rows marked †", 4),
    ],
)
def test_a_fault_is_named_and_leaves_results_but_no_process(
    monkeypatch: pytest.MonkeyPatch,
    capsys: Capture,
    fault: str,
    message: str,
    kept: int,
) -> None:
    monkeypatch.setenv("FAULT", fault)
    assert stock_table.main([*SMALL, "--repeat=1", "--timeout=3"]) == 1
    assert message in capsys.readouterr().err
    assert len(saved()) == kept
    for pid in Path("pids").read_text().split():
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)


def test_a_run_that_cannot_start_keeps_the_last_file(capsys: Capture) -> None:
    Path("ucx_perftest").unlink()
    Path("stock_table.json").write_text("earlier")
    assert stock_table.main([]) == 1
    assert "cannot run ucx_perftest" in capsys.readouterr().err
    assert Path("stock_table.json").read_text() == "earlier"


def test_reports_medians_and_the_lowest_ratio() -> None:
    times = {
        (1, STOCK): (9, 10, 500),
        (1, OURS): (1, 2, 90),
        (8, STOCK): (9, 9, 9),
        (8, OURS): (10, 10, 10),
    }
    runs = [
        Measurement("sweep", name, Case("tag_lat", size), 1, us, 16 * (name == OURS))
        for (size, name), values in times.items()
        for us in values
    ]
    report = stock_report.Report("GPU", "1", "", runs)
    assert "| tag_lat | 5.00× | 0.90× |" in stock_report.markdown(report)
    assert "Lowest: 0.90× (tag_lat, 8 B" in stock_report.markdown(report)
    curve = stock_report.make_figure(report).axes[0].get_lines()[0]
    assert list(curve.get_ydata()) == [5, 0.9]


def test_only_two_sided_tests_sleep() -> None:
    cases = stock_plan.sweep(stock_plan.TESTS, [1], stock_plan.WAITS)
    sleepers = {case.test for case in cases if "-I -E sleep" in case.options(OURS, 1)}
    assert sleepers == {"tag_bw", "tag_lat", "ucp_am_bw", "ucp_am_lat"}


def test_counts_differ_only_where_the_transports_do() -> None:
    small, large = Case("ucp_get", 1, 128), Case("ucp_get", 2**27, 128)
    assert small.iterations(OURS, 1) > small.iterations(STOCK, 1)
    assert large.iterations(OURS, 1) == large.iterations(STOCK, 1)


def test_sizes_as_people_type_them() -> None:
    assert set(stock_table.size_list("4096,4096B,4k,4K,4KB,4KiB, 4 kib")) == {4096}
    assert stock_table.size_list("1m,1GiB") == [2**20, 2**30]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--sizes=1.5k", "'1.5k' is not a whole number"),
        ("--sizes=0", "above zero"),
        ("--tests=put", "'put' is none of"),
        ("--repeat=0", "above zero"),
        ("--duration=nan", "not a time"),
        ("--cpus=1", "not two CPUs"),
        ("--cpus=99999,99999", "CPU 99999 is not available"),
        ("--output=a.gif", ".png or .svg"),
        ("--json=no/a.json", "there is no folder"),
    ],
)
def test_refuses_a_bad_option(capsys: Capture, option: str, message: str) -> None:
    with pytest.raises(SystemExit, match="2"):
        stock_table.main([option])
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "is not the JSON"),
        ("{}", 'no list of "measurements"'),
        ('{"measurements": []}', "no test has a time"),
        ('{"measurements": [{"case": {}}]}', 'measurement 1 has no "time_us"'),
    ],
)
def test_refuses_a_bad_file(capsys: Capture, text: str, message: str) -> None:
    Path("in.json").write_text(text)
    assert stock_table.main(["--from", "in.json"]) == 1
    assert message in capsys.readouterr().err

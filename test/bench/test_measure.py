# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

import re

import measure
import measure_common
import pytest


def test_the_page_has_one_place_for_each_part():
    places = re.findall(r"<!-- (\w+) -->", measure_common.PAGE.read_text())
    assert sorted(places[::2]) == sorted(measure.PARTS)
    assert set(places[1::2]) == {"end"}


@pytest.mark.parametrize(
    "fault",
    [
        lambda: measure_common.output_of("false"),
        lambda: measure_common.output_within(1, "sleep", "5"),
        lambda: measure_common.gain(1, 0),
    ],
    ids=["status", "hang", "figure"],
)
def test_a_part_that_fails_keeps_its_table_and_stops_no_other(
    tmp_path, monkeypatch, fault
):
    def failing():
        yield ["Head"]
        fault()

    def working():
        yield from measure_common.cells_of("text\n| A | B |\n|---|---|\n| c\\1 | 2 |\n")

    page = tmp_path / "page.md"
    page.write_text(
        "<!-- bad -->\nold\n<!-- end -->\n<!-- good -->\nold\n<!-- end -->\n"
    )
    monkeypatch.setattr(measure, "PAGE", page)
    monkeypatch.setattr(measure, "PARTS", {"bad": failing, "good": working})
    assert measure.main([]) == 1

    bad, good, _ = page.read_text().split("<!-- end -->\n")
    assert bad == "<!-- bad -->\nold\n"
    assert good.startswith("<!-- good -->\n| A | B |\n| --- | --: |\n| c\\1 | 2 |\n")
    assert "old" not in good


@pytest.mark.parametrize(
    ("baseline", "ours", "text"),
    [(6.89, 0.22, "6.89 → 0.220 (31×)"), (1357, 4870, "1,357 → 4,870 (0.28×)")],
)
def test_a_gain_is_rounded(baseline, ours, text):
    assert measure_common.gain(baseline, ours) == text

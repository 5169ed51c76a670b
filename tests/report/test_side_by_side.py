from pathlib import Path

from tapedeck.model.suite import Noise
from tapedeck.report.files.json_report import read_report
from tests.report.runs import replay


def rows(cli, golden, live, **fields):
    replay(cli, [("GET /", golden, live)], "--report-json", "r.json", **fields)
    found = read_report(Path("r.json")).cases[0].rows
    return [(row.mark, row.address, row.golden, row.live) for row in found if row.address[0] in "$123456789"]


def test_noise_is_loose_and_a_difference_is_changed(cli):
    golden, live = {"id": "a1", "n": 1, "on": True, "same": "x"}, {"id": "b2", "on": 1, "same": "x", "new": None}
    assert rows(cli, golden, live, noise={"$.id": (Noise("id"),)}) == [
        ("loose", "$.id", '"a1"', '"b2"'),
        ("changed", "$.n", "1", ""),
        ("changed", "$.on", "true", "1"),
        ("same", "$.same", '"x"', '"x"'),
        ("changed", "$.new", "", "null"),
    ]


def test_an_insertion_is_one_row_and_the_rest_is_folded_only_if_the_report_has_no_room(cli, monkeypatch):
    assert len(rows(cli, list(range(100)), [-1, *range(100)])) == 101
    monkeypatch.setattr("tapedeck.report.build._WHOLE_ROWS_BYTES", 1000)
    found = rows(cli, list(range(100)), [-1, *range(100)])
    assert [row for row in found if row[0] != "same"] == [("fold", "99 values", "", ""), ("changed", "$[0]", "", "-1")]


def test_a_reordered_list_shows_both_orders(cli):
    assert rows(cli, {"a": [1, 2]}, {"a": [2, 1]}) == [("changed", "$.a", "[1,2]", "[2,1]")]

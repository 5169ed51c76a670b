"""The files of one run, each read back by a parser of its format."""

import json
import re
from decimal import Decimal
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from tapedeck.errors import FileError
from tapedeck.report.files.json_report import read_report
from tapedeck.report.files.writers import FORMATS, write_reports
from tests.report.runs import AWKWARD, HOSTILE, MIXED, replay

ALL = [word for name in FORMATS for word in (f"--report-{name}", name)]


def test_json_has_each_case_and_leaves_out_the_absent_side(cli):
    assert replay(cli, MIXED, "--report-json", "out/r.json").code == 3
    report = json.loads(Path("out/r.json").read_text())
    assert (report["format"], report["summary"]["exit_code"], report["summary"]["failed"]) == (1, 3, 3)
    assert [case["verdict"] for case in report["cases"]] == ["pass", "fail", "fail", "fail", "error"]
    assert report["cases"][0]["differences"] == []
    assert report["cases"][1]["differences"] == [{"path": "$.coupon", "kind": "removed", "expected": None}]
    assert report["findings"][1]["cases"] == ["case-2", "case-3"]


def test_json_keeps_numbers_and_text_exact(cli):
    replay(cli, [("GET /n", '{"n": 9007199254740993}', '{"n": 0.10000000000000000001}'), *HOSTILE], *ALL)
    numbers, text = (case.differences[0] for case in read_report(Path("json")).cases)
    assert (numbers.expected, numbers.actual) == (9007199254740993, Decimal("0.10000000000000000001"))
    assert text.actual == AWKWARD


def test_a_report_read_back_gives_the_same_files(cli):
    replay(cli, MIXED + HOSTILE, *ALL)
    write_reports(read_report(Path("json")), {name: Path("again", name) for name in FORMATS})
    assert all(Path("again", name).read_bytes() == Path(name).read_bytes() for name in FORMATS)


def test_each_file_is_overwritten(cli):
    replay(cli, MIXED, *ALL)
    replay(cli, MIXED[:1], *ALL)
    assert not any("coupon" in Path(name).read_text() for name in FORMATS)


@pytest.mark.parametrize(("text", "said"), [('{"format": 2}', "format 2"), ("<xml/>", "not a JSON report")])
def test_another_file_is_no_report(text, said):
    Path("r.json").write_text(text)
    with pytest.raises(FileError, match=said):
        read_report(Path("r.json"))


def test_no_file_holds_a_live_secret(cli):
    replay(cli, [("GET /me", {"a": 1}, {"a": 1, "access_token": "CANARY-9f3k2m8q7z"})], *ALL)
    assert all("access_token" in (text := Path(name).read_text()) and "CANARY" not in text for name in FORMATS)


def test_junit_tells_a_difference_from_a_transport_fault(cli):
    replay(cli, MIXED + HOSTILE, *ALL)
    root = ElementTree.parse("junit").getroot()
    assert [root.get(name) for name in ("tests", "failures", "errors")] == ["6", "4", "1"]
    cases = root.findall("testsuite/testcase")
    assert ["".join(part.tag for part in case) for case in cases] == ["", *["failure"] * 3, "error", "failure"]
    assert cases[1][0].get("message") == "$.coupon  null → absent"
    assert Path(cases[1].get("file")).is_file()
    assert "</script><b id=made>]]> &amp;" in cases[5][0].text


def test_markdown_makes_no_markup_of_an_answer(cli):
    replay(cli, MIXED + HOSTILE, *ALL)
    page = MarkdownIt().render(Path("markdown").read_text())
    own = {"h3", "h4", "p", "strong", "code", "br", "details", "summary", "pre", "ul", "li"}
    assert set(re.findall(r"<(\w+)", page)) <= own
    assert "&lt;/script&gt;&lt;b id=made&gt;]]&gt; &amp;amp; `` ` | [a](b) @team" in page
    assert "@team" not in re.sub(r"<code>.*?</code>", "", page, flags=re.DOTALL)


def test_markdown_fits_in_a_comment(cli):
    golden, live = ({f"field_{n}": value for n in range(400)} for value in "ab")
    replay(cli, [("GET /", golden, live)], "--report-markdown", "r.md")
    text = Path("r.md").read_text()
    assert len(text) < 65536
    assert text.endswith("has it all.\n")
    assert text.count("<details>") == text.count("</details>") > 50


def test_github_gets_a_summary_and_annotations_on_the_golden_line(cli, monkeypatch, tmp_path):
    Path("summary").write_text("an earlier command's words\n")
    for name, value in {"ACTIONS": "true", "STEP_SUMMARY": "summary", "WORKSPACE": tmp_path.parent}.items():
        monkeypatch.setenv(f"GITHUB_{name}", str(value))
    outcome = replay(cli, MIXED + HOSTILE)
    assert Path("summary").read_text().startswith("an earlier command's words\n\n### tapedeck")
    lines = (outcome.stdout + outcome.stderr).splitlines()
    commands = [line for line in lines if line.lstrip().startswith("::")]
    assert [line.split()[0] for line in commands] == ["::error"] * 5
    assert not any("##[" in line for line in lines if line not in commands)
    file, line = re.match(r"::error file=(.*?),line=(\d+),title=tapedeck%3A \$\.coupon", commands[1]).groups()
    assert (tmp_path.parent / file).read_text().splitlines()[int(line) - 1].strip() == '"coupon": null'

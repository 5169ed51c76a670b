import json
import re
import subprocess
import sys
from itertools import count
from pathlib import Path
from typing import get_type_hints
from urllib.request import Request, urlopen

import pytest

import tapedeck
from tapedeck.api.options import Options
from tapedeck.model.settings import Settings
from tests.kit import free_port, serve

pytestmark = pytest.mark.usefixtures("skip_time")

FIRST_RELEASE = [
    "Report", "TapedeckError", "assert_passed", "calibrate_suite", "merge_reports", "recording", "replay_suite",
    "run_command", "save_report",
]  # fmt: skip


def counter(step=1):
    numbers = count(step, step)

    def app(environ, start_response):
        start_response("200 OK", [("Content-Type", "application/json")])
        return [json.dumps({"count": next(numbers)}).encode()]

    return app


def test_the_export_list_is_what_the_manual_describes():
    manual = (
        (Path(__file__).parents[2] / "docs" / "reference.md")
        .read_text()
        .partition("## Python")[2]
        .partition("## Details")[0]
    )
    assert set(tapedeck.__all__) >= set(FIRST_RELEASE)
    assert all(getattr(tapedeck, name).__doc__ and f"`{name}" in manual for name in tapedeck.__all__)
    assert set(re.findall(r"^\| `(\w+)", manual, re.MULTILINE)) <= set(tapedeck.__all__)
    assert Options.__optional_keys__ - set(get_type_hints(Settings)) == {"app", "app_factory"}


def test_importing_is_lazy_and_replay_needs_no_mitmproxy():
    code = """if True:
        import sys, tapedeck
        assert [name for name in sys.modules if name.startswith("tapedeck.")] == []
        tapedeck.replay_suite
        assert tapedeck.run_command(["replay", sys.argv[1], "--target", sys.argv[2]]) in (2, 3)
        assert "httptools" in sys.modules
        assert not {"mitmproxy", "httpx", "sqlalchemy"} & sys.modules.keys()
    """
    suite = Path(__file__).parents[2] / "tapes" / "shop"
    subprocess.run([sys.executable, "-c", code, suite, f"http://127.0.0.1:{free_port()}"], check=True)


def test_the_main_job_from_python():
    numbers = count(1)
    with serve(lambda _: {"count": next(numbers)}) as server, tapedeck.recording("a.tape", target=server.url) as url:
        for _ in range(2):
            urlopen(Request(f"{url}/count", method="POST")).close()
    assert tapedeck.run_command(["export", "a.tape", "-o", "a.har"]) == 0
    assert tapedeck.import_files("a.har", "b.tape").sealed.exchanges == 2
    assert len(tapedeck.reduce_tapes("b.tape", "suite", keep_all=True).suite.cases) == 2
    with pytest.raises(tapedeck.TapedeckError, match="fresh state"):
        tapedeck.calibrate_suite("suite", app=counter())
    tapedeck.calibrate_suite("suite", app_factory=counter)
    tapedeck.assert_passed(tapedeck.replay_suite("suite", app_factory=counter))
    with pytest.raises(tapedeck.CanaryFailedError, match="nothing is stored"):
        tapedeck.calibrate_suite("suite", app_factory=lambda: counter(2))

    for shard in "12":
        tapedeck.save_report(tapedeck.replay_suite("suite", app=counter(2), shard=f"{shard}/2"), f"{shard}.json")
    with pytest.raises(AssertionError, match=r"\$\.count  1 → 2"):
        tapedeck.assert_passed(tapedeck.merge_reports(["1.json", "2.json"]))


def test_a_recording_that_cannot_begin_raises_its_cause():
    with pytest.raises(tapedeck.TapedeckError), tapedeck.recording("a.tape", target=f"http://127.0.0.1:{free_port()}"):
        pytest.fail("the block was entered")


def test_a_misspelled_keyword_gets_a_suggestion():
    with pytest.raises(TypeError, match="did you mean 'target'"):
        tapedeck.replay_suite("suite", traget="http://127.0.0.1:1")


def test_probes_contracts_repeats_and_proposals_are_as_on_the_command_line():
    with serve(lambda _: {"count": 1}) as server, tapedeck.recording("a.tape", target=server.url) as url:
        urlopen(Request(f"{url}/count", headers={"User-Agent": "till"})).close()
    Path("tapedeck.toml").write_text('[[probe]]\nname = "again"\nroute = "GET /count"\nget = "/count"\n')
    assert tapedeck.run_command(["contract", "build", "a.tape", "-o", "contracts"]) == 0
    tapedeck.reduce_tapes("a.tape", "suite")
    tapedeck.calibrate_suite("suite", app_factory=counter)
    assert len(tapedeck.reduce_tapes("a.tape", "suite", append=True).suite.cases) == 1
    report = tapedeck.replay_suite("suite", app_factory=lambda: counter(2), repeat=2, contracts="contracts")
    assert [finding.consumers for finding in report.findings] == [{"till": "touches"}] * 2  # the case and its probe
    assert "in 2 runs, 2 cases changed and 0 flaky" in report.notes
    assert tapedeck.run_command(["accept", "suite", "--all", "--reason", "in twos"]) == 0
    tapedeck.assert_passed(tapedeck.replay_suite("suite", app_factory=lambda: counter(2)))
    with pytest.raises(tapedeck.TapedeckError, match="no format"):
        tapedeck.save_report(report, "r.xml", "xml")
    with pytest.raises(tapedeck.TapedeckError, match="no split"):
        tapedeck.replay_suite("suite", split="both")


def test_the_gate_the_audit_the_scan_and_the_stub_from_python():
    with serve(lambda _: {"count": 1}) as server, tapedeck.recording("a.tape", target=server.url) as url:
        urlopen(f"{url}/count").close()
    assert [exchange.request.target for exchange in tapedeck.read_tape("a.tape")] == ["/count"]
    (case,) = tapedeck.reduce_tapes("a.tape", "suite").suite.cases
    assert tapedeck.calibrate_suite("suite", app_factory=counter).runs == 8
    report = tapedeck.replay_suite("suite", app=counter(2))
    assert isinstance(report, tapedeck.Report) and report.awaits_review
    (finding,) = tapedeck.review_findings("suite").findings
    with pytest.raises(tapedeck.TapedeckError, match="say what to accept"):
        tapedeck.accept_findings("suite", "in twos", findings=[])
    assert tapedeck.accept_findings("suite", "in twos", findings=[finding.id]).waiting == 0
    check = tapedeck.verify_ledger("suite")
    assert not check.unrecorded and check.entries[-1].why == "in twos"
    with pytest.raises(tapedeck.CanaryFailedError) as caught:
        tapedeck.calibrate_suite("suite", app_factory=lambda: counter(3))
    assert [each.path for each in caught.value.report.findings] == ["$.count"]
    assert tapedeck.calibrate_suite("suite", app_factory=counter).is_older_build
    assert tapedeck.audit_suite("suite").suite.score == 1 and tapedeck.explain_case("suite", case.id).values > 0
    assert not tapedeck.scan_files(["a.tape", "suite"]).leaks and tapedeck.list_secrets("suite") == []
    with tapedeck.serving("suite") as stub, urlopen(f"{stub.url}/count") as answer:
        assert json.load(answer) == {"count": 2}
    assert (stub.answered, stub.misses) == (1, [])

"""Calls are answered from the suite, and judged."""

import shutil
from pathlib import Path

import pytest

import tapedeck
from tapedeck.storage.config.settings import load_settings
from tapedeck.storage.suite.folder import read_suite
from tests.effects.calls import rentals
from tests.effects.calls.conftest import changes, flags, replay, started
from tests.kit import free_port, serve
from tests.pytest_plugin.test_plugin import run_pytest


def test_each_case_holds_its_calls_and_the_fetch_of_a_token_belongs_to_none(suite):
    stored = read_suite(suite)
    rent = ["POST /v1/holds", "POST /v1/receipts", "POST /v1/ledger", "POST /"]
    assert [[call.route for call in case.own_calls] for case in stored.cases] == [rent, ["GET /v1/holds/{id}"]] * 2
    assert [call.route for call in stored.shared_calls] == ["POST /oauth/token"]


def test_no_secret_of_the_service_or_in_a_url_is_stored(suite):
    assert not [file for file in Path().rglob("*") if file.is_file() and b"canary" in file.read_bytes().lower()]
    assert "canary" not in repr(list(tapedeck.read_tape("t.tape", calls=True))).lower()
    assert tapedeck.scan_files(".").leaks == []


def test_the_same_build_passes_in_its_own_process_with_other_credentials_and_no_key(suite, monkeypatch):
    monkeypatch.setenv("PAY_SECRET", "the-one-of-ci")
    Path(".tapedeck/key").unlink()
    tapedeck.assert_passed(tapedeck.replay_suite(suite, **started()))


def test_answers_echo_the_new_ids_of_the_service(suite):
    assert all(b'"is_ours": true' in case.response.body for case in read_suite(suite).cases[1::2])
    tapedeck.assert_passed(replay())


@pytest.mark.parametrize(
    ("trait", "expected", "impact"),
    [
        ("one-cent-more", ("call.PAY[0].$.cents", "value"), "changed"),
        ("more-query", ("call.PAY[0].query.locale", "added"), "additive"),
        ("points", ("call.PAY[3]", "added"), "breaking"),
        ("no-webhook", ("call.HOOKS[0]", "removed"), "breaking"),
        ("ledger-first", ("call.PAY[2]", "order"), "breaking"),
    ],
)
def test_a_changed_call_is_one_finding(suite, trait, expected, impact):
    report = replay(trait)
    assert changes(report) == {expected}
    assert [finding.impact for finding in report.findings] == [impact]


def test_a_credential_that_the_service_has_lost_is_a_change(suite):
    found = {path.partition(".header.")[2] for path, _ in changes(replay("unset-token"))}
    assert found == {"authorization"}


def test_a_signature_is_verified_if_its_key_is_named(suite, monkeypatch):
    tapedeck.assert_passed(replay("wrong-key"))
    monkeypatch.setenv("TAPEDECK_SECRET_HOOK", rentals.SIGNING_KEY)
    tapedeck.assert_passed(replay())
    assert changes(replay("wrong-key")) == {("call.HOOKS[0].header.x-signature", "format")}


def test_a_selection_a_shard_and_concurrency_give_the_same_verdicts(suite):
    def verdicts(**options):
        return {case.id: case.verdict for case in replay("one-cent-more", **options).cases}

    whole = verdicts()
    assert list(whole.values()) == ["fail", "pass"] * 2
    assert verdicts(concurrency=8) == verdicts(shard="1/2") | verdicts(shard="2/2") == whole
    assert all(verdicts(cases=[name]) == {name: verdict} for name, verdict in whole.items())


def test_rules_reach_into_calls_and_can_ignore_a_dependency(suite):
    Path("tapedeck.toml").write_text(
        '[[band]]\npath = "call.PAY.$.cents"\nabs = 1\n[[ignore]]\npath = "call.HOOKS"\nreason = "moved to a queue"'
    )
    report = replay("one-cent-more", "no-webhook")
    assert (changes(report), report.unused_rules) == (set(), [])


def test_the_report_shows_the_call_and_its_line_in_the_suite(suite):
    report = replay("one-cent-more")
    file, line = report.findings[0].place.rsplit(":", 1)
    assert '"cents": 500' in Path(file).read_text().splitlines()[int(line) - 1]
    rows = [(row.address, row.golden, row.live) for row in report.cases[0].rows if row.mark == "changed"]
    assert rows == [("call.PAY[0].$.cents", "500", "501")]


def test_a_service_that_ignores_the_variables_is_named(suite, cli, monkeypatch):
    with serve(rentals.Parties()) as parties:
        monkeypatch.setenv("FIXED_PAY_URL", parties.url)
        report = replay()
        assert report.summary.exit_code == 1
        assert "no call came to PAY" in report.notes[0]
        tapedeck.reduce_tapes("t.tape", "new", keep_all=True)
        outcome = cli("calibrate", "new", *flags(started()))
    assert (outcome.code, "DEPENDENCY_PAY_URL" in outcome.stderr) == (2, True)


def test_a_service_that_runs_elsewhere_needs_fixed_ports(suite, cli, monkeypatch):
    outcome = cli("replay", suite, "--target", f"http://127.0.0.1:{free_port()}")
    assert (outcome.code, "cannot be told where to find its dependency PAY" in outcome.stderr) == (2, True)
    port = free_port()
    Path("tapedeck.toml").write_text(f'[[dependency]]\nname = "pay"\nport = {port}')
    monkeypatch.setenv("FIXED_PAY_URL", f"http://127.0.0.1:{port}")
    tapedeck.assert_passed(replay())
    with serve(rentals.Parties(), port):
        outcome = cli("replay", suite, *flags(started()))
    assert (outcome.code, f"cannot listen on 127.0.0.1:{port}" in outcome.stderr) == (2, True)


def test_a_dependency_that_the_suite_lacks_is_an_error(suite, cli):
    Path("tapedeck.toml").write_text('[[dependency]]\nname = "MAIL"\nport = 1')
    outcome = cli("replay", suite, *flags(started()))
    assert (outcome.code, "the suite has no dependency MAIL" in outcome.stderr) == (2, True)


def test_the_pytest_plugin_serves_the_calls(suite):
    shutil.copytree(suite, "tapes/rentals")
    Path("tapedeck.toml").write_text("".join(f"{name} = {value!r}\n" for name, value in started("points").items()))
    output, items = run_pytest("--tapedeck-target", load_settings().target)
    assert (list(items.values()), "call.PAY[3]" in output) == (["failure", "passed"] * 2, True)

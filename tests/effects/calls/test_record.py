"""Calls are recorded at a port of their own or through the proxy, or taken from a sandbox."""

import sys
from pathlib import Path

import pytest

import tapedeck
from tapedeck.effects.calls.urls import secrets_in, to_stored
from tapedeck.model.rules import DependencySetting
from tapedeck.storage.suite.folder import read_suite
from tapedeck.transport.mitm.certificates import CertificateAuthority
from tests.effects.calls import rentals
from tests.effects.calls.conftest import changes, flags, record, replay, started
from tests.kit import free_port, serve


@pytest.mark.parametrize(
    ("url", "stored", "secrets"),
    [
        ("https://pay.test/v1/", "https://pay.test/v1", []),
        ("https://me:s3cret-word@pay.test/api?key=k-12345678", "https://pay.test/api", ["s3cret-word", "k-12345678"]),
        ("https://chat.test/hooks/Xq7Lm2Vb9Zr4Tn6W", "https://chat.test/hooks/*", ["Xq7Lm2Vb9Zr4Tn6W"]),
    ],
)
def test_a_url_is_stored_without_its_secrets(url, stored, secrets):
    assert (to_stored(DependencySetting(name="A", url=url)).url, list(secrets_in(url))) == (stored, secrets)


def test_a_fixed_https_url_is_recorded_and_served_through_the_proxy(monkeypatch, tmp_path_factory):
    authority = CertificateAuthority(tmp_path_factory.mktemp("authority"))
    context = authority.context_for("localhost")
    with serve(rentals.Parties()) as parties:
        accept, url = parties.get_request, f"https://localhost:{parties.server_port}"
        parties.get_request = lambda: (context.wrap_socket((pair := accept())[0], server_side=True), pair[1])
        monkeypatch.setenv("FIXED_PAY_URL", url)
        Path("tapedeck.toml").write_text(f'[[dependency]]\nname = "PAY"\nurl = "{url}"\nca = "{authority.certificate}"')
        record("t.tape")
    tapedeck.reduce_tapes("t.tape", "suite", keep_all=True)
    tapedeck.calibrate_suite("suite", **started())
    tapedeck.assert_passed(tapedeck.replay_suite("suite", **started()))
    assert changes(tapedeck.replay_suite("suite", **started("one-cent-more"))) == {("call.PAY[0].$.cents", "value")}


@pytest.mark.parametrize("is_calibrated", [False, True])
def test_calls_are_taken_from_a_sandbox_for_a_suite_that_has_none(is_calibrated, monkeypatch, cli):
    with serve(rentals.Parties()) as parties:
        with monkeypatch.context() as without_tapedeck:
            without_tapedeck.setenv("DEPENDENCY_PAY_URL", parties.url)
            record("t.tape")
            tapedeck.reduce_tapes("t.tape", "suite", keep_all=True)
            if is_calibrated:
                tapedeck.calibrate_suite("suite", app_factory=rentals.Rentals)
        command = ["calibrate", "suite", *flags(started()), "--dependency", f"PAY={parties.url}"]
        if is_calibrated:
            assert "only with a reason" in cli(*command).stderr
        outcome = cli(*command, "--reason", "take the calls")
        assert (outcome.code, "they make 8 calls to PAY" in outcome.stdout) == (0, True), outcome
    tapedeck.assert_passed(replay())
    assert changes(replay("one-cent-more")) == {("call.PAY[0].$.cents", "value")}
    assert not tapedeck.verify_ledger("suite").unrecorded


def test_a_sandbox_on_another_machine_needs_leave_to_write(suite, cli):
    outcome = cli("calibrate", suite, *flags(started()), "--dependency", "MAIL=https://mail.invalid", "--reason", "r")
    assert (outcome.code, "--allow-writes" in outcome.stderr) == (2, True)


def test_a_new_kind_of_call_keeps_a_case_that_answers_like_the_others():
    with serve(rentals.Parties()) as parties:
        options = started()
        record("a.tape", f"PAY={parties.url}", **options)
        record("b.tape", f"PAY={parties.url}", **started("points", port=int(options["target"].rpartition(":")[2])))
    tapedeck.reduce_tapes(["a.tape", "b.tape"], "suite")
    assert any(call.route == "POST /v1/points" for case in read_suite(Path("suite")).cases for call in case.calls)


@pytest.mark.parametrize(
    ("flag", "code", "message"),
    [
        ("PAY=http://127.0.0.1:{port}", 3, "the dependency PAY cannot be reached"),
        ("PAY", 2, "the dependency PAY has no URL"),
        ("https://user:CANARY@pay.test", 2, "--dependency number 1 cannot be read"),
        ("PAY=ftp://pay.test", 2, "the dependency PAY"),
    ],
)
def test_a_bad_dependency_is_refused_before_anything_is_recorded(cli, flag, code, message):
    outcome = cli(
        "record", *flags(started()), "--port", 0, "-o", "t.tape", "--dependency", flag.format(port=free_port())
    )
    assert (outcome.code, message in outcome.stderr, "CANARY" in outcome.stderr) == (code, True, False), outcome
    assert not list(Path().glob("t.tape*"))


def test_a_dependency_that_got_no_call_is_warned_of(cli):
    client = [sys.executable, "-c", "import os, http.client as c; h = c.HTTPConnection(os.environ['RECORDER_URL'][7:]);"
              "h.request('GET', '/'); h.getresponse()"]  # fmt: skip
    with serve(rentals.Parties()) as parties:
        named = ["--dependency", f"PAY={parties.url}"]
        outcome = cli("record", *flags(started()), "--port", 0, "-o", "t.tape", *named, "--", *client)
    assert (outcome.code, "no call came to PAY" in outcome.stderr) == (0, True), outcome

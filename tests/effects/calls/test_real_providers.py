"""A replay reaches no provider that it can intercept, and stops as soon as the service goes around it."""

import json
import os
import shlex
import shutil
import sys
import urllib.request
from contextlib import chdir
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import httpx
import pytest

import tapedeck
from tapedeck.transport.mitm.certificates import CertificateAuthority
from tests.effects.calls import relay
from tests.effects.calls.conftest import flags
from tests.effects.calls.scenario import Scenario, json_of
from tests.kit import free_port, response, serve

CHARGES = 6
ALERTS, SALES = "/services/T024BE7LD/x7Kq2LmZ8pRw4VtY", "/services/T024BE7LD/Hn3Bc9DfG5jS1uEa"


def started(prefix=""):
    """The options that run the service. `prefix` comes before its command, to change its environment."""
    port = free_port()
    command = shlex.join([sys.executable, relay.__file__, str(port)])
    return {"target": f"http://127.0.0.1:{port}", "start": f"{prefix} {command}"}


def going_around():
    return started("env -u http_proxy -u HTTP_PROXY")


def record(dependencies, orders, **options):
    recording = tapedeck.recording("t.tape", dependencies=dependencies, **options or started())
    with recording as url, httpx.Client(trust_env=False) as client:
        statuses = [client.post(f"{url}/orders", json={"to": to, "send": send}).status_code for to, send in orders]
    tapedeck.reduce_tapes("t.tape", "suite", keep_all=True)
    return statuses


def serve_tls(server, authority):
    accept, context = server.get_request, authority.context_for("localhost")

    def accept_with_tls():
        connection, address = accept()
        return context.wrap_socket(connection, server_side=True), address

    server.get_request = accept_with_tls
    return f"https://localhost:{server.server_port}"


@pytest.fixture(scope="module")
def charged(tmp_path_factory):
    """A calibrated suite of charges, and the provider on loopback whose URL is fixed in the service."""
    folder = tmp_path_factory.mktemp("charged")
    clean = {name: value for name, value in os.environ.items() if not name.startswith("TAPEDECK_")}
    with serve(lambda _: {"paid": True}) as real:
        with chdir(folder), patch.dict(os.environ, clean | {"PAY": f"{real.url}/charges"}, clear=True):
            record([f"PAY={real.url}"], [("PAY", {"cents": cents}) for cents in range(CHARGES)])
            assert len(real.requests) == CHARGES
            shutil.copytree("suite", "uncalibrated")
            tapedeck.calibrate_suite("suite", **started())
        yield folder, real


@pytest.fixture
def provider(charged, monkeypatch):
    folder, real = charged
    monkeypatch.setattr("tapedeck.effects.calls.responder.CALL_SECONDS", 0.3)  # no test here waits for a late call
    monkeypatch.setenv("PAY", f"{real.url}/charges")
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    real.requests.clear()
    return real


@pytest.mark.parametrize("variable", ["no_proxy", "NO_PROXY"])
@pytest.mark.parametrize("value", ["", "*", "a.test, 127.0.0.1", "127.0.0.0/8", "127.0.0.1:{port}", "LOCALHOST"])
def test_a_provider_on_loopback_is_intercepted_whatever_no_proxy_holds(provider, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value.format(port=provider.server_port))
    tapedeck.assert_passed(tapedeck.replay_suite("suite", **started()))
    assert provider.requests == []


def test_an_app_in_this_process_is_intercepted_too(provider):
    tapedeck.assert_passed(tapedeck.replay_suite("suite", app=relay.app))
    assert provider.requests == []


def test_a_client_that_outlives_its_run_is_intercepted_in_the_next(provider, monkeypatch):
    kept_opener = cache(urllib.request.build_opener)
    monkeypatch.setattr(urllib.request, "build_opener", kept_opener)
    for _ in range(2):
        tapedeck.assert_passed(tapedeck.replay_suite("suite", app=relay.app))
    assert (provider.requests, kept_opener.cache_info().misses) == ([], 1)


def test_another_server_on_loopback_is_still_reached(provider, monkeypatch):
    with serve(lambda _: {"paid": True}) as neighbour:
        monkeypatch.setenv("PAY", f"{neighbour.url}/charges")
        tapedeck.replay_suite("suite", **started())
    assert [json.loads(each.body) for each in neighbour.requests] == [{"cents": 0}]


@pytest.mark.parametrize("more", [[], ["--repeat", "3"], ["--split", "all", "--concurrency", "4"]])
def test_a_replay_stops_at_the_first_charge_that_went_around_and_reports_it(provider, cli, more):
    outcome = cli("replay", "suite", *flags(going_around()), "--report-json", "report.json", *more)
    report = json.loads(Path("report.json").read_bytes())
    assert (outcome.code, len(provider.requests)) == (1, 1)
    assert [(each["path"], each["kind"]) for each in report["findings"]] == [("call.PAY[0]", "removed")]
    assert [each["verdict"] for each in report["cases"]] == ["fail"] + ["skipped"] * (CHARGES - 1)
    assert "may have called the real one" in outcome.stdout


@pytest.mark.parametrize(
    ("command", "most"), [("calibrate uncalibrated", 2), ("calibrate suite --reason again", 1), ("race suite", 1)]
)
def test_the_other_commands_stop_too(provider, cli, command, most):
    outcome = cli(*command.split(), *flags(going_around()))
    assert (outcome.code, "no call came to PAY" in outcome.stderr) == (2, True), outcome
    assert 1 <= len(provider.requests) <= most


@pytest.mark.parametrize(
    "rule", ['[[dependency]]\nname = "PAY"\nunused = true', '[[ignore]]\npath = "call.PAY"\nreason = "it has moved"']
)
def test_a_run_goes_on_if_the_calls_are_known_to_be_gone(provider, rule):
    Path("tapedeck.toml").write_text(rule)
    report = tapedeck.replay_suite("suite", **going_around())
    assert "skipped" not in {case.verdict for case in report.cases}


@pytest.mark.parametrize(("status", "most"), [(201, 1), (502, 2)])
def test_a_token_or_a_read_that_came_through_does_not_vouch_for_the_charges(monkeypatch, skip_time, status, most):
    monkeypatch.setattr("tapedeck.effects.calls.responder.CALL_SECONDS", 0.3)
    charged_elsewhere = []

    def shop(asked, call, goes_around=False):
        token = json_of(call("POST /oauth/token", {"grant_type": "client_credentials"}))["access_token"]
        call("GET /rates", headers={"Authorization": f"Bearer {token}"})
        if goes_around:
            charged_elsewhere.append(asked)
            return response({}, status)
        call("POST /charges", json_of(asked))
        return response({}, 201)

    def payments(asked):
        return {"access_token": "Zq8fK2mXw91LbT4vRn7c", "expires_in": 60} if "token" in asked.path else {}

    scenario = Scenario(shop)
    scenario.record(payments, lambda ask: [ask("POST /orders", {"cents": cents}) for cents in range(CHARGES)])
    scenario.calibrate()
    with scenario.serving(partial(shop, goes_around=True)) as target:
        report = tapedeck.replay_suite("suite", target=target, reset="true")
    assert (len(charged_elsewhere), report.summary.exit_code) == (most, 1)
    assert any(note.startswith("no write came to DEP") for note in report.notes)


def test_an_accepted_removal_lets_the_run_reach_the_other_cases(provider):
    for failing in (1, CHARGES - 1):
        report = tapedeck.replay_suite("suite", **going_around())
        assert [case.verdict for case in report.cases].count("fail") == failing
        tapedeck.accept_findings("suite", "payments have moved", everything=True)
    tapedeck.assert_passed(tapedeck.replay_suite("suite", **going_around()))


def test_a_dependency_without_a_recorded_call_stops_a_calibration_until_it_is_marked_as_unused(cli, monkeypatch):
    with serve(lambda _: {"paid": True}) as real:
        monkeypatch.setenv("PAY", real.url)
        record([f"PAY={real.url}"], [("PAY", {"cents": 1})], **going_around())
        outcome = cli("calibrate", "suite", *flags(going_around()))
        assert (outcome.code, "unused = true" in outcome.stderr, len(real.requests)) == (2, True, 1)
        Path("tapedeck.toml").write_text('[[dependency]]\nname = "PAY"\nunused = true')
        assert cli("calibrate", "suite", *flags(going_around())).code == 0
        real.requests.clear()
        assert cli("replay", "suite", *flags(started())).code == 1
    assert real.requests == []


def test_two_webhooks_whose_stored_urls_are_alike_are_told_apart_in_a_replay(monkeypatch):
    with serve(lambda asked: {"to": "sales" if asked.target == SALES else "alerts"}) as real:
        monkeypatch.setenv("ALERTS", real.url + ALERTS)
        monkeypatch.setenv("SALES", real.url + SALES)
        orders = [(to, {"text": "hello"}) for to in ("SALES", "ALERTS", "ALERTS", "SALES")]
        record([f"ALERTS={real.url}{ALERTS}", f"SALES={real.url}{SALES}"], orders)
        report = tapedeck.replay_suite("suite", **started())
    tapedeck.assert_passed(report)
    assert [arrived.target for arrived in real.requests] == [SALES, ALERTS, ALERTS, SALES]


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "SSL_CERT_DIR"])
def test_the_users_own_ca_serves_for_a_dependency_and_for_a_host_that_is_none(variable, monkeypatch, tmp_path_factory):
    authority = CertificateAuthority(tmp_path_factory.mktemp("company"))
    places = {"SSL_CERT_FILE": authority.certificate, "SSL_CERT_DIR": f"/nowhere:{authority.certificate.parent}"}
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv(variable, str(places[variable]))
    with serve(lambda _: {}) as real, serve(lambda _: {}) as other:
        monkeypatch.setenv("PAY", serve_tls(real, authority))
        monkeypatch.setenv("VAULT", serve_tls(other, authority))
        assert record([f"PAY={os.environ['PAY']}"], [("PAY", 1), ("VAULT", 2)]) == [201, 201]
        tapedeck.assert_passed(tapedeck.replay_suite("suite", **started()))
    assert (len(real.requests), len(other.requests)) == (1, 2)


def test_a_refused_certificate_is_named_as_the_cause(monkeypatch, tmp_path_factory, cli):
    authority = CertificateAuthority(tmp_path_factory.mktemp("company"))
    monkeypatch.setattr("tapedeck.effects.calls.responder.CALL_SECONDS", 0.3)
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.certificate))
    with serve(lambda _: {}) as real:
        monkeypatch.setenv("PAY", serve_tls(real, authority))
        record([f"PAY={os.environ['PAY']}"], [("PAY", 1)])
    pinned = started(f"SSL_CERT_FILE={authority.certificate}")
    for command in ("replay", "calibrate"):
        outcome = cli(command, "suite", *flags(pinned))
        assert "refused tapedeck's TLS certificate for PAY" in outcome.stdout + outcome.stderr
        assert "may have called the real one" not in outcome.stdout + outcome.stderr

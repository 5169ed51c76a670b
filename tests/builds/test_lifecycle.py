import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tapedeck.builds import child_processes
from tapedeck.builds.readiness import accepts_connections
from tapedeck.errors import ConfigError, IncompleteError, UsageError
from tapedeck.model.settings import Settings
from tests.kit import free_port, response, serve, started_service

IN_ITS_OWN_GROUP = pytest.param(
    "timeout 20 LISTEN & wait", marks=pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists a session")
)
LISTENER = "import socket, time; s = socket.create_server(('127.0.0.1', {})); time.sleep(20)"


def scrub(text):
    return text.replace("CANARY", "[secret]")


def settings_for(command, **settings):
    """Settings whose start command has `LISTEN` replaced by a process that holds the target's port."""
    port = free_port()
    listen = shlex.join([sys.executable, "-Sc", LISTENER.format(port)])
    return Settings(target=f"http://127.0.0.1:{port}", start=command.replace("LISTEN", listen), **settings)


def error_message(settings, kind=IncompleteError):
    with pytest.raises(kind) as caught, started_service(settings, scrub):
        pytest.fail("the run began")
    return caught.value.message


def test_the_whole_group_is_stopped_and_the_port_is_free_again():
    settings = settings_for("LISTEN & wait")
    for _ in range(2):
        with started_service(settings, scrub) as service:
            assert accepts_connections(settings.target) and not service.exited
        assert not accepts_connections(settings.target)


def test_an_interrupt_stops_a_service_that_ignores_sigterm(monkeypatch):
    monkeypatch.setattr(child_processes, "_GRACE_SECONDS", 0.1)
    settings = settings_for("trap '' TERM; LISTEN & wait")
    with pytest.raises(KeyboardInterrupt), started_service(settings, scrub):
        raise KeyboardInterrupt
    assert not accepts_connections(settings.target)


@pytest.mark.parametrize("command", [IN_ITS_OWN_GROUP])
def test_a_service_in_a_process_group_of_its_own_is_stopped(command):
    settings = settings_for(command)
    with started_service(settings):
        assert accepts_connections(settings.target)
    assert not accepts_connections(settings.target)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("command", ["LISTEN & wait", IN_ITS_OWN_GROUP])
def test_the_service_ends_with_the_process_that_started_it(number, command):
    settings = settings_for(command)
    program = (
        "import sys, time; from tapedeck.builds.child_processes import ShellProcess;"
        "ShellProcess(sys.argv[1]); time.sleep(20)"
    )
    with subprocess.Popen([sys.executable, "-c", program, settings.start]) as parent:
        assert child_processes.wait_for(lambda: accepts_connections(settings.target), 15)
        parent.send_signal(number)
    assert child_processes.wait_for(lambda: not accepts_connections(settings.target), 10)


def test_an_early_exit_shows_the_scrubbed_end_of_the_output():
    message = error_message(settings_for("seq 100000; echo password CANARY >&2; exit 7"))
    assert "exited with code 7" in message
    assert message.endswith("    100000\n    password [secret]")
    assert len(message.splitlines()) == 21


def test_a_line_that_was_cut_is_not_shown():
    assert "ANARY" not in error_message(settings_for("printf 'CANARY%65531s' x"))


def test_a_service_that_never_listens_times_out():
    assert "not ready after 0.1 s" in error_message(settings_for("sleep 20", start_timeout=0.1))


def test_a_taken_port_is_refused_before_anything_runs():
    with serve(lambda _: "") as server:
        assert "already in use" in error_message(Settings(target=server.url, start="touch ran"), UsageError)
    assert not Path("ran").exists() and not server.requests


def test_the_service_gets_its_secrets_and_not_the_key(monkeypatch):
    monkeypatch.setenv("TAPEDECK_KEY", "key")
    monkeypatch.setenv("TAPEDECK_SECRET_API", "api")
    assert error_message(settings_for("echo $TAPEDECK_KEY-$TAPEDECK_SECRET_API")).endswith(" -api")


def test_only_the_ready_path_is_sent_and_only_until_it_answers_below_500():
    statuses = iter([503, 500, 401])
    with serve(lambda _: response(status=next(statuses))) as server:
        with started_service(Settings(target=server.url), scrub):
            assert not server.requests
        with started_service(Settings(target=server.url, ready="/up?a=1"), scrub):
            assert [request.target for request in server.requests] == ["/up?a=1"] * 3


def test_a_ready_path_that_keeps_failing_is_named():
    with serve(lambda _: response(status=503)) as server:
        assert "/up answered 503" in error_message(Settings(target=server.url, ready="/up", start_timeout=0.2))


def test_ready_must_be_a_path():
    assert "takes a path" in error_message(settings_for("true", ready="health"), ConfigError)


def test_reset_runs_before_each_run():
    settings = settings_for("", reset="echo x >> resets")
    for count in (1, 2):
        with started_service(settings, scrub):
            assert Path("resets").read_text() == "x\n" * count


def test_a_reset_that_fails_or_hangs_ends_the_run():
    assert "code 1; its output ended with:\n    [secret]" in error_message(settings_for("", reset="echo CANARY; false"))
    assert "did not end" in error_message(settings_for("", reset="sleep 20", start_timeout=0.1))

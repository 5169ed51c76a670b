"""What all commands share (errors, colour, exit codes), tested on a command that is defined here."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
from rich.table import Table
from rich.text import Text

from tapedeck.builds.readiness import accepts_connections
from tapedeck.cli import app, console
from tapedeck.errors import FileError, IncompleteError
from tapedeck.model.progress import Progress, finish
from tests.kit import free_port

PROGRAM = """
from tapedeck.cli import app, console, main
def command():
    {}
console.command = command
app.COMMANDS[:] = [("try", "console:command", app.MAIN)]
main()
"""


@pytest.fixture
def attempt(cli, monkeypatch):
    def run(action, *options):
        monkeypatch.setattr(console, "command", lambda: action(), raising=False)
        monkeypatch.setattr(app, "COMMANDS", [("try", "console:command", app.MAIN)])
        return cli("try", *options)

    return run


def raising(error):
    def action():
        raise error

    return action


def process(*lines):
    Path("program.py").write_text(PROGRAM.format("\n    ".join(lines)))
    return subprocess.Popen([sys.executable, "program.py", "try"], stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def test_every_command_has_help(cli):
    assert cli().stdout == cli("--help").stdout
    for name, _, _ in app.COMMANDS:
        outcome = cli(name, "--help")
        assert (outcome.code, outcome.stderr) == (0, "")
        assert f"tapedeck {name}" in outcome.stdout


def test_the_package_runs_as_a_module_without_its_heavy_parts():
    ran = subprocess.run([sys.executable, "-X", "importtime", "-m", "tapedeck", "--version"], capture_output=True)
    assert ran.stdout.startswith(b"tapedeck 0.")
    assert b"mitmproxy" not in ran.stderr and b"httpx" not in ran.stderr


@pytest.mark.parametrize(
    ("error", "code", "stderr"),
    [
        (FileError("a: damaged", "restore it"), 2, "error: a: damaged\nhint: restore it\n"),
        (IncompleteError("no answer"), 3, "error: no answer\n"),
        (PermissionError(13, "Permission denied", "a"), 2, "error: a: Permission denied\n"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_a_failure_is_one_message_and_an_exit_code(attempt, error, code, stderr):
    assert attempt(raising(error)) == (code, "", stderr)


def test_bad_usage_reads_like_any_other_error(attempt):
    code, _, stderr = attempt(print, "--nope")
    assert code == 2
    assert stderr.startswith("error: No such option") and stderr.endswith("hint: see tapedeck try --help\n")


def test_text_stays_text_and_is_not_wrapped(attempt):
    text = "[red]a[/] :smile: \x1b[2J\x9b\u202e\udc80" + " word" * 50
    table = Table.grid()
    table.add_row(text)
    for shown in (text, Text(text, "bold"), table):
        stdout = attempt(lambda shown=shown: console.out().print(shown)).stdout
        assert stdout.rstrip() == "[red]a[/] :smile: \\x1b[2J\\x9b\\u202e\\udc80" + " word" * 50


def test_the_flag_outranks_no_color_which_outranks_the_terminal(attempt, monkeypatch):
    def coloured(*options):
        return "\x1b[31m" in attempt(lambda: console.out().print(Text("a", "red")), *options).stdout

    assert not coloured()
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert coloured() and not coloured("--color", "never")
    monkeypatch.setenv("NO_COLOR", "1")
    assert not coloured() and coloured("--color", "always")


def test_the_next_command_can_be_pasted(attempt):
    assert attempt(lambda: console.suggest_next(["show", "a b"])).stderr == "next: tapedeck show 'a b'\n"


@pytest.mark.parametrize("terminal", [False, True])
def test_watched_work_gives_its_outcome_and_leaves_stdout_alone(attempt, monkeypatch, terminal):
    def work():
        yield Progress("counting [/]", 1, 2)
        return "done"

    def action():
        monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
        with console.progress() as show:
            outcome = finish(work(), show)
        print(outcome)

    assert attempt(action).stdout == "done\n"


def test_a_crash_shows_its_place_and_no_value():
    with process("secret = 'can' + 'ary'", "raise KeyError(secret)") as child:
        stderr = child.stderr.read().decode()
    assert child.returncode == 3
    assert "KeyError" in stderr and "program.py" in stderr and "canary" not in stderr


def test_a_closed_pipe_ends_quietly_and_not_as_a_difference():
    with process("for _ in range(10_000): console.out().print('line ' * 100)") as child:
        child.stdout.close()
        assert child.stderr.read() == b""
    assert child.returncode == 141


def test_sigterm_stops_a_started_service():
    port = free_port()
    target, start = f"http://127.0.0.1:{port}", f"{sys.executable} -m http.server -b 127.0.0.1 {port}"
    with process(
        "import time",
        "from tapedeck.model.settings import Settings",
        "from tapedeck.builds.build import build_of",
        f"s = Settings(target={target!r}, start={start!r}).for_replay()",
        "with build_of(s.target, s.service).fresh_service(str): print(flush=True); time.sleep(20)",
    ) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGTERM)
        assert child.stderr.read() == b""
    assert child.returncode == 130
    assert not accepts_connections(target)


@pytest.mark.parametrize("command", [(), ("replay",), ("case", "set")])
def test_help_shows_no_value_for_a_flag(cli, command):
    outcome = cli(*command, "-h")
    assert (outcome.code, "--help" in outcome.stdout, "<bool>" in outcome.stdout) == (0, True, False)

import os
import pty
import random
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from rich.cells import cell_len
from rich.text import Text

from tapedeck.report.text.line_fitting import CommandLine, fit_line
from tests.kit import case, serve, suite, write_suite


@pytest.mark.parametrize("seed", range(20))
def test_text_fits_and_loses_no_word(seed):
    draw = random.Random(seed)
    words = ["".join(draw.choices("abc茶", k=draw.randint(1, 70))) for _ in range(12)]
    line, width = "✗ " + "".join(word + draw.choice([" ", "   ", " → "]) for word in words), draw.randint(20, 100)
    parts = [each.plain for each in fit_line(Text(line), width)]
    assert max(cell_len(part.rstrip()) for part in parts) <= width
    assert "".join("".join(parts).split()) == "".join(line.split())


@pytest.mark.parametrize("width", [40, 80])
def test_a_shell_reads_a_broken_command_as_the_whole_one(width):
    words = ["-H", "A: b  c", "http://a.test/" + "x" * 150, "--data", "$(no) " * 30, "it's"]
    parts = [each.plain for each in fit_line(CommandLine.of("", shlex.join(["printf", "%s|", *words])), width)]
    assert max(map(len, parts)) <= width
    assert subprocess.check_output(["sh", "-c", "\n".join(parts)], text=True) == "|".join([*words, ""])


def test_a_replay_fits_a_narrow_terminal():
    write_suite(suite(case("GET /" + "long/" * 30, {"text": "one " * 40})), Path("suite"))
    ours, theirs = pty.openpty()
    with serve(lambda _: {"text": "two " * 40}) as server:
        command = [sys.executable, "-m", "tapedeck", "replay", "suite", "--target", server.url, "--color", "never"]
        subprocess.run(command, stdout=theirs, env=os.environ | {"COLUMNS": "60"})
    os.close(theirs)
    output = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            output += chunk
    os.close(ours)
    assert "$.text" in output.decode() and max(map(len, output.decode().splitlines())) <= 60

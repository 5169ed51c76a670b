"""A tape has one writer, and a reader keeps the version that it opened."""

from contextlib import chdir
from pathlib import Path

import pytest

from tapedeck.capture.ingest.tape_builder import TapeBuilder
from tapedeck.errors import FileError
from tapedeck.storage.config.settings import load_settings
from tapedeck.storage.tape.file import Tape
from tests.kit import exchange


def write(path, *targets, **options):
    with TapeBuilder(path, load_settings(), **options) as builder:
        for target in targets:
            builder.add(exchange(f"GET {target}"))
        builder.seal()


def targets(tape):
    return [each.request.target for each in tape]


@pytest.mark.parametrize("option", ["force", "append"])
def test_a_second_writer_is_refused_wherever_it_is_started(option):
    path = Path("t.tape").absolute()
    Path("elsewhere").mkdir()
    with TapeBuilder(path, load_settings()) as first:
        first.add(exchange("GET /first"))
        with chdir("elsewhere"), pytest.raises(FileError, match="another tapedeck is writing this file"):
            write(path, "/second", **{option: True})
        first.seal()
    assert targets(Tape(path)) == ["/first"]
    assert [file.name for file in Path().glob("*t.tape*")] == ["t.tape"]


def test_a_reader_keeps_its_version_when_the_tape_is_replaced():
    path = Path("t.tape")
    write(path, "/a", "/b")
    opened = Tape(path)
    offsets = [offset for offset, _ in opened.with_offsets()]
    write(path, "/another/path", force=True)
    assert targets(opened) == targets(opened.read_at(offsets)) == ["/a", "/b"]
    assert opened.digest != Tape(path).digest

import json
import os
import signal
import subprocess
import sys
from functools import partial
from itertools import chain
from pathlib import Path

import pytest

import tapedeck
from tapedeck import worker_process
from tapedeck.capture.importers.read_file import read_entries
from tapedeck.errors import FileError, IncompleteError
from tests.bench.import_against_release import har_entry
from tests.curate.reduce.shop_traffic import traffic

ENDLESS = """
import itertools, multiprocessing, signal
from tapedeck import worker_process
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
worker_process.allow_workers(0)
worker_process.os.cpu_count = lambda: 2
try:
    for batch in worker_process.batches_from_worker(itertools.count, 1):
        if not batch[0]:
            print(multiprocessing.active_children()[0].pid, flush=True)
except KeyboardInterrupt:
    pass
"""


@pytest.fixture
def with_workers(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    monkeypatch.setattr(worker_process, "_least_input_bytes", 0)


def items(generate):
    return list(chain.from_iterable(worker_process.batches_from_worker(generate, 1)))


def test_a_library_call_starts_no_process():
    assert items(lambda: [os.getpid()]) == [os.getpid()]


def test_a_worker_gives_the_same_tape_and_suite(request):
    Path("shop.har").write_text(json.dumps({"log": {"entries": list(map(har_entry, traffic(400)))}}))

    def files(name):
        tapedeck.import_files("shop.har", f"{name}.tape")
        tapedeck.reduce_tapes(f"{name}.tape", name)
        return [file.read_bytes() for file in (Path(f"{name}.tape"), *sorted(Path(name).glob("*.json")))]

    alone = files("alone")
    request.getfixturevalue("with_workers")
    assert files("helped") == alone
    assert len(alone) > 5


def test_an_error_in_the_worker_keeps_its_message_and_hint(with_workers):
    with pytest.raises(FileError, match=r"missing\.har: No such file") as raised:
        items(partial(read_entries, Path("missing.har")))
    assert raised.value.hint == "check the path and its permissions"


def test_a_worker_that_dies_is_reported(with_workers):
    with pytest.raises(IncompleteError, match="a worker process was ended"):
        items(partial(map, os._exit, [1]))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_worker_ends_with_its_parent(number):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", ENDLESS], start_new_session=True, **pipes) as parent:
        try:
            assert int(parent.stdout.readline()) != parent.pid
            (os.killpg if number == signal.SIGINT else os.kill)(parent.pid, number)
            _, errors = parent.communicate(timeout=30)  # the pipes close only when the worker has ended too
        finally:
            parent.kill()
    assert number == signal.SIGKILL or (parent.returncode, errors) == (0, "")

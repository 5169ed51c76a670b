"""A real recorder in this process, with the test as its client."""

import http.client
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest import mock
from urllib.parse import urlsplit

from tapedeck.capture.record.run import record_tape
from tapedeck.model.progress import finish
from tapedeck.model.record_options import ProxyOptions, RecordFilter, RecordOptions, RotationLimits
from tapedeck.model.settings import Settings
from tapedeck.storage.tape.file import Tape
from tests.kit import response


@contextmanager
def recording(target="", selection=None, rotation=None, **proxy):
    """Yield a namespace with `url`, `port`, `authority` and `warnings`. It gains `recorded` and `exchanges` on exit."""
    options = RecordOptions(
        tape=Path("t.tape"),
        proxy=ProxyOptions(target=target, **proxy),
        selection=selection or RecordFilter(),
        rotation=rotation or RotationLimits(),
    )
    stop, listening, warnings = threading.Event(), Future(), []
    work = record_tape(
        options, Settings().for_recording(), stop, on_listening=listening.set_result, on_warning=warnings.append
    )
    with mock.patch("tapedeck.capture.record.run._TICK_SECONDS", 0.005), ThreadPoolExecutor(1) as pool:
        running = pool.submit(finish, work)
        running.add_done_callback(lambda done: listening.done() or listening.set_exception(done.exception()))
        try:
            endpoint = listening.result(30)
            port = urlsplit(endpoint.url).port
            run = SimpleNamespace(url=endpoint.url, port=port, authority=endpoint.authority, warnings=warnings)
            yield run
        finally:
            stop.set()
        run.recorded = running.result(30)
    run.exchanges = [exchange for path in run.recorded.sealed.tapes for exchange in Tape(path)]


def connect(run):
    return closing(http.client.HTTPConnection("127.0.0.1", run.port, timeout=10))


def ask(run, line="GET /", body=None, headers=None):
    with connect(run) as connection:
        connection.request(*line.split(" ", 1), body, headers or {})
        answer = connection.getresponse()
        return response(answer.read(), answer.status, answer.getheaders())

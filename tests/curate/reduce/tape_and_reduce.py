"""Helpers that reduce made-up exchanges, through the real sanitizer and a real tape."""

from pathlib import Path

from msgspec.structs import replace

from tapedeck.capture.ingest.tape_builder import TapeBuilder
from tapedeck.curate.reduce.build_suite import build_suite
from tapedeck.model.progress import finish
from tapedeck.model.settings import RedactRules, ReduceRules
from tapedeck.storage.tape.file import Tape
from tests.kit import NOW, exchange, request, response


def call(line, sent=b"", answer=b"", status=200, *, by="", token="", headers=None, answer_headers=()):
    headers = (headers or {}) | ({"Authorization": f"Bearer {token}"} if token else {})
    return exchange(request(line, sent, headers), response(answer, status, answer_headers), client=by)


def taped(exchanges, name="t.tape"):
    with TapeBuilder(Path(name), RedactRules(), force=True) as builder:
        for number, each in enumerate(exchanges):
            builder.add(replace(each, started=NOW + number, ended=NOW + number + 0.01))
        builder.seal()
    return Tape(Path(name))


def reduced(exchanges, settings=None, **options):
    return finish(build_suite([taped(exchanges)], settings or ReduceRules(), **options))


def kept(exchanges, **options):
    return [case.seq for case in reduced(exchanges, **options).suite.cases]

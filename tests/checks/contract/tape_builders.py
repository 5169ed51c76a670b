"""Helpers that build tapes, edit contracts and read the last report."""

import json
from pathlib import Path

from tapedeck.capture.ingest.tape_builder import TapeBuilder
from tapedeck.model.settings import RedactRules
from tests.kit import exchange, request

EXAMPLE = Path(__file__).parents[3] / "tapes"


def tape(name, *exchanges):
    with TapeBuilder(Path(name), RedactRules(), force=True) as builder:
        for each in exchanges:
            builder.add(each)
        builder.seal()
    return name


def call(agent, line, answer, headers=None, **fields):
    return exchange(request(line, headers={"User-Agent": f"{agent}/1.0"} | (headers or {})), answer, **fields)


def report():
    return json.loads(Path("r.json").read_bytes())


def findings():
    """Map the path and change of each finding in the last report to its effect on each consumer."""
    return {(each["path"], each["example"]["words"]): each["consumers"] for each in report()["findings"]}


def contract(name):
    return json.loads(Path(f"c/{name}.json").read_bytes())


def narrow(name, uses):
    Path(f"c/{name}.json").write_text(json.dumps(contract(name) | {"uses": uses}, indent=2))


def wsgi_app(body_for_path):
    def app(environ, start_response):
        start_response("200 OK", [("Content-Type", "application/json")])
        return [json.dumps(body_for_path(environ["PATH_INFO"])).encode()]

    return app

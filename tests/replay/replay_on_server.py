"""Replay cases in this process, on a real server."""

from tapedeck.model.progress import finish
from tapedeck.model.settings import Settings
from tapedeck.replay.run import replay
from tests.kit import serve, suite


def replayed(handler, *cases, selection=None, **settings):
    """The run, and the requests that the server got."""
    with serve(handler) as server:
        return finish(
            replay(suite(*cases), Settings(target=server.url, **settings).for_replay(), selection)
        ), server.requests


def verdicts(run):
    return [result.verdict for result in run.results]


def paths(run):
    return [difference.path for result in run.results for difference in result.differences]


def lines(requests):
    return [f"{request.method} {request.target}" for request in requests]

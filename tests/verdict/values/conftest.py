import time
from contextlib import ExitStack

import pytest

from tests.verdict.values.trial import Trial


@pytest.fixture
def skip_time(monkeypatch):
    """A function that moves the clock on. A pause in a run moves it too, and so takes no time."""
    real_time, skipped = time.time, [0.0]

    def skip(seconds):
        skipped[0] += seconds

    async def sleep(seconds):
        skip(seconds)

    monkeypatch.setattr("time.time", lambda: real_time() + skipped[0])
    monkeypatch.setattr("tapedeck.replay.sender.asyncio.sleep", sleep)
    return skip


@pytest.fixture
def trial(cli, skip_time):
    with ExitStack() as stack:
        yield Trial(cli, stack)

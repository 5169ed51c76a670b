"""Races that show in calls."""

import pytest

import tapedeck
from tests.effects.calls import rentals
from tests.effects.calls.conftest import started
from tests.kit import serve


def test_copies_that_each_call_the_provider_are_a_race(suite):
    (race,) = tapedeck.find_races(suite, **started()).cases[0].differences
    assert race.expected["calls to PAY POST /v1/holds"] == 1 < race.actual["calls to PAY POST /v1/holds"]
    assert not any("token" in name for name in race.actual)


def test_no_more_copies_go_to_a_service_that_calls_the_real_provider(suite, monkeypatch):
    with serve(rentals.Parties()) as parties:
        monkeypatch.setenv("FIXED_PAY_URL", parties.url)
        with pytest.raises(tapedeck.TapedeckError, match="POST /rentals: no call came to PAY"):
            tapedeck.find_races(suite, **started())
    assert [each.target for each in parties.requests].count("/v1/holds") == 1

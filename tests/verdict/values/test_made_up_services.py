"""On services that nobody has seen, the same build is green and each planted change is red.

`SEEDS=2000` runs more of them, and `SEEDS=500:600` runs a range.
"""

import os
import random

import pytest

from tests import kit
from tests.curate.calibrate.kit import FRESH, Resettable, record, replayed
from tests.verdict.values.made_up_service import CHANGES, Design, Service, use

SEEDS = range(*map(int, os.environ.get("SEEDS", "14").split(":")))
NUMBER_INSIDE_AN_ID, DASH_IN_THE_SAME_PLACE = 1574, 1397


@pytest.mark.parametrize("seed", dict.fromkeys([*SEEDS, NUMBER_INSIDE_AN_ID, DASH_IN_THE_SAME_PLACE]))
def test_the_same_build_is_green_and_a_changed_one_is_red(cli, skip_time, monkeypatch, seed):
    design, draw = Design(seed), random.Random(f"runs {seed}")
    handler = Resettable(lambda: Service(design, draw))
    monkeypatch.setenv("TAPEDECK_KEY", draw.randbytes(32).hex())
    with kit.serve(handler) as server:
        record(server.url, lambda call: use(design, call))
        assert cli("reduce", "traffic.tape", "-o", "suite", "--keep-all").code == 0
        calibration = cli("calibrate", "suite", "--target", server.url, *FRESH)
        assert calibration.code == 0, calibration.stdout + calibration.stderr

        skip_time(draw.choice([0, 60, 86400, 40 * 86400]) * draw.uniform(1, 2))
        if draw.random() < 0.5:
            monkeypatch.delenv("TAPEDECK_KEY")
        assert replayed(cli, server.url) == (0, [])

        changes = [change for change in CHANGES if design.can_show(change)]
        for change in (changes[seed % len(changes)], draw.choice(changes)):
            handler.make = lambda change=change: Service(design, draw, change)
            assert replayed(cli, server.url)[0] == 1, change

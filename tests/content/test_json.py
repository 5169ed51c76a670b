"""The quick ways to read JSON against the standard library's."""

import json
import random
from decimal import Decimal

import pytest

from tapedeck.content.formats.json import JSON, may_repeat_keys, repeated_keys

STRINGS = ['"a"', '"b"', '":"', '"a\\":"', '"\\u003a"', '"\\u0061"', '"é"', '"\\ud800"', '"\udc80"', '"\\ud83d\\ude00"']


def random_json(rng, depth=3):
    match rng.randrange(7 if depth else 4):
        case 0:
            return rng.choice(STRINGS)
        case 1:
            return str(rng.choice([-1, 1]) * rng.randrange(10 ** rng.choice([1, 18, 19, 20, 21, 40])))
        case 2:
            return f"{rng.randrange(100)}.{rng.randrange(10**20)}0{rng.choice(['', 'e-7', 'E+400'])}"
        case 3:
            return rng.choice(["true", "null", "-0", "-0.0"])
        case 4:
            return f"[{','.join(random_json(rng, depth - 1) for _ in range(rng.randrange(4)))}]"
    fields = (f"{rng.choice(STRINGS)} :{random_json(rng, depth - 1)}" for _ in range(rng.randrange(4)))
    return f"{{{','.join(fields)}}}"


@pytest.mark.parametrize("seed", range(2))
def test_the_tree_is_that_of_the_standard_library(seed):
    rng = random.Random(seed)
    for text in (random_json(rng) for _ in range(1500)):
        assert repr(JSON.read(text).tree) == repr(json.loads(text, parse_float=Decimal)), ascii(text)


@pytest.mark.parametrize("seed", range(2))
def test_the_quick_test_passes_every_text_with_a_repeated_key(seed):
    rng = random.Random(seed)
    texts = [random_json(rng) for _ in range(1500)]
    outcomes = {(may_repeat_keys(text, JSON.read(text).tree), bool(repeated_keys(text))) for text in texts}
    assert outcomes == {(True, True), (True, False), (False, False)}

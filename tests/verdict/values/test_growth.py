"""Four times the input takes about four times the work, which is counted in function calls."""

import random
import sys
import uuid

import pytest

from tapedeck.curate.reduce.build_suite import build_suite
from tapedeck.model.progress import finish
from tapedeck.model.settings import ReduceRules
from tapedeck.verdict.values.requests.binder import Binder
from tests import kit
from tests.curate.reduce.tape_and_reduce import call, reduced, taped


def count_calls(work):
    calls = [0]

    def count(*_):
        calls[0] += 1

    work()  # pays for the imports
    kit.clear_caches()
    sys.setprofile(count)
    try:
        work()
    finally:
        sys.setprofile(None)
    return calls[0]


def binding_ids(size):
    draw = random.Random(size)
    golden, live = ({"ids": [str(uuid.UUID(int=draw.getrandbits(128))) for _ in range(size)]} for _ in range(2))
    maker, user = reduced([call("POST /things", answer=golden), call("POST /tags", golden)], keep_all=True).suite.cases

    def work():
        binder = Binder()
        binder.answered(maker, kit.response(live))
        assert binder.bind(user).case.request.body == kit.response(live).body

    return work


def reducing_people(size):
    people = [{"email": f"user{n}@mail.org", "last_name": f"Name{n:06}"} for n in range(size)]
    tape = taped([call("GET /people", answer=people)])
    return lambda: finish(build_suite([tape], ReduceRules()))


@pytest.mark.parametrize("prepare", [binding_ids, reducing_people])
def test_work_grows_with_the_input(prepare):
    assert count_calls(prepare(400)) < 5 * count_calls(prepare(100))

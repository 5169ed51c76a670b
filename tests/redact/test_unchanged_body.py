"""The shortcut against the plain path, on seeded random runs."""

import base64
import json
import random
import uuid
from collections import Counter

from msgspec.structs import replace

from tapedeck.compare.judge import Judge
from tapedeck.model.progress import finish
from tapedeck.model.settings import CompareRules
from tapedeck.model.suite import Noise
from tapedeck.redact.sanitizer import Sanitizer
from tapedeck.redact.unchanged_body import UnchangedBodySanitizer
from tapedeck.replay.run import judge_all
from tapedeck.replay.sanitize_answers import sanitize_answers
from tests.kit import case, exchange, request, response, suite

KEY = b"k" * 32
LATE, NAMED, EMAIL, CARD = "f3A9c1D7e5B2a8C4d6E0", "blue-heron-42", "kim@shop.test", "4111111111111111"
SECRETS = (LATE, NAMED, EMAIL)
NOISE = {"$.id": (Noise("id", shape="uuid"),)}


def document(rng):
    items = [{"sku": f"tea-{n}", "price": n + 0.5, "gift": n == 1, "tags": ["a", "b"]} for n in range(rng.randrange(4))]
    setting = {"name": "colour", "value": ["dark-green-7"]}
    return {"id": str(uuid.UUID(int=rng.getrandbits(128))), "note": "plain", "items": items, "setting": setting}


def spelled(rng, secret):
    inner = json.dumps({"v": secret})
    return rng.choice([secret, f"see {secret} now", inner, base64.b64encode(inner.encode()).decode(), f"/x?a={secret}"])


CHANGES = [
    lambda rng, body, headers: None,
    lambda rng, body, headers: body.update(id=document(rng)["id"]),
    lambda rng, body, headers: body.update(id=spelled(rng, rng.choice(SECRETS))),
    lambda rng, body, headers: body.update(note=rng.choice([1, True, None, "other", int(CARD)])),
    lambda rng, body, headers: body.update([rng.choice([("extra", 1), ("password", "dark-green-7"), (EMAIL, 1)])]),
    lambda rng, body, headers: body["items"].insert(0, {"sku": spelled(rng, rng.choice(SECRETS))}),
    lambda rng, body, headers: [item.setdefault("tags", []).append(rng.choice(SECRETS)) for item in body["items"][-1:]],
    lambda rng, body, headers: [item.update(gift=int(item.get("gift", 0))) for item in body["items"]],
    lambda rng, body, headers: body["setting"].update(name="password"),
    lambda rng, body, headers: headers.update({rng.choice(["X-Request-Id", "X-Api-Key"]): rng.choice(["7", *SECRETS])}),
]


def random_run(rng):
    cases, answers = [], []
    for seq in range(1, 7):
        body, headers = document(rng), {}
        body["note"] = rng.choice(["plain"] * 8 + [NAMED])
        cases.append(case("GET /a", response(body), seq, noise=rng.choice([{}, NOISE]), calibrated=True))
        for change in rng.choices(CHANGES, [20, 2] + [1] * 7 + [6], k=2):
            change(rng, body, headers)
        text = json.dumps(body, indent=rng.choice([None] * 5 + [1]))
        live = response(text, rng.choice([200] * 9 + [500]), {"Content-Type": "application/json"} | headers)
        asked = cases[-1].request if seq < 6 else request("GET /a", headers={"Authorization": f"Bearer {LATE}"})
        answers.append(exchange(asked, live))
    return cases, answers


def judged(cases, answers, trust):
    clean = finish(sanitize_answers(cases, answers, Sanitizer(KEY, {"API": NAMED}), trust_goldens=trust))
    judge = Judge(suite(*cases), CompareRules(), keyed=True)
    results = finish(judge_all(judge, cases, clean, {each.id for each in cases}))
    return [replace(r, live=replace(r.live, surrogates=frozenset(r.live.surrogates))) for r in results], judge.tally


def test_the_shortcut_changes_no_result_and_no_count():
    taken = Counter()
    for seed in range(80):
        cases, answers = random_run(random.Random(seed))
        results, tally = judged(cases, answers, trust=True)
        assert (results, tally) == judged(cases, answers, trust=False), seed
        shown = repr([(result.live, [each.actual for each in result.differences]) for result in results])
        assert not any(secret in shown for secret in SECRETS), seed
        shortcut = UnchangedBodySanitizer(Sanitizer(KEY))
        for each, answer in zip(cases, answers, strict=True):
            taken[bool(shortcut.sanitize(each, answer)), bool(shortcut.residues.get(each.id))] += 1
    assert len(taken) == 3 and min(taken.values()) > 30  # in full, by its residue, and not at all


def test_a_golden_that_holds_surrogates_vouches_for_nothing():
    golden = case("GET /a", {"email": "x@example.com"}, noise={"$.email": (Noise("hidden"),)})
    assert UnchangedBodySanitizer(Sanitizer(KEY)).sanitize(golden, exchange(golden.request, golden.response)) is None

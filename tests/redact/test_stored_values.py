"""What a golden holds as it is, or as a surrogate that this run cannot know of, still compares with a live answer."""

import json

import pytest

from tapedeck.model.suite import Effect, Noise
from tapedeck.redact.sanitizer import Sanitizer, effect_to_exchange
from tapedeck.replay.credentials.run_secrets import RunSecrets
from tapedeck.replay.sanitize_answers import sanitize_answer
from tests import kit
from tests.kit import case, exchange, request, response

PERSON = {"first_name": "Marta", "last_name": "Okafor"}


def sanitizer_of(*cases):
    """The sanitizer of a replay, after an answer has shown it a person."""
    sanitizer = RunSecrets(kit.suite(*cases), b"key", {}).begin_pass()
    sanitizer.sanitize(exchange("GET /me", PERSON))
    return sanitizer


def test_a_mention_that_an_older_release_kept_stays_and_a_new_one_goes():
    golden = case("GET /a", {"text": "Order 1 of Marta Okafor", "owner": "mokafor"})
    live = {"text": "Order 2 of Marta Okafor", "owner": "mokafor", "new": "marta.okafor"}
    sanitizer = sanitizer_of(golden)
    again = sanitizer.sanitize(sanitize_answer(golden, exchange(golden.request, live), sanitizer))
    done = json.loads(again.response.body)
    assert done | {"new": "marta.okafor"} == live != done


def test_a_call_that_an_older_release_kept_stays():
    sent = {"recipient": "ana de la cruz", "ip": "203.0.113.7", "zip": "53111", "passwort": "teapot", "to": "Hi Marta"}
    stream = response("data: to k\n\ndata: im@co\n\ndata: rp.io\n\n", headers={"Content-Type": "text/event-stream"})
    asked = request("POST /a", sent)
    call = Effect(channel="call", name="MAIL", route="POST /a", request=asked, response=stream, started=0)
    live = exchange(call.request, call.response)
    done, golden = sanitizer_of(case(effects=(call,))).sanitize(live), effect_to_exchange(call)
    assert (done.request, done.response) == (golden.request, golden.response)
    assert set(json.loads(sanitizer_of(case()).sanitize(live).request.body).values()).isdisjoint(sent.values())


@pytest.mark.parametrize("text", ["Marta Okafor", "mokafor", "Okafor, M.", "203.0.113.7", "SW1A 1AA"])
def test_a_copy_compares_although_the_suite_lacks_its_source(text):
    source = PERSON | {"ip": "203.0.113.7", "zip": "SW1A 1AA"}
    recorded = Sanitizer(b"key").sanitize(exchange(request("POST /a", source), {"text": f"for {text} now"}))
    (mark,) = [each for each in recorded.surrogates if each.side == "response"]
    golden = case("GET /a", recorded.response, noise={"$.text": (Noise("hidden", text=mark.text),)})
    live = exchange(golden.request, {"text": f"for {text} now"})
    assert sanitize_answer(golden, live, Sanitizer(b"key")).response.body == golden.response.body


@pytest.mark.parametrize(
    ("label", "old", "new"),
    [("key", "bot.Zq8fK2mXw91LbT4vRn7c", "bot.Hn3cV7pYd05RsW6gKa2m"), ("ip", "54.214.1.7", "54.214.80.3")],
)
def test_a_varying_value_is_replaced_only_if_its_golden_was(label, old, new):
    def answer_to(stored):
        golden = case("POST /a", stored, noise={f"$.{label}": (Noise("text"),)})
        done = sanitize_answer(golden, exchange(golden.request, {label: new}), Sanitizer(b"key"))
        return json.loads(done.response.body)[label]

    assert answer_to({label: old}) == new
    assert answer_to(Sanitizer(b"key").sanitize(exchange("POST /a", {label: old})).response) != new

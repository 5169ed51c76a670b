"""Copies of a secret that are put together anew, encoded or cut into pieces."""

import base64
import json
import random
from pathlib import Path

import pytest

from tapedeck.capture.ingest import tape_builder
from tapedeck.capture.ingest.tape_builder import TapeBuilder
from tapedeck.model.rules import Keep
from tapedeck.model.settings import RedactRules
from tapedeck.redact.sanitizer import Sanitizer
from tapedeck.storage.tape.file import Tape
from tests.kit import exchange, request, response
from tests.redact.independent_leak_check import leaks
from tests.redact.sample_traffic import b64
from tests.redact.test_prefilter import assert_paths_agree

PERSON = {"first_name": "Marta", "last_name": "Okafor"}
TOKEN = "Zq8fK2mXw91LbT4vRn7c"


def sanitized_answer(sent, answer, status=200, rules=None):
    done = Sanitizer(b"key", rules=rules).sanitize(exchange(request("POST /a", sent), response(answer, status)))
    return json.loads(done.request.body), json.loads(done.response.body)


def test_a_service_makes_the_golden_from_the_surrogates_that_it_gets():
    def service(person):
        first, last = person["first_name"], person["last_name"]
        logins = [f"{first}.{last}".lower(), f"{first[0]}{last}7".lower(), f"{first}{last[0]}"]
        return {"title": f"{last.upper()}, {first}", "hello": f"Hello {first}!", "logins": logins}

    sent, golden = sanitized_answer(PERSON, service(PERSON))
    assert sent != PERSON and golden == service(sent)


def test_a_rule_keeps_a_mention():
    rules = RedactRules(keep=(Keep(field="title", reason="a book"),))
    assert sanitized_answer(PERSON, {"title": "M. Okafor"}, rules=rules)[1] == {"title": "M. Okafor"}


@pytest.mark.parametrize(
    "login",
    [
        request("POST /login", {"username": "mokafor2", "password": "teapot"}),
        request("GET /me", headers={"Authorization": f"Basic {b64('mokafor2:teapot')}"}),
    ],
)
def test_the_login_of_a_named_password_stays(login):
    answer = PERSON | {"login": "mokafor2", "alias": "marta.okafor"}
    named = Sanitizer(b"key", {"MARTA": "teapot"}).sanitize(exchange(login, answer))
    assert leaks(exchange(named.request), "mokafor2") and b"mokafor2" in named.response.body
    assert not leaks(named, "marta.okafor")
    assert not leaks(Sanitizer(b"key").sanitize(exchange(login, answer)), "mokafor2")


def test_a_log_loses_a_known_name():
    sanitizer = Sanitizer(b"key")
    sanitizer.sanitize(exchange("GET /me", PERSON))
    assert "kafor" not in sanitizer.scrub_text("no mailbox for marta.okafor, says Okafor")


@pytest.mark.parametrize("kept", [1, 2000])
def test_the_seal_replaces_a_mention_that_came_before_the_name(kept, cli, monkeypatch):
    monkeypatch.setattr(tape_builder, "SECRETS_KEPT", kept)
    others = [{"first_name": f"Ann{letter}", "last_name": f"Lee{letter}"} for letter in "bcdfghjk"]
    with TapeBuilder(Path("t.tape"), RedactRules()) as builder:
        builder.add(exchange("GET /files/jdoe?q=a%2CMarta", {"note": "Call Marta Okafor in 53111 Bonn"}))
        builder.add(exchange("GET /a", {"owner": "jdoe"}))
        builder.add(exchange("GET /b", [PERSON | {"zip": "53111"}, {"full_name": "Jo Doe"}]))
        builder.add(exchange("GET /c", others))
        builder.seal()
    first, second, third, _ = Tape(Path("t.tape")).all_exchanges()
    made = json.loads(third.response.body)[0]
    assert json.loads(first.response.body) == {"note": "Call {first_name} {last_name} in {zip} Bonn".format(**made)}
    assert first.request.path == "/files/" + json.loads(second.response.body)["owner"] != "/files/jdoe"


def test_a_postcode_that_is_the_surrogate_of_another_is_replaced():
    sanitizer = Sanitizer(b"key")
    made = json.loads(sanitizer.sanitize(exchange("GET /a", {"zip": "53111"})).response.body)
    assert json.loads(sanitizer.sanitize(exchange("GET /b", made)).response.body) != made


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (400, lambda password: {"message": f"Password {password} is too weak."}),
        (500, lambda password: {"message": f"failed for kim:{password}, try again"}),
        (200, lambda password: {"error": {"message": f"refused: {password}"}}),
    ],
)
@pytest.mark.parametrize("password", ["teapot", "tea-7!"])
def test_an_error_that_repeats_a_short_password_gets_its_surrogate(password, status, error):
    sent, golden = sanitized_answer({"password": password}, error(password), status)
    assert sent["password"] != password and golden == error(sent["password"])


@pytest.mark.parametrize("cut", [lambda text: f"{text[:9]}...", lambda text: f"{text[:7]}…{text[-6:]}"])
def test_an_error_that_cuts_a_password_short_gets_the_same_part_of_its_surrogate(cut):
    def refusal(password):
        return response({"error": f"the value {cut(password)} is too long..."}, 400)

    password = "Giraffe!Tall2031-extra-long"
    done = Sanitizer(b"key").sanitize(exchange(request("POST /a", {"password": password}), refusal(password)))
    surrogate = json.loads(done.request.body)["password"]
    assert surrogate != password and json.loads(done.response.body) == json.loads(refusal(surrogate).body)


def test_an_error_keeps_its_own_words():
    error = {"message": "wrong password"}
    assert sanitized_answer({"password": "wrong"}, error, 401)[1] == error


@pytest.mark.parametrize(
    "encode", [b64, lambda text: b64(f"kim:{text}"), lambda text: f"you sent {b64(text)}, twice"], ids=range(3)
)
def test_a_short_password_is_replaced_in_base64(encode):
    sent, golden = sanitized_answer({"password": "hunter2"}, {"echo": encode("hunter2")})
    assert sent["password"] != "hunter2" and golden == {"echo": encode(sent["password"])}


def test_a_login_that_equals_its_password_stays():
    login = request(headers={"Authorization": f"Basic {b64('kettle:kettle')}"})
    header = Sanitizer(b"key").sanitize(exchange(login)).request.header("authorization")
    user, password = base64.b64decode(header.split()[1]).split(b":")
    assert user == b"kettle" != password


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("lead", [40, 50, 56])
def test_a_secret_is_replaced_across_the_lines_of_base64(lead, line_end):
    def mail(token):
        encoded = base64.encodebytes(f"{'.' * lead} {token} {'-' * 70}".encode()).decode()
        return {"raw": f"Subject: hi\n\n{encoded}\n--end".replace("\n", line_end)}

    sent, golden = sanitized_answer({"api_key": TOKEN}, mail(TOKEN))
    assert sent["api_key"] != TOKEN and golden == mail(sent["api_key"])


STREAMS = {
    "events": ("text/event-stream", lambda piece: f"data: {json.dumps({'delta': {'text': piece}})}\n\n", "{}"),
    "bare events": ("text/event-stream", lambda piece: f"data: {piece}\n\n", "{}"),
    "quoted events": ("text/event-stream", lambda piece: f"data: {json.dumps(piece)}\n\n", "{}"),
    "tagged lines": ("text/plain", lambda piece: f"0:{json.dumps(piece)}\n", "{}"),
    "lines": ("application/x-ndjson", lambda piece: json.dumps({"response": piece}) + "\n", "{}"),
    "list": ("application/json", lambda piece: json.dumps({"parts": [{"text": piece}]}) + ",", "[{}0]"),
}


@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize("size", [1, 3, 7, 19])
def test_a_stream_holds_the_surrogates_in_the_same_pieces(stream, size):
    media_type, record, frame = STREAMS[stream]

    def streamed(first_name, last_name, api_key, email):
        text = f"Tell {first_name} {last_name} at {email} to use {api_key} today"
        body = frame.format("".join(record(text[at : at + size]) for at in range(0, len(text), size)))
        return response(body, headers={"Content-Type": media_type})

    sanitizer, email = Sanitizer(b"key"), "m.o@corp-mail.io"
    sent = PERSON | {"api_key": TOKEN}
    done = sanitizer.sanitize(exchange(request("POST /stream", sent), streamed(**sent, email=email)))
    made = json.loads(done.request.body) | {"email": Sanitizer(b"key").scrub_text(email)}
    assert done.response.body == streamed(**made).body


def test_texts_that_are_streamed_side_by_side_are_kept_apart():
    pieces = [(0, "to kim"), (1, "no"), (0, "@corp"), (1, " one"), (0, ".io")]
    body = "".join(f"data: {json.dumps({'index': at, 'delta': text})}\n\n" for at, text in pieces)
    done = Sanitizer(b"key").sanitize(exchange("GET /a", response(body, headers={"Content-Type": "text/event-stream"})))
    assert not leaks(done, "kim") and not leaks(done, "corp") and leaks(done, " one")


def test_a_rule_keeps_a_streamed_field():
    stream = response('{"part":"to kim"}\n{"part":"@corp.io "}\n')
    rules = RedactRules(keep=(Keep(field="part", reason="made up"),))
    assert Sanitizer(b"key", rules=rules).sanitize(exchange("GET /a", stream)).response == stream
    assert Sanitizer(b"key").sanitize(exchange("GET /a", stream)).response != stream


def test_whole_values_of_a_stream_are_not_run_together():
    body = '{"text":"write to kim@corp.io"}\n{"text":"thanks a lot"}\n'
    done = Sanitizer(b"key").sanitize(exchange("GET /a", body))
    assert done.response.body.decode() == body.replace("kim@corp.io", Sanitizer(b"key").scrub_text("kim@corp.io"))


@pytest.mark.parametrize("seed", range(3))
def test_the_fast_paths_find_the_same_copies(seed, monkeypatch):
    rng = random.Random(seed)
    sources = [PERSON, {"full_name": "Jo Doe"}, {"customer": "rose brown"}, {"zip": "53111"}, {"pwd": "hunter2"}]
    sources.append({"email": "ann.lindt@corp.io"})
    copies = [
        "Ann Lindt", "Hi Marta", "mokafor", "marta-okafor", "jdoe", "Rose Brown", "Dear Rose", "rose", "53111 Bonn",
        "hunter2", b64("hunter2"), b64("to Marta Okafor"), "/a?q=x%2CMarta+Okafor", "x\tMarta Okafor", "é Okafor",
    ]  # fmt: skip
    for _ in range(40):
        traffic = [exchange("GET /a", each) for each in rng.sample(sources, 3)]
        for text in rng.sample(copies, 3):
            label = rng.choice(["note", "owner"])
            traffic.append(exchange(request("GET /b", headers={f"X-{label}": rng.choice(copies)}), {label: text}))
        assert_paths_agree(rng.choices(traffic, k=8), monkeypatch)

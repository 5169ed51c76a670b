"""The prefilter against the full path, on seeded random exchanges that are generated from the detectors' own tables."""

import base64
import json
import random
import re
import string
from re import _parser

import pytest

from tapedeck.content import jwt, view
from tapedeck.content.names_and_ids import is_uuid_or_time
from tapedeck.redact import sanitizer
from tapedeck.redact.detect import by_context, by_name, by_role, by_shape, by_wording, english_labels
from tapedeck.redact.fast_paths import plain_values, prefilter
from tapedeck.redact.text.leaf_index import LeafIndex
from tests.curate.reduce import shop_traffic
from tests.kit import exchange, request, response
from tests.redact import labelled_traffic, people_traffic, sample_traffic
from tests.redact.sample_traffic import build_exchange

SECRET = sample_traffic.SECRET | labelled_traffic.SECRET | people_traffic.SECRET
PLAIN = sample_traffic.PLAIN | labelled_traffic.PLAIN | people_traffic.PLAIN


def entries(table, kind):
    """The entries of one type in a table, at any depth."""
    if isinstance(table, kind):
        return [table]
    if isinstance(table, set | frozenset):
        table = sorted(table)
    return [entry for row in table for entry in entries(row, kind)] if isinstance(table, list | tuple) else []


def tables(module):
    return [table for name, table in vars(module).items() if name.isupper()]


NAME_TABLES = [
    names for module in (by_context, by_name, view) for table in tables(module) if (names := entries(table, str))
]
NAME_PATTERNS = entries(
    [*map(tables, (by_name, by_context, by_role)), [*english_labels._PATTERNS.values()]], re.Pattern
)
TEXT_PATTERNS = [*entries([tables(by_shape), tables(by_wording)], re.Pattern), jwt.PATTERN]
ORDINARY_NAMES = ["id", "note", "items", "card", "kty", "accept", "server", "content-language", "x", "kim@corp.io"]
SIBLINGS = [
    ("code", "grant_type"), ("d", "kty"), ("name", "phone"), ("display_name", "email"), ("nom", "courriel"),
    ("name", "surname"), ("your-name", "your-email"), ("name", "work_mail"), ("name", "username"),
]  # fmt: skip
VALUES = [
    "tea", "Kim Okafor", "hunter2", "4711", 4711, 1.5, True, None, "", "blue12/heron34", "abcdef12-abcdef12-ab",
    "9f86d081884c7d65", "550e8400-e29b-41d4-a716-446655440000", "1984-02-29", "12 Elm Row", "Zq8fK2mXw91LbT4v",
    '"9f86d081884c7d65"', 'W/"4711-ab"', "Sun, 01 Mar 2026 09:30:00 GMT",
    4111111111111111, "4111 1111 1111 1111", "GB82 WEST 1234 5698 7654 32", "-----BEGIN PRIVATE KEY-----",
]  # fmt: skip
CHARACTERS = string.ascii_letters + string.digits + " _-./:=@+$"


def example(rng, pattern):
    """A text that is likely to match a pattern. Lookarounds are ignored, and letters are often all lower-case."""
    alphabet = rng.choice([string.ascii_lowercase, "abcdef12", CHARACTERS])

    def character_in(members):
        kind, member = rng.choice(members)
        if kind.name == "RANGE":
            options = "".join(map(chr, range(member[0], member[1] + 1)))
            return rng.choice(options)
        if kind.name == "CATEGORY":
            return rng.choice(string.digits if "DIGIT" in member.name else alphabet)
        return chr(member)

    def generate(operation, argument):
        match operation.name:
            case "LITERAL":
                return chr(argument)
            case "IN" if argument[0][0].name != "NEGATE":
                return character_in(argument)
            case "IN" | "ANY" | "NOT_LITERAL":
                return rng.choice(alphabet)
            case "BRANCH":
                return sequence(rng.choice(argument[1]))
            case "SUBPATTERN":
                return sequence(argument[3])
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, most, repeated = argument
                return "".join(sequence(repeated) for _ in range(rng.randint(least, min(most, least + 3))))
        return ""

    def sequence(parts):
        return "".join(generate(*part) for part in parts)

    return sequence(_parser.parse(pattern.pattern))


def random_name(rng):
    name = rng.choice(
        [rng.choice(ORDINARY_NAMES), rng.choice(rng.choice(NAME_TABLES)), example(rng, rng.choice(NAME_PATTERNS))]
    )
    prefix = f"{rng.choice(ORDINARY_NAMES)} " if rng.random() < 0.15 else ""
    return (prefix + name.strip()).replace(" ", rng.choice("_-")) or "x"


def random_value(rng):
    value = rng.choice(VALUES)
    if rng.random() < 0.6:
        return value
    return rng.choice([
        example(rng, rng.choice(TEXT_PATTERNS)),
        example(rng, by_shape.VENDOR_PREFIX) + rng.choice(["abcdefghijklmn12", "abcdef12-abcdef12"]),
        random_name(rng),
        rng.choice(["/{}/{}", "https://a.test/{}/{}", "{}: {}", "/a?{}={}", "--{} {}"]).format(random_name(rng), value),
    ])  # fmt: skip


def random_document(rng, depth=2):
    def child():
        return random_document(rng, depth - 1) if depth and rng.random() < 0.4 else random_value(rng)

    match rng.randrange(9):
        case 0:
            return [child() for _ in range(rng.randrange(4))]
        case 1:
            return {"columns": [random_name(rng), random_name(rng)], "rows": [[child(), child()]]}
        case 2:
            return [[random_name(rng), child()], [child(), child()]]
        case 3:
            name_key = rng.choice([*view.NAME_KEYS, *sorted(by_context._NAMING_WORDS), "type"])
            return {name_key: random_name(rng), rng.choice(["value", "Value", "@content", "text()", "old"]): child()}
        case 4:
            label, sibling = rng.choice(SIBLINGS)
            return {label: child(), rng.choice([sibling, sibling, "email"]): "x"}
        case 5:
            outer, parts = rng.choice(["name", "cards", "customer", "password"]), sorted(by_name._PARTS)
            return {outer: {rng.choice([*parts, "name", "eq"]): child()}}
        case 6:
            return {rng.choice(["employees", "people", "items"]): {"data": [{"name": child()}]}}
    return {random_name(rng): child() for _ in range(rng.randrange(1, 4))}


def random_exchange(rng):
    def headers():
        pairs = [(random_name(rng), str(random_value(rng))) for _ in range(rng.randrange(3))]
        return [("Content-Type", "application/json"), *pairs]

    def body():
        text = json.dumps(random_document(rng), ensure_ascii=rng.random() < 0.5)
        return text.replace("/", "\\/") if rng.random() < 0.2 else text

    target = rng.choice(["/a", "/a", "/users", "/backup-codes", f"/{random_name(rng)}/{rng.choice(VALUES)}"])
    return exchange(request(f"POST {target}", body(), headers()), response(body(), rng.choice([200, 422]), headers()))


def assert_paths_agree(traffic, monkeypatch, named=None):
    def results():
        shared = sanitizer.Sanitizer(b"key", named)
        first = [shared.sanitize(each) for each in traffic]
        second = [shared.sanitize(each) for each in first]
        return [(each.request, each.response, set(each.surrogates)) for each in first + second]

    fast = results()
    with monkeypatch.context() as patch:
        patch.setattr(sanitizer.Sanitizer, "_needs_whole_index", lambda *_: True)
        assert fast == results(), traffic


@pytest.mark.parametrize("seed", range(4))
def test_the_prefilter_changes_no_result(seed, monkeypatch):
    rng, pruned = random.Random(seed), 0
    for _ in range(100):
        traffic = [random_exchange(rng) for _ in range(rng.choice([1, 2]))]
        assert_paths_agree(traffic, monkeypatch, rng.choice([None, None, {"PIN": "4711", "DB": "tea"}]))
        first = view.View(traffic[0].response)
        pruned += len(prefilter.index_without_plain_values(first).leaves) < len(LeafIndex(first).leaves)
    assert pruned > 50


def mostly_plain(rng, depth=2):
    """A document in which at most a few keys or values are of a kind that may give a hint."""

    def key():
        usual = rng.choice(["id", "title", "items", "customer", "card", "number", "name", "first", "lines"])
        return random_name(rng) if rng.random() < 0.05 else usual

    def child():
        if depth and rng.random() < 0.3:
            return mostly_plain(rng, depth - 1)
        return random_value(rng) if rng.random() < 0.05 else rng.choice([*VALUES[:14], 123456789, ":x", "a:"])

    return [child() for _ in range(rng.randrange(3))] if rng.random() < 0.2 else {key(): child() for _ in range(2)}


@pytest.mark.parametrize("seed", range(4))
def test_passing_plain_bodies_and_targets_by_changes_no_result(seed, monkeypatch):
    rng, passed = random.Random(seed), 0
    for _ in range(250):
        separators = rng.choice([(",", ":"), (", ", ": "), (" ,\n", " : ")])
        body = json.dumps(mostly_plain(rng), separators=separators)
        fields = (
            f"{rng.choice(['page', 'name', random_name(rng)])}={rng.choice(VALUES)}" for _ in range(rng.randrange(3))
        )
        raw = exchange(
            f"GET /a?{'&'.join(fields).replace(' ', '+')}", response(body, 200, {"Content-Type": "application/json"})
        )
        assert_paths_agree([raw], monkeypatch, rng.choice([None, {"PIN": "4711"}]))
        passed += plain_values.has_plain_body(raw.response)
    assert passed > 40


@pytest.mark.parametrize("seed", range(4))
def test_credentials_that_come_again_in_headers_get_the_same_result(seed, monkeypatch):
    rng = random.Random(seed)
    for _ in range(25):
        words = ["".join(rng.choices("abcXYZ0189", k=20)) for _ in range(3)]
        token = shop_traffic.jwt(sub=rng.choice(["7", "kim@corp.io"]), role=rng.choice(words), note=rng.choice(words))
        wrapped = base64.b64encode(f"kim:{words[0]}".encode()).decode()
        headers = [
            ("Authorization", rng.choice([f"Bearer {token}", f"Bearer {words[0]}", f"Basic {wrapped}"])),
            ("Cookie", f"sid=x{words[1]}; theme=dark; note={rng.choice([wrapped, 'tea'])}"),
            ("X-Context", base64.b64encode(json.dumps({"a": words[2]}).encode()).decode()),
            (random_name(rng), str(random_value(rng))),
        ]
        usual = [exchange(request("GET /a", headers=rng.sample(headers, 2)), {"id": 1}) for _ in range(2)]
        secrets = [*words, f"x{words[1]}", token, "kim@corp.io"]
        revealing = [exchange("GET /b", {"token": rng.choice(secrets)}) for _ in range(2)]
        assert_paths_agree(rng.choices([*usual, *usual, *revealing], k=10), monkeypatch)


def test_the_prefilter_changes_no_result_on_the_samples(monkeypatch):
    known = [{"token": "abcdef0123456789", "all": [{"id": "abcdef0123456789"}, {"n": "pin 4711"}, 4711, "tea"]}]
    traffic = [
        *map(build_exchange, (SECRET | PLAIN).values()),
        exchange("GET /", known),
        exchange("GET /", [4111111111111111]),
    ]
    assert_paths_agree(traffic * 2, monkeypatch, {"PIN": "4711"})


def test_no_detector_takes_a_uuid_or_a_time_for_a_secret():
    rng, tried = random.Random(0), 0
    for _ in range(3000):
        text = example(rng, is_uuid_or_time.__self__)
        if rng.random() < 0.5:  # a card number or a phone number could hide among digits
            text = re.sub(r"[\da-fA-F]", lambda _: rng.choice("41"), text)
        if is_uuid_or_time(text):
            tried += 1
            assert not [*by_shape.detect_by_shape(text), *by_wording.detect_by_wording(text)], text
    assert tried > 2000


def test_a_plain_looking_secret_is_replaced():
    raw = exchange(request(headers={"Accept-Token": "hunter2"}), {"note": "hf_abcdefghijklmn12"})
    clean = repr(sanitizer.Sanitizer(b"key").sanitize(raw))
    assert "hunter2" not in clean and "abcdefghijklmn12" not in clean

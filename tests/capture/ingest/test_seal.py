import base64
import hashlib
import json
from pathlib import Path
from urllib.parse import quote

import pytest

from tapedeck.capture.ingest import seal, tape_builder
from tapedeck.model.settings import RedactRules
from tapedeck.redact.known.secret_traces import SecretTracer
from tapedeck.redact.known.vault import Vault
from tapedeck.storage.tape.file import Tape
from tests.capture.ingest.test_tape_builder import (
    MADE,
    TAPE,
    TOKEN,
    USED,
    assert_purged,
    crashed,
    recovered,
    sealed,
    spools,
)
from tests.kit import exchange, request, response

PASSWORD = "k/9 zq+Tx1é"


def test_a_late_secret_is_purged_after_a_crash():
    crashed(MADE, USED)
    recovered()
    assert_purged()


@pytest.mark.parametrize(
    "earlier",
    [
        exchange("GET /a", f"We sent you {PASSWORD}, keep it."),
        exchange("GET /a", {"note": json.dumps({"v": f"x{PASSWORD}x"})}),
        exchange(f"GET /a?v={quote(PASSWORD)}"),
        exchange("GET /a", response(headers={"Location": f"/b?v={quote(PASSWORD)}"})),
        exchange("GET /a", {"v": base64.b64encode(json.dumps({"v": PASSWORD}).encode()).decode()}),
        exchange("GET /a", response(b"\xff\x00" + PASSWORD.encode() + b"\x00")),
    ],
    ids=["prose", "nested", "query", "header", "base64", "binary"],
)
def test_a_seal_after_a_crash_gives_the_tape_that_the_recorder_would_have(earlier):
    login = exchange(request("POST /login", {"password": PASSWORD}))
    sealed(earlier, login, tape=Path("whole.tape"))
    crashed(earlier, login)
    recovered()
    first, _ = Tape(TAPE)
    assert (first.request, first.response) != (earlier.request, earlier.response)
    assert list(Tape(TAPE)) == list(Tape(Path("whole.tape")))


def test_an_avatar_hash_is_purged_after_a_crash():
    def md5(text):
        return hashlib.md5(text.lower().encode()).hexdigest()

    crashed(
        exchange("GET /a", {"avatar": f"/u/{md5('Kim@shop.test')}"}), exchange("GET /b", {"email": "Kim@shop.test"})
    )
    recovered()
    avatar, user = (json.loads(each.response.body) for each in Tape(TAPE))
    assert user["email"] != "Kim@shop.test" and avatar["avatar"] == f"/u/{md5(user['email'])}"


def test_a_secret_that_the_vault_has_forgotten_is_still_purged(monkeypatch):
    for module in (tape_builder, seal):
        monkeypatch.setattr(module, "SECRETS_KEPT", 2)
    others = [exchange(request(headers={"Authorization": f"Bearer other-token-{n}"})) for n in range(20)]
    crashed(MADE, *others, USED, *others, exchange(f"GET /files/{TOKEN}"))
    assert spools()[0].read_bytes().count(TOKEN.encode()) == 2
    recovered()
    made, *_, fetched = Tape(TAPE)
    assert TOKEN.encode() not in TAPE.read_bytes()
    assert fetched.request.target == f"/files/{json.loads(made.response.body)['sha1']}"


def test_a_secret_that_shows_in_a_later_part_is_purged_from_an_earlier_one():
    with tape_builder.TapeBuilder(TAPE, RedactRules(), durable=True, parts=True) as parts:
        parts.add(MADE)
        parts.rotate()
        parts.add(USED)
    assert [TOKEN.encode() in path.read_bytes() for path in recovered().tapes] == [False, False]


def test_trimming_keeps_the_named_and_the_latest():
    vault = Vault(b"key")
    vault.learn("named-value-0", "credential", name="API")
    for n in (*range(9), 0):
        vault.learn(f"plain-value-{n}", "credential")
    vault.trim(2)
    known = [value for value in ("named-value-0", *(f"plain-value-{n}" for n in range(9))) if vault.hits(value)]
    assert known == ["named-value-0", "plain-value-0", "plain-value-8"]


def test_a_trace_needs_its_key_and_its_exact_value_wherever_that_stands():
    traces = list(SecretTracer(b"key").traces(TOKEN, Vault(b"key").learn(TOKEN, "credential")))

    def recalled(key, text):
        SecretTracer(key, traces).recall(text, vault := Vault(key))
        return [value for value, _ in vault.take_newly_learned()]

    assert recalled(b"key", " " * (2**18 - 35) + TOKEN) == [TOKEN]
    assert recalled(b"other", TOKEN) == recalled(b"key", "8" + TOKEN[1:]) == []

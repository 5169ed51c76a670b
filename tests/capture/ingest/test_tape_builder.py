import os
from pathlib import Path

import pytest

from tapedeck.capture.ingest.seal import seal_leftovers
from tapedeck.capture.ingest.tape_builder import TapeBuilder
from tapedeck.errors import FileError, MissingSecretError, UsageError
from tapedeck.model.progress import finish
from tapedeck.model.settings import RedactRules
from tapedeck.storage.tape.file import Tape
from tests import kit
from tests.kit import exchange, request

TAPE = Path("t.tape")
TOKEN = "9f2c41d07be35a68c1f0e7d2b4a69c35e8017fab"
MADE = exchange("POST /grants", {"sha1": TOKEN})
USED = exchange(request("GET /me", headers={"Authorization": f"token {TOKEN}"}))


def sealed(*exchanges, tape=TAPE, **how):
    with TapeBuilder(tape, RedactRules(), **how) as builder:
        for each in exchanges:
            builder.add(each)
        return builder.seal()


def crashed(*exchanges, **how):
    with TapeBuilder(TAPE, RedactRules(), durable=True, **how) as builder:
        for each in exchanges:
            builder.add(each)


def recovered(**how):
    return finish(seal_leftovers(TAPE, RedactRules(), **how))


def spools():
    return list(Path(".tapedeck").glob("*.spool"))


def targets(tape=TAPE):
    return [each.request.target for each in Tape(tape)]


def assert_purged():
    made, used = Tape(TAPE)
    stand_in = used.request.header("authorization").removeprefix("token ")
    assert TOKEN.encode() not in TAPE.read_bytes()
    assert made.response.body.decode() == f'{{"sha1": "{stand_in}"}}'
    assert [place.address for place in Tape(TAPE).header.places] == ["$.sha1"]
    assert not spools()


def test_a_secret_that_shows_late_is_purged_at_the_seal():
    assert sealed(MADE, USED).exchanges == 2
    assert_purged()


def test_appending_purges_it_from_the_earlier_exchanges():
    sealed(MADE)
    outcome = sealed(USED, append=True)
    assert (outcome.exchanges, outcome.earlier) == (1, 1)
    assert_purged()


def test_the_spool_is_private_and_sanitized():
    crashed(USED)
    [spool] = spools()
    assert spool.stat().st_mode & 0o777 == 0o600
    assert TOKEN.encode() not in spool.read_bytes()
    assert not TAPE.exists()


def test_the_tape_follows_the_ranks():
    with TapeBuilder(TAPE, RedactRules()) as builder:
        for rank in (2, 0, 1):
            builder.add(exchange(f"GET /{rank}"), rank)
        builder.seal()
    assert targets() == ["/0", "/1", "/2"]


def test_an_existing_tape_stays_until_its_replacement_is_whole():
    sealed(exchange("GET /old"))
    with pytest.raises(FileError, match=r"t\.tape exists"):
        sealed()
    with TapeBuilder(TAPE, RedactRules(), force=True) as abandoned:
        abandoned.add(exchange("GET /abandoned"))
    assert (targets(), spools()) == (["/old"], [])
    sealed(exchange("GET /new"), force=True)
    assert targets() == ["/new"]


def test_appending_needs_the_same_key(monkeypatch):
    sealed(MADE)
    monkeypatch.setenv("TAPEDECK_KEY", "another")
    with pytest.raises(FileError, match="another key"):
        sealed(USED, append=True)


def test_a_destination_that_cannot_work_fails_at_the_start():
    Path("file").touch()
    for tape in (Path(), Path("file/t.tape")):
        with pytest.raises(FileError):
            TapeBuilder(tape, RedactRules(), force=True)
    with pytest.raises(UsageError):
        TapeBuilder(TAPE, RedactRules(), force=True, append=True)


def test_a_running_recording_is_neither_sealed_nor_replaced_by_another():
    with TapeBuilder(TAPE, RedactRules()):
        for attempt in (recovered, sealed, lambda: sealed(force=True)):
            with pytest.raises(FileError, match="another tapedeck is writing"):
                attempt()


def test_an_unsealed_recording_is_in_the_way_until_it_is_sealed():
    crashed(exchange("GET /a"))
    with pytest.raises(FileError, match="never sealed"):
        sealed()
    recovered()
    assert targets() == ["/a"]
    with pytest.raises(FileError, match="no unsealed recording"):
        recovered()


def test_a_torn_last_frame_costs_only_its_exchange():
    crashed(exchange("GET /a"), exchange("GET /b"))
    [spool] = spools()
    os.truncate(spool, spool.stat().st_size - 3)
    assert 100 < recovered().torn_bytes < 300
    assert targets() == ["/a"]


def test_sealing_a_leftover_needs_its_key(monkeypatch):
    crashed(MADE)
    monkeypatch.setenv("TAPEDECK_KEY", "another")
    with pytest.raises(MissingSecretError):
        recovered()
    assert spools()


def test_a_seal_that_died_after_its_rename_does_not_append_twice():
    sealed(exchange("GET /a"))
    crashed(exchange("GET /b"), append=True)
    [spool] = spools()
    content = spool.read_bytes()
    recovered()
    spool.write_bytes(content)
    os.utime(TAPE, (1, 1))
    with pytest.raises(FileError, match="written after this recording began"):
        recovered()
    recovered(force=True)
    assert targets() == ["/a", "/b"]


def test_parts_are_numbered_on_with_append_and_replaced_whole_with_force():
    with TapeBuilder(TAPE, RedactRules(), parts=True) as builder:
        for name in "ab":
            builder.add(exchange(f"GET /{name}"))
            builder.rotate()
        assert builder.seal().tapes == [Path("t-0001.tape"), Path("t-0002.tape")]
    with pytest.raises(FileError, match=r"t-0001\.tape exists"):
        sealed(parts=True)
    assert sealed(MADE, parts=True, append=True).tapes == [Path("t-0003.tape")]
    sealed(exchange("GET /c"), parts=True, force=True)
    assert [targets(path) for path in Path().glob("*.tape")] == [["/c"]]


def test_force_replaces_old_parts_and_not_a_tape_that_is_named_after_a_year():
    for name in ("t-0001.tape", "t-0003.tape", "t-2025.tape"):
        Path(name).write_text("old")
    with TapeBuilder(Path("t.tape"), RedactRules(), parts=True, force=True) as builder:
        builder.add(kit.exchange())
        builder.seal()
    assert sorted(map(str, Path().glob("t-*"))) == ["t-0001.tape", "t-2025.tape"]

import random
import struct
import zlib
from pathlib import Path

import msgpack
import msgspec
import pytest
from msgspec.structs import replace

from tapedeck.errors import FileError
from tapedeck.model.exchange import Dependency, Place, Signature, SigningScheme, Surrogate, TapeHeader, Timestamp
from tapedeck.model.progress import finish
from tapedeck.results.tapes import SalvageResult
from tapedeck.storage.tape.file import MIGRATIONS, TAPE, Tape, write_tape
from tapedeck.storage.tape.format2 import store_exchange, store_header
from tapedeck.storage.tape.frames import PREFIX, pack_frame
from tapedeck.storage.tape.salvage import salvage
from tests.kit import request, response, sanitized

FROZEN = Path(__file__).with_name("v1.tape")
PAY = Dependency("PAY", "https://pay.test/v1")
HEADER = TapeHeader(key_fingerprint="0123456789abcdef", utc_offset=3600, places=(Place("tokens", "$.sha1"),))
EXCHANGES = [
    sanitized(
        request("POST /login", {"password": "qzv81kkd"}),
        response(b"caf\xe9\x00", 201, [("Set-Cookie", "a=1"), ("set-cookie", "b=\xe9")]),
        client="web",
        via="http://127.0.0.1:8899",
        surrogates=(Surrogate("qzv81kkd", "credential", "request", "$.password", "ADMIN"),),
    ),
    sanitized("GET /f/a%2Fb/../c?t=b&t=a&flag&e=", response("data: 1\n\n", flaw="incomplete")),
    sanitized("DELETE /orders/7", response(status=204)),
]
SCHEME = SigningScheme("HOOK", "base64", "sha256", "hex", ("header.x-time", "body"), ":", "v0:")
SIGNATURES = (
    Signature("header.x-signature#2", "ab12", True, SCHEME, Timestamp("header.x-time", "1772357100", 300.5)),
    Signature("header.x-signature#4", "cd34", False),
)
SIGNED = [*EXCHANGES, sanitized("POST /hooks", signatures=SIGNATURES)]
START = len(TAPE.opening(1) + pack_frame("header", store_header(HEADER)))
OFFSETS = [START + sum(len(pack_frame("exchange", store_exchange(each))) for each in EXCHANGES[:n]) for n in range(4)]


def write(path, exchanges=EXCHANGES):
    finish(write_tape(path, HEADER, exchanges))
    return path


def save_as_tape(data):
    Path("bad.tape").write_bytes(data)
    return Path("bad.tape")


def read_error(data):
    with pytest.raises(FileError) as caught:
        list(Tape(save_as_tape(data)))
    return caught.value.message


def with_flipped_bit(at):
    data = bytearray(FROZEN.read_bytes())
    data[at] ^= 0x40
    return data


def test_the_frozen_tape_reads_as_it_was_written_and_can_be_read_twice():
    tape = Tape(FROZEN)
    assert (tape.header, list(tape), list(tape)) == (HEADER, EXCHANGES, EXCHANGES)


def test_the_writer_still_writes_the_frozen_bytes():
    assert write(Path("t.tape")).read_bytes() == FROZEN.read_bytes().replace(TAPE.opening(1), TAPE.opening(2))


def test_a_tape_with_signatures_has_format_2_and_is_read_written_and_salvaged_as_it_was_frozen():
    frozen = FROZEN.with_name("v2.tape")
    assert frozen.read_bytes().startswith(TAPE.opening(2))
    assert list(Tape(frozen)) == SIGNED
    finish(salvage(frozen, Path("new.tape")))
    assert write(Path("t.tape"), SIGNED).read_bytes() == Path("new.tape").read_bytes() == frozen.read_bytes()


def test_a_tape_with_calls_is_read_and_written_as_it_was_frozen_and_salvaged_without_its_header():
    frozen, call = FROZEN.with_name("v2-calls.tape"), sanitized("POST /charges", origin=PAY.url, dependency=PAY.name)
    finish(write_tape(Path("t.tape"), replace(HEADER, dependencies=(PAY,)), [call, *EXCHANGES]))
    assert Path("t.tape").read_bytes() == frozen.read_bytes()
    assert (list(Tape(frozen)), list(Tape(frozen).calls())) == (EXCHANGES, [call])
    finish(salvage(save_as_tape(frozen.read_bytes().replace(b"key_fingerprint", b"damaged-at-this")), Path("new.tape")))
    assert (Tape(Path("new.tape")).header.dependencies, list(Tape(Path("new.tape")).calls())) == ((PAY,), [call])


def test_an_older_tape_is_migrated_when_it_is_read_or_salvaged(monkeypatch):
    def add_client(frame):
        return frame.with_content(frame.content | {"client": "old"}) if frame.kind == "exchange" else frame

    monkeypatch.setitem(MIGRATIONS.steps, 0, add_client)
    old = save_as_tape(FROZEN.read_bytes().replace(TAPE.opening(1), TAPE.magic + b"\0\0"))
    finish(salvage(old, Path("new.tape")))
    clients = [{exchange.client for exchange in Tape(path)} for path in (old, Path("new.tape"), FROZEN)]
    assert clients == [{"old"}, {"old"}, {"web", ""}]


def test_the_documented_layout_can_be_read_with_msgpack_alone():
    data, at, kinds = FROZEN.read_bytes(), 15, []
    assert data[:at] == b"\x89TAPEDECK\r\n\x1a\n\x00\x01"
    while at < len(data):
        length, checksum = struct.unpack_from(">II", data, at)
        payload, at = data[at + 8 : at + 8 + length], at + 8 + length
        assert zlib.crc32(payload) == checksum
        kinds.append(msgpack.unpackb(payload)[0])
    assert kinds == ["header", "exchange", "exchange", "exchange", "end"]


def test_no_cut_and_no_changed_byte_goes_unnoticed():
    data = FROZEN.read_bytes()
    for at in range(len(data)):
        assert read_error(data[:at]).startswith("bad.tape: ")
        assert read_error(with_flipped_bit(at)).startswith("bad.tape: ")


def test_damage_is_named_by_the_offset_of_its_frame():
    expected = f"bad.tape: damaged at offset {OFFSETS[1]}: a frame does not match its checksum"
    assert read_error(with_flipped_bit(OFFSETS[1] + 30)) == expected


def test_a_lost_frame_and_joined_tapes_are_detected():
    data = FROZEN.read_bytes()
    assert "3 exchanges were written, and 2 are here" in read_error(data[: OFFSETS[1]] + data[OFFSETS[2] :])
    assert f"offset {len(data)}: bytes follow the end" in read_error(data + data)


@pytest.mark.parametrize("payload", [b"\xc1", b"\x91" * 5000, b"\x07", msgpack.packb(["exchange", {"origin": 1}])])
def test_a_frame_with_a_good_checksum_and_bad_content_is_damage(payload):
    frame = PREFIX.pack(len(payload), zlib.crc32(payload)) + payload
    assert f"damaged at offset {START}" in read_error(FROZEN.read_bytes()[:START] + frame)


def test_other_files_are_told_apart():
    assert read_error(b"") == "bad.tape: an empty file, not a tape"
    assert read_error(b'{"log": {"entries": []}}') == "bad.tape: not a tape"
    assert read_error(TAPE.magic + b"\x00\x03").endswith("a tape of format 3, and this tapedeck reads up to format 2")
    assert "the limit is" in read_error(TAPE.opening(1) + b"\xff" * 8)


def test_a_failed_write_leaves_the_old_tape():
    def failing():
        yield EXCHANGES[0]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write(write(Path("t.tape")), failing())
    assert [path.name for path in Path().iterdir()] == ["t.tape"]
    assert list(Tape(Path("t.tape"))) == EXCHANGES


@pytest.mark.parametrize(
    ("damage", "kept", "outcome"),
    [
        (lambda: with_flipped_bit(OFFSETS[1] + 30), [0, 2], SalvageResult(2, 1, False)),
        (lambda: with_flipped_bit(OFFSETS[1] + 2), [0, 2], SalvageResult(2, 1, False)),
        (lambda: FROZEN.read_bytes()[: OFFSETS[2] + 9], [0, 1], SalvageResult(2, None, False)),
        (lambda: bytes(40) + FROZEN.read_bytes()[40:], [0, 1, 2], SalvageResult(3, 0, True)),
    ],
    ids=["payload", "length", "cut", "header"],
)
def test_salvage_keeps_every_intact_exchange(damage, kept, outcome):
    assert finish(salvage(save_as_tape(damage()), Path("new.tape"))) == outcome
    assert list(Tape(Path("new.tape"))) == [EXCHANGES[n] for n in kept]


def test_salvage_does_not_take_a_tape_in_a_body_for_frames():
    outer = [sanitized("GET /download", FROZEN.read_bytes())]
    assert finish(salvage(write(Path("t.tape"), outer), Path("new.tape"))) == SalvageResult(1, 0, False)
    assert list(Tape(Path("new.tape"))) == outer


@pytest.mark.parametrize(
    "data", [b"", b"plain text", TAPE.magic + b"\x00\x03" + pack_frame("exchange", store_exchange(EXCHANGES[0]))]
)
def test_salvage_writes_nothing_for_a_file_that_is_not_a_tape_of_this_format(data):
    with pytest.raises(FileError):
        finish(salvage(save_as_tape(data), Path("new.tape")))
    assert not Path("new.tape").exists()


def test_frames_have_the_same_bytes_from_both_msgpack_libraries():
    rng = random.Random(1)

    def text():
        return "".join(rng.choices(rng.choice(["ab", "aé\U0001f375", "a\udc80"]), k=rng.choice([0, 1, 31, 32, 300])))

    answers = (
        response(rng.randbytes(rng.choice([0, 255, 70_000])), rng.randrange(999), [("A", text())]) for _ in range(100)
    )
    exchanges = [sanitized("GET /", answer, client=text(), started=rng.random()) for answer in answers]
    for stored in map(store_exchange, exchanges):
        plain = ("exchange", msgspec.to_builtins(stored, builtin_types=(bytes,)))
        assert pack_frame("exchange", stored)[PREFIX.size :] == msgpack.packb(plain, unicode_errors="surrogatepass")
    finish(write_tape(Path("t.tape"), HEADER, exchanges))
    assert list(Tape(Path("t.tape"))) == exchanges

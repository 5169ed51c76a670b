import base64
from pathlib import Path

import pytest

from tapedeck.capture.importers.run import import_onto_tape
from tapedeck.errors import FileError
from tapedeck.model.progress import finish
from tapedeck.model.settings import RedactRules
from tapedeck.storage.tape.file import Tape
from tests.capture.importers.capture_builders import CANARY, har, har_entry, pairs, saved

TAPE = Path("out.tape")


def run_import(*files, **options):
    return finish(import_onto_tape(files, TAPE, RedactRules(), **options))


def har_of(*names):
    """Build a HAR with one path for each name. The first digit of a name is the second at which it was sent."""
    return har(*(har_entry(f"http://shop.test/{name}", second=int(name[0])) for name in names))


def test_files_are_merged_in_time_order_and_ties_keep_file_order():
    first, second = saved(har_of("3", "1z", "1a"), "first"), saved(har_of("2", "1m"), "second")
    run_import(first, second, first.absolute())
    assert [exchange.request.target for exchange in Tape(TAPE)] == ["/1z", "/1a", "/1m", "/2", "/3"]


def test_the_same_cassette_gives_the_same_tape():
    cassette = saved("interactions: [{request: {method: GET, uri: 'http://a/'}, response: {status: {code: 200}}}]")
    run_import(cassette)
    before = TAPE.read_bytes()
    run_import(cassette, force=True)
    assert TAPE.read_bytes() == before


def test_a_password_in_a_url_is_sanitized_as_basic_auth():
    run_import(saved(har(har_entry(f"http://kim:{CANARY}@shop.test/", response={"content": {"text": f"is {CANARY}"}}))))
    (exchange,) = Tape(TAPE)
    login = base64.b64decode(exchange.request.header("authorization").removeprefix("Basic "))
    assert b":" in login
    assert CANARY.encode() not in login + TAPE.read_bytes()


def test_a_secret_that_only_another_host_reveals_is_removed():
    elsewhere = har_entry("http://login.test/", {"headers": pairs({"Authorization": f"Bearer {CANARY}"})})
    result = run_import(saved(har(har_entry(f"http://shop.test/dl/{CANARY}"), elsewhere)), hosts=["shop.test"])
    assert (result.sealed.exchanges, list(result.other_hosts)) == (1, ["login.test"])
    assert CANARY.encode() not in TAPE.read_bytes()


def test_a_bad_file_among_good_ones_leaves_the_old_tape():
    run_import(saved(har_of("1"), "good"))
    before = TAPE.read_bytes()
    with pytest.raises(FileError, match=r"^bad"):
        run_import(Path("good"), saved(har_of("2")[:-9], "bad"), force=True)
    assert TAPE.read_bytes() == before


def test_the_host_is_chosen_from_the_whole_file():
    entries = [
        har_entry("http://cdn.test/app.js"),
        har_entry("http://shop.test/logo.png"),
        har_entry("http://shop.test/a"),
    ]
    result = run_import(saved(har(*entries)))
    assert [exchange.request.target for exchange in Tape(TAPE)] == ["/logo.png", "/a"]
    assert (list(result.hosts), list(result.other_hosts)) == (["shop.test"], ["cdn.test"])


def test_the_tape_never_takes_the_place_of_an_input():
    with pytest.raises(FileError, match="one of the files to import"):
        run_import(saved(har_of("1"), TAPE), force=True)

import errno
import os
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from tapedeck.errors import FileError, IncompleteError
from tapedeck.model.exchange import Place
from tapedeck.model.suite import Link, Noise, Secret
from tapedeck.storage.suite.folder import open_suite, read_suite
from tests import kit
from tests.kit import case, request, response, suite, write_suite

FOLDER = Path("s")
FROZEN = Path(__file__).with_name("format-1")
SUITE = suite(
    case(
        request("POST /orders", {"sku": "tea"}, {"Authorization": "Bearer stand-in"}),
        response(
            b'{"id":"o_1","total":12.90,"note":"at 09:30"}', 201, [("Set-Cookie", "a=1"), ("set-cookie", " b: 2")]
        ),
        secrets=("API",),
        noise={"$.id": (Noise("id"),), "$.note": (Noise("time", "09:30"),)},
        elapsed=0.25,
    ),
    case(
        "GET /orders/o_1",
        response(b"\xff", flaw="incomplete"),
        seq=2,
        route="GET /orders/{id}",
        links=(Link("path[1]", "o_1", "case-1", "$.id"),),
    ),
    case("POST /orders", "one\ntwo", seq=3, provenance="verified", calibrated=True),
    key_fingerprint="0123abcd",
    utc_offset=3600,
    secrets=(Secret("stand-in", "credential", "API", required=True),),
    places=(Place("token", "$.sha1"),),
)
OTHER = suite(case("GET /other"), case("POST /orders", seq=2))


def contents(folder=FOLDER):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def edit(name, old, new):
    file = FOLDER / name
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


def test_a_suite_comes_back_from_one_file_per_route():
    write_suite(SUITE, FOLDER)
    assert read_suite(FOLDER) == SUITE
    assert sorted(contents()) == ["get-orders-id.json", "post-orders.json", "suite.json"]


def test_format_1_is_read_and_only_its_number_changes_when_it_is_written():
    assert read_suite(FROZEN) == SUITE
    write_suite(SUITE, FOLDER)
    assert contents() == {name: data.replace(b'"format": 1', b'"format": 3') for name, data in contents(FROZEN).items()}


def test_files_saved_on_windows_are_the_same_suite():
    for file in shutil.copytree(FROZEN, FOLDER).iterdir():
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert read_suite(FOLDER) == SUITE


def test_text_that_is_not_unicode_survives():
    odd = suite(case("GET /caf\udce9", noise={"line 1": (Noise("text", "\udce9 \ufdd0dce9"),)}))
    write_suite(odd, FOLDER)
    assert read_suite(FOLDER) == odd


def test_a_change_to_one_route_touches_one_file():
    write_suite(SUITE, FOLDER)
    before = {path.name: path.stat().st_ino for path in FOLDER.iterdir()}
    write_suite(replace(SUITE, cases=SUITE.cases[:2]), FOLDER, force=True)
    assert [path.name for path in FOLDER.iterdir() if path.stat().st_ino != before[path.name]] == ["post-orders.json"]


def test_routes_with_similar_or_odd_names_get_files_of_their_own():
    routes = ["GET /a/b", "GET /a-b", "GET /A/b", "GET /../..", "GET /", "PROPFIND /é", "SUITE /", "GET /" + "x" * 999]
    odd = suite(*(case(seq=n, route=route) for n, route in enumerate(routes)))
    write_suite(odd, FOLDER)
    assert read_suite(FOLDER) == odd
    assert len({name.lower() for name in contents()}) == len(routes) + 1


def test_cases_are_located_by_line():
    places = open_suite(FROZEN).case_places
    assert len(places) == 3
    for case_id, (file, line) in places.items():
        assert file.read_text().splitlines()[line - 1].strip() == f'"id": "{case_id}",'


def test_replacing_needs_force_and_keeps_other_files():
    write_suite(SUITE, FOLDER)
    others = {"README.md": b"ours", "ledger.json": b"[]", "report.json": b'{"format": 1, "cases": []}'}
    for name, data in others.items():
        (FOLDER / name).write_bytes(data)
    with pytest.raises(FileError, match="already there"):
        write_suite(OTHER, FOLDER)
    write_suite(OTHER, FOLDER, force=True)
    assert read_suite(FOLDER) == OTHER
    assert contents().keys() == {"suite.json", "get-other.json", "post-orders.json", *others}
    assert contents().items() >= others.items()


@pytest.mark.parametrize("path", ["s", "s/get-a.json"])
def test_force_replaces_nothing_but_a_suite(path):
    FOLDER.mkdir()
    (FOLDER / "get-a.json").write_bytes(b"ours")
    with pytest.raises(FileError, match="is not a suite"):
        write_suite(SUITE, Path(path), force=True)
    assert contents() == {"get-a.json": b"ours"}


@pytest.mark.parametrize("failing", range(6))
def test_a_write_that_fails_at_any_file_leaves_one_whole_suite(failing, monkeypatch):
    write_suite(SUITE, FOLDER)
    calls = iter(range(99))

    def sync(_):
        if next(calls) == failing:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(IncompleteError, match="No space left"):
        write_suite(OTHER, FOLDER, force=True)
    assert read_suite(FOLDER) == (SUITE if failing < 3 else OTHER)
    assert len(contents()) == 3


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("suite.json", '"format": 1', '"format": 4, "new": 1', "s/suite.json: the suite has format 4"),
        ("post-orders.json", '"seq": 1,', '"seq": 1', "s/post-orders.json:7: not valid JSON"),
        ("post-orders.json", '      "seq": 1,', "<<<<<<< HEAD", "s/post-orders.json:6: a merge conflict"),
        ("post-orders.json", "201", '"201"', 'got "str" at "$.cases[0].response.status"'),
        ("post-orders.json", '"elapsed"', '"elapsd"', 'unknown field "elapsd" at "$.cases[0]"'),
        ("post-orders.json", '"$.id": "id"', '"$.id": "di"', "'di' at \"$.cases[0].noise"),
        ("post-orders.json", '"$.id"', '"$..id"', 's/post-orders.json:5: case case-1: "$..id" is not an address'),
        ("post-orders.json", "case-1", "case-0", 's/get-orders-id.json:5: case case-2: it needs a value from "case-1"'),
        ("get-orders-id.json", "case-2", "case-1", "s/get-orders-id.json:5 and s/post-orders.json:5: case case-1: two"),
        ("post-orders.json", '"spaced"', '"wide"', 's/post-orders.json:5: case case-1: unknown style "wide"'),
        ("post-orders.json", '"style": "spaced"', '"text": "a"', "only one of json, text and base64"),
        ("post-orders.json", "Set-Cookie: ", "Set-Cookie ", 'a header must read "Name: value"'),
    ],
)
def test_a_bad_edit_is_an_error_with_its_place(name, old, new, message):
    shutil.copytree(FROZEN, FOLDER)
    edit(name, old, new)
    with pytest.raises(FileError) as caught:
        read_suite(FOLDER)
    assert message in caught.value.message
    assert caught.value.hint


@pytest.mark.parametrize("data", [b"", b"{}", b"[]", b'{"route": "GET /", "cases": [', "{}".encode("utf-16")])
def test_a_damaged_file_is_not_taken_for_a_missing_one(data):
    shutil.copytree(FROZEN, FOLDER)
    (FOLDER / "get-orders-id.json").write_bytes(data)
    with pytest.raises(FileError, match=r"^s/get-orders-id.json"):
        read_suite(FOLDER)


@pytest.mark.parametrize(
    ("path", "message"), [("no", "no such suite"), (".", "no suite.json"), ("s/suite.json", "a file")]
)
def test_a_path_that_is_not_a_suite_gets_an_error_that_says_why(path, message):
    shutil.copytree(FROZEN, FOLDER)
    with pytest.raises(FileError, match=message):
        read_suite(Path(path))


@pytest.mark.parametrize("name", ["options.json", "post-deploy.json"])
def test_a_file_of_the_users_with_the_name_of_a_route_is_neither_read_nor_deleted(name):
    folder, suite = Path("beside"), kit.suite(kit.case())
    write_suite(suite, folder)
    (folder / name).write_text('{"a": 1}')
    assert read_suite(folder) == suite
    write_suite(suite, folder, force=True)
    assert (folder / name).read_text() == '{"a": 1}'

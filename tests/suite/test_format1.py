"""A suite and a ledger that use every field of format 1, against the files that the first release wrote for them."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

from tapedeck.model.exchange import Place, Request
from tapedeck.model.migrations import Migrations
from tapedeck.model.suite import LedgerChange, LedgerEntry, Link, Noise, Secret
from tapedeck.suite import folder, ledger, route_files
from tests.kit import case, request, response, suite

FROZEN = Path(__file__).with_name("format-1-every-field")
KINDS = [
    "id",
    "token",
    "number",
    "text",
    "time",
    "any-time",
    "secret",
    "hidden",
    "unordered",
    "keys",
    "optional",
    "varies",
]
SUITE = suite(
    case("POST /a", {"id": 7}, noise={f"$.{kind}": (Noise(kind),) for kind in KINDS}),
    case(
        request("PUT /a/7", "one\ntwo", {"Authorization": "Bearer stand-in"}, flaw="incomplete"),
        response(b"\xff", 201, {"ETag": "7"}, flaw="incomplete"),
        seq=2, elapsed=0.25, skew=-1.5, provenance="known-bug", split="holdout", name="caf\udce9", note="see above",
        tags=("fast",), pinned=True, retired="it moved", calibrated=True, pause=1.5, skip="too slow", secrets=("API",),
        links=(Link("path[1]", "7", "case-1", "$.id"),),
        noise={"header.etag": (Noise("number", "7", 1, "digits", "a", assumed=True), Noise("optional"))},
        protects=("status 201",),
    ),
    case("GET /raw/7", "7", seq=2, id="case-2+raw", route="PROBE /raw", probe="raw", kind="request-probe"),
    case(
        Request(method="", target="/row", body=b'{"ID":"7"}'), "7", seq=2, id="case-2+row", route="PROBE /row",
        probe="row", kind="command-probe", writes=False,
    ),
    key_fingerprint="0123abcd",
    utc_offset=3600,
    service_offset=-7200,
    secrets=(Secret("stand-in", "credential", "API", True, True, "web"), Secret("kim", "personal")),
    places=(Place("token", "$.sha1"),),
)  # fmt: skip
CHANGES = (LedgerChange("case-1", ("aa", "bb"), "cc", ("$.id  6 → 7",)), LedgerChange("gone", ("dd",)))
ENTRIES = [
    LedgerEntry(action="reduce", changes=(LedgerChange("case-1", after="aa"),)),
    LedgerEntry(action="accept", who="tester", when=datetime(2026, 3, 1, tzinfo=UTC), why="from 7", changes=CHANGES),
]
DIGESTS = ["8eeaa50d6608e50f", "a0e0dd739f065934", "138796476db78282", "6370a3fb100eb11e"]


def contents(path):
    return {file.relative_to(path): file.read_bytes() for file in path.rglob("*.json")}


def test_the_frozen_files_are_read_and_written_again_byte_for_byte():
    read, entries = folder.read_suite(FROZEN), folder.open_suite(FROZEN).read_ledger()
    assert (read, entries) == (SUITE, ENTRIES)
    folder.write_suite(read, Path("s"))
    for entry in entries:
        folder.open_suite(Path("s")).write_entry(entry)
    assert contents(Path("s")) == contents(FROZEN)


def test_digests_are_frozen():
    assert list(map(ledger.case_digest, SUITE.cases)) == DIGESTS


def test_an_older_suite_and_its_ledger_are_migrated(monkeypatch):
    for file in shutil.copytree(FROZEN, Path("s")).rglob("*.json"):
        old = file.read_bytes().replace(b'"format": 1', b'"format": 0')
        file.write_bytes(old.replace(b'"seq"', b'"position"').replace(b'"action"', b'"verb"'))

    def rename_position(files):
        return {path: data.replace(b'"position"', b'"seq"') for path, data in files.items()}

    monkeypatch.setitem(route_files.MIGRATIONS.steps, 0, rename_position)
    monkeypatch.setitem(ledger.MIGRATIONS.steps, 0, lambda data: data.replace(b'"verb"', b'"action"'))
    assert (folder.read_suite(Path("s")), folder.open_suite(Path("s")).read_ledger()) == (SUITE, ENTRIES)


def test_migration_steps_run_in_order_from_the_version_of_the_file():
    migrations = Migrations(3, {2: lambda text: text + "3", 1: lambda text: text + "2"})
    assert [migrations.upgrade(str(version), version) for version in (1, 2, 3)] == ["123", "23", "3"]
    assert list(filter(migrations.can_read, range(5))) == [1, 2, 3]

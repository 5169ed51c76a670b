"""A suite and a ledger that use every field of format 1, against the files that the first release wrote for them."""

from datetime import UTC, datetime
from pathlib import Path

from tapedeck.model.exchange import Place
from tapedeck.model.suite import LedgerChange, LedgerEntry, Link, Noise, Secret
from tapedeck.storage.migrations import Migrations
from tapedeck.storage.suite import folder, ledger
from tapedeck.storage.suite.json_file import decode_document
from tapedeck.storage.suite.old_formats.format2 import OldRoute
from tests.kit import case, probe, request, response, suite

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
        effects=(
            probe("raw", "7", request=request("GET /raw/7")),
            probe("row", "7"),
        ),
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


def old_digests(path):
    routes = [decode_document(file, data, OldRoute) for file, data in folder.open_suite(path).route_files.items()]
    cases = sorted(((case, route.route) for route in routes for case in route.cases), key=lambda pair: pair[0].id)
    return [ledger.old_digest(*pair) for pair in cases]


def test_the_frozen_files_are_read_whole():
    assert (folder.read_suite(FROZEN), folder.open_suite(FROZEN).read_ledger()) == (SUITE, ENTRIES)


def test_digests_are_frozen():
    assert old_digests(FROZEN) == DIGESTS


def test_migration_steps_run_in_order_from_the_version_of_the_file():
    migrations = Migrations(3, {2: lambda text: text + "3", 1: lambda text: text + "2"})
    assert [migrations.upgrade(str(version), version) for version in (1, 2, 3)] == ["123", "23", "3"]
    assert list(filter(migrations.can_read, range(5))) == [1, 2, 3]

"""A suite that uses every field that format 2 adds, against its frozen files."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tapedeck.model.exchange import Dependency, Signature, SigningScheme, Timestamp
from tapedeck.model.suite import AcceptedChange, Effect, LedgerEntry, Link, Mapped, Noise, Secret
from tapedeck.storage.suite import folder
from tests.kit import NOW, case, request, response, suite
from tests.storage.suite.test_format1 import FROZEN as FORMAT_1
from tests.storage.suite.test_format1 import old_digests

FROZEN = Path(__file__).with_name("format-2-every-field")
SCHEME = SigningScheme("HOOK", "base64", "sha256", "hex", ("header.x-time", "body"), separator=".", prefix="v0:")
STATUS_CHANGE = AcceptedChange("status", "value", "400", "422", "422 is meant")
SUITE = suite(
    case(
        "POST /jobs", {"id": "j7", "took": 12, "load": 0.5, "jwt": "stand-in"}, calibrated=True,
        noise={
            "$.id": (Noise("id", pattern=r"j\d+"),),
            "$.jwt": (Noise("secret", claims=(("job", "j7"),)),),
            "$.load": (Noise("number", scope="=", pattern=r"\d+(\.\d+)?", least="0.005", most="50"),),
            "$.took": (Noise("duration", shape="ms", pattern=r"\d+", most="1200"),),
            "header.etag": (Noise("digest", shape="opaque"),),
        },
    ),
    case(
        request("GET /jobs/j7?check=ab12", headers={"X-Time": "1772357400", "X-Signature": "stand-in"}),
        response({"state": "done"}), seq=2, pending=(("$.state", "queued"), ("status", "404")),
        links=(
            Link("path[1]", "j7", "case-1", "$.id", tentative=True),
            Link("query.check", "ab12", "case-1", "$.id", derivation="sha256 hex"),
        ),
        signatures=(
            Signature("header.x-signature", "stand-in", True, SCHEME, Timestamp("header.x-time", "1772357400", 1.5)),
        ),
    ),
    case(
        "POST /pay", {}, seq=3, failing=(("MAIL", 503), ("PAY", 0)),
        effects=(
            Effect(channel="call", name="PAY", route="POST /charges",
                 request=request("POST /charges", {"ref": "j7"}),
                 response=response(status=0), started=NOW, writes=True, noise={"$.ref": (Noise("id"),)}),
            Effect(channel="call", name="MAIL", route="POST /",
                 request=request("POST /", "sent", {"X-Signature": "stand-in"}),
                 response=response(status=503), started=NOW + 1, writes=True, delay=0.25, after=0,
                 signatures=(Signature("header.x-signature", "stand-in", True, SCHEME),)),
            Effect(channel="call", name="PAY", route="GET /keys",
                 request=request("GET /keys"), response=response({"keys": []}),
                 started=NOW, shared=True),
        ),
    ),
    case(
        request("PUT /cars/1", {"due": "2026-03-04"}), response(status=400), seq=4, token_age=2.1,
        moving_dates=("$.due",), mapped=(Mapped("car", "7001", "1"),), allowed=(STATUS_CHANGE,),
    ),
    dependencies=(Dependency("PAY", "https://pay.test/v1"), Dependency("MAIL", "https://mail.test/*")),
    secrets=(Secret("stand-in", "credential", "ANN_PASSWORD", alias="PASSWORD_1"),),
    tapes=("0123456789ab",), features={"PUT /cars/1": frozenset({"0a1b2c", "3d4e5f"})}, accepted=(STATUS_CHANGE,),
)  # fmt: skip
ENTRY = LedgerEntry(
    action="accept", when=datetime.fromtimestamp(NOW, UTC), why="422 is meant", changes=(), accepted=(STATUS_CHANGE,)
)
DIGESTS = ["3223d5076b4e3352", "58f4adddbd9fd6aa", "8d6ace20307cb9bc", "dd93ab85a4b0c9a8"]


def test_the_frozen_files_are_read_whole():
    assert folder.read_suite(FROZEN) == SUITE
    assert folder.open_suite(FROZEN).read_ledger() == [ENTRY]


def test_digests_are_frozen():
    assert old_digests(FROZEN) == DIGESTS


@pytest.mark.parametrize("frozen", [FROZEN, FORMAT_1])
def test_all_that_an_old_suite_holds_is_stored_in_todays_format(frozen):
    old = folder.open_suite(shutil.copytree(frozen, Path("s")))
    old.write(old.suite)
    assert json.loads(Path("s/suite.json").read_bytes())["format"] == 3
    assert folder.read_suite(Path("s")) == old.suite
    assert folder.open_suite(Path("s")).read_ledger()[-1] == old.read_ledger()[-1]

"""Building, narrowing and checking contracts with several consumers."""

import base64
import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

import tapedeck
from tapedeck.checks.contract.format1 import decode_contract, encode_contract
from tests.checks.contract.tape_builders import call, contract, findings, narrow, report, tape, wsgi_app
from tests.kit import response, serve

FROZEN = Path(__file__).with_name("format-1")
CHECK = ("contract", "check", "c", "--report-json", "r.json")


def order(number, **changes):
    whole = {"id": number, "state": "open", "coupon": None if number % 2 else "TEA 5", "total": 4.5} | changes
    return {name: value for name, value in whole.items() if value is not ...}


def traffic(first=1, **changes):
    numbers = range(first, first + 4)
    calls = [call(who, f"GET /orders/{n}", order(n, **changes)) for who in ("web", "mobile") for n in numbers]
    return [*calls, call("web", "GET /stock?page=1", {"left": [3]})]


def consumer_names():
    return sorted(json.loads(file.read_bytes())["consumer"] for file in Path("c").iterdir())


@pytest.fixture
def built(cli):
    outcome = cli("contract", "build", tape("old.tape", *traffic()), "-o", "c")
    assert outcome.code == 0
    return outcome


def test_a_contract_counts_what_was_sent_and_got(built):
    routes = contract("web")["routes"]
    fields = routes["GET /orders/{id}"]["gets"]["200 application/json"]["fields"]
    assert fields["$.coupon"] == {"present": 4, "null": 2, "types": {"string": 2}, "formats": {"text": 2}}
    assert fields["$.state"]["values"] == {"open": 4}
    assert routes["GET /stock"]["sends"]["query.page"]["formats"] == {"digits": 1}
    assert list(contract("mobile")["routes"]) == ["GET /orders/{id}"]
    assert "not what it reads" in built.stdout


def test_a_build_writes_the_frozen_file_and_a_check_reads_it(cli, built):
    assert Path("c/web.json").read_bytes() == (FROZEN / "web.json").read_bytes()
    assert cli("contract", "check", FROZEN, "--tape", "old.tape").code == 0
    assert cli("contract", "check", FROZEN, "--tape", tape("new.tape", *traffic(total=...))).code == 1


@pytest.mark.parametrize("file", sorted(FROZEN.iterdir()), ids=lambda file: file.name)
def test_a_frozen_file_is_written_again_byte_for_byte(file):
    assert encode_contract(decode_contract(file, file.read_bytes())) == file.read_bytes()


def test_deleting_the_line_of_a_field_drops_all_that_is_below_it(cli, built):
    lines = Path("c/web.json").read_text().splitlines()
    Path("c/web.json").write_text("\n".join(line for line in lines if '"$.left":' not in line))
    assert cli(*CHECK, "--tape", tape("new.tape", call("web", "GET /stock?page=1", {"left": ["3"]}))).code == 0
    assert findings() == {("$.left", "absent → array"): {"web": "compatible"}}


def test_a_file_saved_by_another_editor_reads_the_same(cli, built):
    file = Path("c/web.json")
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert cli(*CHECK, "--tape", "old.tape").code == 0


def jwt(**claims):
    payload = base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
    return {"Authorization": f"Bearer eyJhbGciOiJIUzI1NiJ9.{payload}.c2lnbmF0dXJlLXRleHQ"}


def basic(login):
    return {"Authorization": "Basic " + base64.b64encode(login.encode()).decode()}


@pytest.mark.parametrize(
    ("senders", "flags", "names"),
    [
        (
            [({"X-App": "a"}, "x"), ({"X-App": "../b"}, ""), ({}, "")],
            ["--consumer-header", "x-APP"],
            ["../b", "a", "lib"],
        ),
        ([({}, "billing"), ({}, "client-0a1b2c3d")], [], ["billing", "lib"]),
        ([(jwt(azp="a", sub="1"), ""), (jwt(azp="a", sub="2"), ""), (jwt(azp="b", sub="1"), "")], [], ["a", "b"]),
        ([(basic("cron:Hx7-pass-word"), ""), (basic("etl:Qm2-pass-word"), "")], [], ["cron", "etl"]),
        ([(jwt(sub=str(n)), "") for n in range(30)], [], ["lib"]),
        (
            [({"User-Agent": "Mozilla/5.0 (X11)"}, ""), ({"User-Agent": "lib/2.0"}, ""), ({}, "")],
            [],
            ["browser", "lib"],
        ),
    ],
    ids=["header", "label", "jwt", "login", "end users", "agent"],
)
def test_consumers_are_told_apart_alike_when_building_and_checking(cli, senders, flags, names):
    tape("t.tape", *(call("lib", "GET /a", {"a": 1}, headers, client=label) for headers, label in senders))
    assert cli("contract", "build", "t.tape", "-o", "c", *flags).code == 0
    assert consumer_names() == names
    assert cli(*CHECK, "--tape", "t.tape").code == 0
    assert [case["verdict"] for case in report()["cases"]] == ["pass"] * len(names)


def test_api_keys_name_consumers_without_leaking_and_session_tokens_do_not(cli):
    keys, tokens = ["Kx81mQp2Lw7zT4vb", "Zr55nYc9Hd3sA6ue"], ["Se55ion1Tk9qWm2x", "Se55ion2Pb4rLn7y"]
    calls = [call("lib", "GET /a", {"api_key": key}, {"X-Api-Key": key}) for key in keys for _ in range(3)]
    for token in tokens:
        calls += [
            call("lib", "POST /login", {"token": token}),
            call("lib", "GET /a", {}, {"Authorization": f"Bearer {token}"}),
        ]
    assert cli("contract", "build", tape("t.tape", *calls), "-o", "c").code == 0
    assert [name[:4] for name in consumer_names()] == ["key-", "key-", "lib"]
    assert not any(secret in file.read_text() for file in Path("c").iterdir() for secret in keys + tokens)


def test_narrowing_spares_a_consumer_and_survives_a_rebuild(cli, built):
    uses = {"GET /orders/*": ["$.id", "$.total"]}
    narrow("mobile", uses)
    assert "--force" in cli("contract", "build", "old.tape", "-o", "c").stderr
    assert cli("contract", "build", "old.tape", "-o", "c", "--force").code == 0
    assert contract("mobile")["uses"] == uses
    tape("new.tape", *traffic(71, coupon=..., gift=True))
    assert cli(*CHECK, "--tape", "new.tape").code == 1
    assert findings() == {
        ("$.coupon", "null or string → absent"): {"web": "breaks", "mobile": "unused"},
        ("$.gift", "absent → boolean"): {"web": "compatible", "mobile": "compatible"},
    }
    assert cli(*CHECK, "--tape", "new.tape", "--consumer", "mobile").code == 0
    assert cli(*CHECK, "--tape", tape("new.tape", *traffic(total="4.50")), "--consumer", "mobile").code == 1


def test_the_table_is_in_every_format(cli, built):
    narrow("mobile", {"*": ["$.id"]})
    flags = ("--report-html", "r.html", "--report-junit", "r.xml", "--report-markdown", "r.md")
    outcome = cli(*CHECK, "--tape", tape("new.tape", *traffic(total=None)), *flags)
    for text in (outcome.stdout, ElementTree.parse("r.xml").findtext(".//system-out")):
        assert [line.split()[:3] for line in text.splitlines()[:2]] == [
            ["mobile", "web", "finding"],
            ["unused", "breaks", "$.total"],
        ]
    assert [test.get("name") for test in ElementTree.parse("r.xml").iterfind(".//failure/..")] == [
        "web: GET /orders/{id}"
    ]
    assert "| unused | breaks | `$.total  number → null` |" in Path("r.md").read_text()
    assert '"effects":["unused","breaks"]' in Path("r.html").read_text()


def test_what_a_consumer_has_started_to_send_is_compatible(cli, built):
    calls = [
        call("web", "GET /stock?page=1&size=5", {"left": [1]}),
        call("web", "GET /stock?page=2", response(status=304), {"If-None-Match": '"a"'}),
        call("web", "GET /orders/stats", {"count": 1}),
    ]
    assert cli(*CHECK, "--tape", tape("new.tape", *calls)).code == 0
    paths = {"request query.size", "request header.if-none-match", "status", "GET /orders/stats"}
    assert {path for path, _ in findings()} == paths


def test_new_slugs_fall_into_the_stored_route(cli):
    old = (call("web", f"GET /products/{sku}", {"sku": sku}) for sku in ("tea", "mug", "pot", "cup", "jar"))
    cli("contract", "build", tape("old.tape", *old), "-o", "c")
    assert cli(*CHECK, "--tape", tape("new.tape", call("web", "GET /products/tray", {}))).code == 1
    assert report()["findings"][0]["cases"] == ["web: GET /products/{id}"]


def test_unreached_routes_are_unchecked_and_nothing_checked_is_no_pass(cli, built):
    assert cli(*CHECK, "--tape", tape("new.tape", traffic()[-1])).code == 0
    assert [(row["effects"], row["subject"]) for row in report()["table"]["rows"]] == [
        (["unchecked"] * 2, "GET /orders/{id}")
    ]
    outcome = cli(*CHECK, "--tape", tape("new.tape", call("other", "GET /orders/1", {})))
    assert (outcome.code, "nothing was checked" in outcome.stderr) == (2, True)
    assert "without a contract: other" in outcome.stdout


def service(**changes):
    def answer(received):
        return {"left": [9]} if "stock" in received.target else order(int(received.target[8:]) + 50, **changes)

    return serve(answer)


def test_a_replay_is_checked_for_shape_for_every_consumer_of_a_route(cli, built):
    cli("reduce", "old.tape", "-o", "suite")
    with service() as server:
        assert cli(*CHECK, "--suite", "suite", "--target", server.url).code == 0
    with service(total="4.50") as server:
        assert cli(*CHECK, "--suite", "suite", "--target", server.url).code == 1
    assert findings() == {("$.total", "number → string"): {"web": "breaks", "mobile": "breaks"}}
    assert cli(*CHECK, "--suite", "suite", "--target", server.url).code == 3


def test_a_case_that_now_gets_another_of_the_known_statuses_breaks(cli):
    tape("t.tape", call("web", "GET /orders/1", {}), call("web", "GET /orders/2", response({}, 404)))
    cli("contract", "build", "t.tape", "-o", "c")
    cli("reduce", "t.tape", "-o", "suite")
    with serve(lambda _: {}) as server:
        assert cli(*CHECK, "--suite", "suite", "--target", server.url).code == 1
    assert findings() == {("status", "404 → 200"): {"web": "breaks"}}


def test_a_case_that_asks_for_fewer_fields_is_not_used_for_other_consumers(cli):
    tape("t.tape", call("web", "GET /a", {"x": 1, "y": 2}), call("mobile", "GET /a?only=x", {"x": 1}))
    cli("contract", "build", "t.tape", "-o", "c")
    cli("reduce", "t.tape", "-o", "suite")
    with serve(lambda received: {"x": 5} if "only" in received.target else {"x": 5, "y": 6}) as server:
        assert cli(*CHECK, "--suite", "suite", "--target", server.url).code == 0


def test_what_another_consumer_always_got_is_no_finding_on_the_same_build(cli):
    answers = {"/a/1": {"x": 1, "note": "hi", "gift": True}, "/a/2": {"x": 2, "note": None}}
    tape("t.tape", call("web", "GET /a/1", answers["/a/1"]), call("mobile", "GET /a/2", answers["/a/2"]))
    cli("contract", "build", "t.tape", "-o", "c")
    cli("reduce", "t.tape", "-o", "suite", "--keep-all")
    for added, expected in (({}, {}), ({"y": 1}, {("$.y", "absent → integer"): {"mobile": "compatible"}})):
        with serve(lambda received, added=added: answers[received.target] | added) as server:
            assert cli(*CHECK, "--suite", "suite", "--target", server.url, "--consumer", "mobile").code == 0
        assert findings() == expected


def test_the_findings_of_a_replay_name_consumers(cli, built):
    narrow("mobile", {"GET /orders/{id}": ["$.total"]})
    cli("reduce", "old.tape", "-o", "suite")
    with service() as server:
        outcome = cli("replay", "suite", "--target", server.url, "--contracts", "c", "--report-json", "r.json")
        assert cli("replay", "suite", "--target", server.url, "--contracts", "nowhere").code == 2
    touched = {each["path"]: each["consumers"] for each in report()["findings"]}
    assert touched == {"$.id": {"mobile": "unused", "web": "touches"}, "$.left[0]": {"web": "touches"}}
    assert "touches web; unused by mobile" in outcome.stdout


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "has format 2"),
        ('"calls": 4,', '"calls": 4', "web.json:10: not valid JSON"),
        ('"null": 2', '"null": "two"', "web.json:26: GET /orders/{id} > 200 application/json > $.coupon: "),
        ('{"number": 4}', '{"float": 4}', "> $.total: "),
        ('"$.total"', '"total"', '"total" is not an address'),
        ('"uses": {}', '"use": {}', 'unknown field "use"'),
        ('"uses": {}', '"uses": {"GET /stock": "$.left"}', "web.json:6: GET /stock: "),
        ('"uses": {}', '"uses": {"GET /stock": ["$.lef"]}', "did you mean $.left?"),
        ('"uses": {}', '"uses": {"GET /stok": []}', "did you mean GET /stock?"),
        ('"consumer": "web"', '"consumer": "mobile"', "two contracts for mobile"),
    ],
)
def test_a_malformed_contract_gets_an_error_with_its_place(cli, built, old, new, message):
    Path("c/web.json").write_text(Path("c/web.json").read_text().replace(old, new))
    outcome = cli(*CHECK, "--tape", "old.tape")
    assert outcome.code == 2
    assert message in outcome.stderr


def test_bad_usage_is_refused(cli, built):
    assert "either --tape" in cli(*CHECK).stderr
    assert "did you mean web?" in cli(*CHECK, "--tape", "old.tape", "--consumer", "webb").stderr
    assert (
        "no request has the header" in cli("contract", "build", "old.tape", "-o", "d", "--consumer-header", "X").stderr
    )
    shutil.rmtree("c")
    assert "no such folder" in cli(*CHECK, "--tape", "old.tape").stderr


def test_contracts_are_built_and_checked_from_python():
    progress = []
    result = tapedeck.build_contracts(tape("old.tape", *traffic()), "c", on_progress=progress.append)
    assert [(each.file, each.calls) for each in result.contracts] == [
        (Path("c/mobile.json"), {"GET /orders/{id}": 4}),
        (Path("c/web.json"), {"GET /orders/{id}": 4, "GET /stock": 1}),
    ]
    assert progress[-1].done == 9
    checked = tapedeck.check_contracts("c", tapes=tape("new.tape", *traffic(total=...)), consumer="web")
    assert [(each.path, each.consumers) for each in checked.findings] == [("$.total", {"web": "breaks"})]
    narrow("web", {"GET /stock": ["$.left"]})
    result = tapedeck.build_contracts([tape("web.tape", traffic()[0])], "c", force=True)
    assert result.not_rebuilt == ["mobile"]
    assert result.uses_errors == ['c/web.json:7: "uses" names no route of the contract: GET /stock']


def test_an_app_in_this_process_is_checked_against_contracts(cli, built):
    cli("reduce", "old.tape", "-o", "suite")
    app = wsgi_app(lambda path: {"left": [9]} if path == "/stock" else order(2, total="4.50"))
    checked = tapedeck.check_contracts("c", suite="suite", app=app)
    assert [(each.path, each.example.words) for each in checked.findings] == [("$.total", "number → string")]
    with pytest.raises(tapedeck.TapedeckError, match="one kind of traffic"):
        tapedeck.check_contracts("c", tapes="old.tape", app=app)
    with pytest.raises(tapedeck.TapedeckError, match="is no split"):
        tapedeck.check_contracts("c", suite="suite", app=app, split="both")

from pathlib import Path

from tapedeck.model.exchange import NOT_CAPTURED
from tapedeck.storage.tape.file import Tape
from tests.capture.importers.capture_builders import har, har_entry, payload, saved

BROWSED = har(
    har_entry("https://shop.test/cart"),
    har_entry("https://shop.test/app.js"),
    har_entry("https://cdn.test/font.woff2"),
    har_entry("https://shop.test/late", response={"status": 0}),
)


def targets():
    return [exchange.request.target for exchange in Tape(Path("t.tape"))]


def test_a_browser_capture_of_one_service_needs_no_flag(cli):
    outcome = cli("import", saved(BROWSED, "site.json"), "-o", "t.tape")
    assert (outcome.code, targets()) == (0, ["/cart", "/app.js"])
    assert outcome.stdout.splitlines()[1:] == [
        "hosts imported (--skip-assets leaves out what is static):",
        "  shop.test       2  (1 static)",
        "hosts left out (--host takes one in):",
        "  cdn.test       1  (1 static)",
        "1 skipped: no response (first: site.json, entry 4)",
    ]
    assert "next: tapedeck reduce t.tape" in outcome.stderr


def test_assets_can_be_left_out(cli):
    outcome = cli("import", saved(BROWSED), "-o", "t.tape", "--skip-assets")
    assert targets() == ["/cart"]
    assert "2 skipped: a static asset" in outcome.stdout


def test_two_services_need_a_choice(cli):
    file = saved(har(har_entry("http://a.test/a"), har_entry("http://b.test/b")))
    outcome = cli("import", file, "-o", "t.tape")
    assert (outcome.code, Path("t.tape").exists()) == (2, False)
    assert "b.test" in outcome.stderr
    assert (cli("import", file, "-o", "t.tape", "--host", "b.test").code, targets()) == (0, ["/b"])


def test_an_existing_tape_needs_append_or_force(cli):
    command = "import", saved(har(har_entry())), "-o", "t.tape"
    assert [cli(*command, *flags).code for flags in ([], [], ["--append"])] == [0, 2, 0]
    assert targets() == ["/a", "/a"]
    assert (cli(*command, "--force").code, targets()) == (0, ["/a"])


def test_a_capture_without_responses_becomes_a_tape_of_requests(cli):
    outcome = cli("import", saved(payload(1, "a", b"GET /teas HTTP/1.1\r\nHost: a\r\n\r\n")), "-o", "t.tape")
    assert outcome.code == 0 and "sanitizer failed" not in outcome.stderr
    assert [(each.request.target, each.response) for each in Tape(Path("t.tape"))] == [("/teas", NOT_CAPTURED)]

import shlex
from pathlib import Path

from tests.kit import case, response, serve, suite, write_suite
from tests.report.runs import BROKEN_WRITE, HOSTILE, MIXED, replay


def headlines(outcome):
    return [line for line in outcome.stdout.splitlines() if line.startswith("✗")]


def test_the_cause_comes_first_and_once(cli):
    outcome = replay(cli, MIXED)
    status, coupon = headlines(outcome)
    assert coupon.startswith(
        "✗ $.coupon  null → absent   also at $.orders[*].coupon   2 cases · GET /order, GET /orders"
    )
    assert status.startswith("✗ status  200 → 404")
    assert "! error" in outcome.stdout
    assert "1 passed, 3 failed, 1 in error" in outcome.stdout


def test_a_finding_keeps_its_id_in_any_selection(cli):
    selections = ((), ("--case", "case-2"), ("--case", "case-3"))
    assert len({headlines(replay(cli, MIXED[:3], *flags))[0].split()[-1] for flags in selections}) == 1


def test_fields_that_only_share_a_name_are_apart(cli):
    golden, live = ({"shop": {"name": name}, "owner": {"name": name}} for name in "ab")
    assert len(headlines(replay(cli, [("GET /", golden, live)]))) == 2


def test_the_place_is_the_line_of_the_golden_value(cli):
    golden = response({"a": 1, "list": [{"n": 5}, {"n": 77}]}, headers={"X-Mode": "fast"})
    pairs = [
        ("GET /a", golden, response({"a": 1, "list": [{"n": 5}, {"n": 78}]}, headers={"X-Mode": "fast"})),
        ("GET /b", golden, response({"a": 1, "list": [{"n": 5}, {"n": 77}]}, headers={"X-Mode": "slow"})),
        ("GET /c", "one\ntwo\nthree", "one\nTWO\nthree"),
    ]
    places = [line.split()[1].split(":") for line in replay(cli, pairs).stdout.splitlines() if "   suite/" in line]
    lines = [Path(file).read_text().splitlines()[int(number) - 1].strip(" ,") for file, number in places]
    assert lines == ['"n": 77', '"X-Mode: fast"', '"two"']


def test_a_band_says_how_it_was_used(cli):
    Path("tapedeck.toml").write_text('[[band]]\npath = "$.a"\nabs = 4\n[[band]]\npath = "$.b"\nabs = 4\n')
    outcome = replay(cli, [("GET /", {"a": 1, "b": 1}, {"a": 2, "b": 1})])
    assert "$.a (±4): 1 value moved, by up to 25% of it" in outcome.stdout
    assert "$.b (±4): no value moved within it" in outcome.stdout


def test_a_green_replay_names_the_next_step(cli):
    assert "next: tapedeck audit suite" in replay(cli, MIXED[:1]).stderr


def test_text_cannot_drive_the_terminal(cli):
    stdout = replay(cli, HOSTILE).stdout
    assert "[red]x[/red]" in stdout
    assert all(line.isprintable() and not line.startswith("::") for line in stdout.split("\n"))


def test_the_rerun_line_judges_that_case_again(cli):
    folder = Path("it's a $suite")
    write_suite(suite(case("GET /a", {"n": 1}), case("GET /b", {"n": 2}, 2)), folder)
    with serve(lambda asked: {"n": 1}) as server:
        stdout = cli("replay", folder, "--target", server.url).stdout
        _, _, *words = shlex.split(next(line for line in stdout.splitlines() if "rerun" in line))
        again = cli(*words)
    assert again.code == 1
    assert "0 passed, 1 failed" in again.stdout
    assert server.requests[-1].target == "/b"


def test_what_follows_from_a_failed_write_is_listed_under_it_with_the_message_of_the_service(cli):
    lines = [
        line for line in replay(cli, BROKEN_WRITE).stdout.splitlines() if "✗" in line or "↳" in line or "said" in line
    ]
    starts = [
        "✗ status  201 → 500",
        '    the service said: {"error": "no such shelf"}',
        "    ↳ blocked",
        "    ↳ $.count",
        "✗ $.count",
    ]
    assert [line[: len(start)] for line, start in zip(lines, starts, strict=True)] == starts
    assert "GET /mugs" in lines[-1]


def test_a_changed_element_prints_as_markup(cli):
    golden, live = (
        response(f"<order>{inner}<n>1</n></order>", headers={"Content-Type": "application/xml"})
        for inner in ('<item sku="a&amp;b">x<b>y</b>z</item>', "")
    )
    assert '<item sku="a&amp;b">x<b>y</b>z</item> → absent' in replay(cli, [("GET /", golden, live)]).stdout


def test_a_rerun_leaves_out_what_the_settings_give(cli):
    write_suite(suite(case("GET /", {"a": 1})), Path("suite"))
    with serve(lambda _: {"a": 2}) as server:
        Path("tapedeck.toml").write_text(f'target = "{server.url}"\nready = "/"\n')
        outcome = cli("replay", "suite", "--target", server.url, "--reset", "true")
    assert "rerun  tapedeck replay suite --reset true --case case-1\n" in outcome.stdout

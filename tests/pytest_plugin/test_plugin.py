"""Each test runs pytest once more, which finds the plugin by its entry point."""

import io
import re
from contextlib import redirect_stdout
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.kit import case, free_port, serve, suite, write_suite
from tests.replay.replay_on_server import lines

CASES = (
    case("POST /cart", {"n": 1}, 1),
    case("GET /cart", {"n": 1}, 2, tags=("fast-core", "skip")),
    case("POST /cart", {"n": 2}, 3),
    case("GET /total", {"n": 9}, 4),
    case("GET /gone", seq=5, skip="not seeded"),
    case("GET /hidden", seq=6, split="holdout"),
)


@pytest.fixture
def shop():
    write_suite(suite(*CASES), Path("tapes/shop"))
    with serve(lambda _: {"n": sum(each.method == "POST" for each in server.requests)}) as server:
        yield server


def run_pytest(*argv):
    """The output, and what became of each item. The plugin that is left out collects garbage for half a second."""
    with redirect_stdout(io.StringIO()) as output:
        pytest.main(
            [
                "-p",
                "no:unraisableexception",
                "--strict-markers",
                "--assert=plain",
                "--capture=no",
                "--junit-xml=r.xml",
                *argv,
            ]
        )
    items = ElementTree.parse("r.xml").iter("testcase")
    return output.getvalue(), {item.get("name"): "".join(child.tag for child in item) or "passed" for item in items}


def test_under_xdist_the_suite_is_sent_once_and_in_order(shop):
    output, items = run_pytest("-n", "2", "--tapedeck-target", shop.url)
    assert lines(shop.requests) == ["POST /cart", "GET /cart", "POST /cart", "GET /total"]
    assert [items.pop(f"case-{n}") for n in range(1, 6)] == ["passed"] * 3 + ["failure", "skipped"] and not items
    assert "$.n  9 → 2" in output and "tapes/shop/get-total.json:" in output and "--case case-4" in output
    assert output.count("tapes/shop: 3 passed, 1 failed") == output.count("the holdout is closed: 1 case") == 1


def test_an_open_holdout_is_counted_apart(shop):
    output, _ = run_pytest("--tapedeck-target", shop.url, "--tapedeck-split", "all")
    assert "tapes/shop: canary: 3 passed, 1 failed, 1 skipped; holdout: 0 passed, 1 failed" in output


def test_markers_and_keywords_select_and_earlier_writes_are_still_sent(shop):
    Path("tapedeck.toml").write_text(f'target = "{shop.url}"')
    assert run_pytest("-m", "tapedeck and fast_core", "-k", "/cart")[1] == {"case-2": "passed"}
    assert lines(shop.requests) == ["POST /cart", "GET /cart"]


def test_a_suite_without_a_service_is_left_alone(shop):
    assert run_pytest()[1] == {}


def test_a_dead_target_is_an_error_without_a_traceback(shop):
    output, items = run_pytest("tapes/shop", "-k", "total", "--tapedeck-target", f"http://127.0.0.1:{free_port()}")
    assert items == {"case-4": "error"} and "cannot be reached" in output and ".py:" not in output


@pytest.mark.parametrize("flag", ["--setup-plan", "--setup-only", "--collect-only"])
def test_a_run_that_calls_no_test_sends_nothing(shop, flag):
    output, _ = run_pytest(flag, "--tapedeck-target", shop.url)
    assert "case-1" in output and not shop.requests


def test_recorded_text_cannot_control_the_terminal_or_the_log(shop, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    text = "\x1b[2J##[error]\n::error::x"
    cases = case("GET /a", {text: text}, route=f"GET /{text}"), case("GET /b", seq=2, skip=text)
    write_suite(suite(*cases), Path("odd"))
    output, items = run_pytest("odd", "-rA", "-vv", "--tapedeck-target", shop.url)
    assert items == {"case-1": "failure", "case-2": "skipped"} and "error]" in output
    assert not re.search(r"\x1b\[2J|##\[|^\s*::", output, re.MULTILINE)


def test_an_app_can_be_named_in_the_ini_file(shop):
    Path("pytest.ini").write_text("[pytest]\ntapedeck_app = inner_shop:make()\npythonpath = .\n")
    app = "lambda environ, start: start('200 OK', [('Content-Type', 'application/json')]) and [b'{\"n\": 1}']"
    Path("inner_shop.py").write_text(f"def make():\n    return {app}\n")
    assert run_pytest("-k", "case-2")[1] == {"case-2": "passed"} and not shop.requests


@pytest.fixture
def own_test():
    Path("test_own.py").write_text("def test_own(): pass")


@pytest.mark.parametrize("content", [b'{"format": 1, "tests": []}', b'{"format": "junit"', b"\xff"])
def test_the_suite_json_of_another_tool_is_left_alone(own_test, content):
    Path("suite.json").write_bytes(content)
    Path("tapedeck.toml").write_text('target = "http://127.0.0.1:1"')
    assert run_pytest("--import-mode=importlib", ".")[1] == {"test_own": "passed"}


def test_a_damaged_suite_that_is_named_is_an_error(shop):
    Path("tapes/shop/suite.json").write_text("<<<<<<< HEAD")
    assert list(run_pytest("tapes/shop")[1].values()) == ["error"]


def test_broken_settings_fail_only_a_run_that_names_the_suite(shop, own_test):
    Path("tapedeck.toml").write_text("target = ")
    output, items = run_pytest("--import-mode=importlib", "-W", "error")
    assert sorted(items.values()) == ["passed", "skipped"] and "suite.json: Skipped: tapedeck.toml" in output
    assert run_pytest("tapes/shop", "-k", "total")[1] == {"case-4": "error"}


@pytest.mark.parametrize("plugin", ["terminal", "xdist", "cacheprovider", "tapedeck"])
def test_other_plugins_can_be_switched_off(shop, own_test, plugin):
    assert run_pytest("--import-mode=importlib", "-p", f"no:{plugin}")[1] == {"test_own": "passed"}

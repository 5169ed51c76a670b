"""The page, opened from its file in a real browser."""

import os
from pathlib import Path

import pytest
from msgspec.structs import replace
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from tapedeck.model.suite import Noise
from tapedeck.report.json_report import read_report
from tapedeck.report.writers import write_reports
from tests.report.browser import chromium, is_installed
from tests.report.runs import HOSTILE, MIXED, replay

pytestmark = pytest.mark.skipif(
    not is_installed() and not os.environ.get("CI"), reason="needs chromium and chromedriver on the PATH"
)


@pytest.fixture(scope="module")
def browser():
    with chromium() as driver:
        yield driver


class Page:
    def __init__(self, browser):
        self.browser = browser
        browser.get(Path("r.html").resolve().as_uri())

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def texts(self, selector):
        return [node.text for node in self.all(selector)]

    def one(self, selector):
        return WebDriverWait(self.browser, 10, 0.02).until(lambda _: self.all(selector))[0]

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()


@pytest.fixture
def opened(cli, browser):
    def open_page(pairs, **fields):
        replay(cli, pairs, "--report-html", "r.html", "--report-json", "r.json", **fields)
        return Page(browser)

    yield open_page
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.get_log("browser") == []


def test_findings_come_first_and_filters_narrow_the_page(opened):
    page = opened(MIXED)
    assert page.texts("section:not([hidden]) > h2")[:2] == ["Findings", "Routes"]
    assert page.texts("#findings > details > summary .name") == ["$.coupon", "status"]
    assert len(page.all("#latency .chart")) == 4
    page.one("#filters [value=pass]").click()
    assert (page.texts("#cases .name"), page.all("#findings details")) == (["case-1"], [])
    page.one("#clear").click()
    page.one("#routes [value='GET /gone']").click()
    assert page.texts("#cases .name") == ["case-4"]
    assert page.texts("#findings > details > summary .name") == ["status"]


def test_the_keyboard_is_enough(opened):
    page = opened(MIXED)
    page.press("/", "COUPON")
    assert page.texts("#cases .name") == ["case-2", "case-3"]
    page.press(Keys.ESCAPE, "/", "404", Keys.TAB, "j", Keys.ENTER)
    assert page.one("#findings [open] tr.changed").text.split() == ["status", "200", "404"]
    page.press(Keys.ESCAPE)
    assert page.one("#count").text == "5 of 5"


def test_noise_is_dimmed_in_light_and_in_dark(opened):
    golden, live = '{"id": "a1", "n": 9007199254740993}', '{"id": "b2", "n": 9007199254740992}'
    page = opened([("GET /", golden, live)], noise={"$.id": (Noise("id"),)})
    assert page.one("tr.changed").text.split() == ["$.n", "9007199254740993", "9007199254740992"]
    colours = []
    for _ in range(2):
        colours += [page.one(f"tr.{mark}").value_of_css_property("color") for mark in ("same", "loose")]
        page.one("#theme").click()
    assert len(set(colours)) == 4


def test_text_stays_text(opened):
    page = opened(HOSTILE)
    assert "</script><b id=made>]]> &amp;" in page.one("#findings table").text
    assert "\\u202e" in page.one("#findings table").text
    assert page.all("#made") == []


def test_ten_thousand_cases_are_built_a_page_at_a_time(opened, browser):
    opened(MIXED)
    report = read_report(Path("r.json"))
    report.cases += [
        replace(report.cases[n % 2], id=f"more-{n}", route=f"GET /{n % 500}", rows=()) for n in range(9995)
    ]
    write_reports(report, {"html": Path("r.html")})
    page = Page(browser)
    assert browser.execute_script("return document.querySelectorAll('*').length") < 2000
    page.one("#cases > button").click()
    assert len(page.all("#cases > details")) == 120
    page.press("/", "more-9994")
    assert (page.one("#count").text, page.texts("#cases .name")) == ("1 of 10,000", ["more-9994"])

"""How the HTML report's time in Chromium grows from 100 to 10,000 cases: `python -m tests.bench.report_page`."""

from pathlib import Path
from tempfile import TemporaryDirectory

from tapedeck.model.verdict import Difference, Result, Run, Tally
from tapedeck.report.build import ReportContext, build_report
from tapedeck.report.files.writers import write_reports
from tapedeck.verdict.compare.group_findings import group_findings
from tests.kit import case, sanitized
from tests.report.browser import chromium

SEARCH = """
    const began = performance.now(), search = document.getElementById("search");
    search.value = "field_7";
    search.dispatchEvent(new Event("input"));
    document.body.offsetHeight;
    return [performance.getEntriesByType("navigation")[0].loadEventEnd, performance.now() - began];
"""


def result(n):
    """Every other case fails."""
    field = f"field_{n % 50}"
    differences = (Difference(f"$.{field}", "value", n, n + 1),) if n % 2 else ()
    golden = case(f"GET /r{n % 200}", {field: n}, n + 1)
    return Result(golden, "fail" if n % 2 else "pass", differences, live=sanitized(golden.request, {field: n + n % 2}))


def measure(browser, count, page):
    results = tuple(map(result, range(count)))
    run = Run(target="http://127.0.0.1:8000", results=results, findings=group_findings(results), tally=Tally())
    write_reports(build_report(run, ReportContext(["tapedeck", "replay", "suite"])), {"html": page})
    browser.get(page.as_uri())
    load, search = browser.execute_script(SEARCH)
    print(f"{count:6,} cases   {page.stat().st_size / 1e6:4.1f} MB   load {load:4.0f} ms   search {search:3.0f} ms")


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chromium() as driver:
        for size in (100, 100, 10_000):  # the first warms the browser up
            measure(driver, size, Path(folder, f"{size}.html"))

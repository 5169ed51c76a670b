"""Find the suites that a run of pytest asks for, and print their summaries. Only such a suite loads the engine."""

import re
import shutil
import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any, NoReturn

import pytest

from tapedeck.pytest_plugin import option

SHARED_FOLDER_KEY = "tapedeck_shared"
"""The key in an xdist worker's input for the folder that all workers share."""
SUMMARY_LINES = pytest.StashKey[list[str]]()
"""The summary of the suite's whole run, stashed on each of its items."""

_FOLDER = pytest.StashKey[str]()
_SUMMARY_SENT = pytest.StashKey[bool]()
_INDEX = "suite.json"
_ROUTE_FILE = re.compile(rb'"route":\s*"[^"]*",\s*"cases":')


class _SkippedSuite(pytest.File):
    reason = ""

    def collect(self) -> NoReturn:
        pytest.skip(self.reason)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """Collect a suite if it was named on the command line, or if a service is configured."""
    if file_path.name != _INDEX or not _is_suite(file_path):
        return None
    named = parent.session.isinitpath(file_path) or parent.session.isinitpath(file_path.parent)
    if not (named or option(parent.config, "target") or option(parent.config, "app")):
        try:
            from tapedeck.storage.config.settings import load_settings

            if not load_settings().target:
                return None
        except Exception as error:  # nothing shows that this run wants the suite, so it must go on
            from tapedeck.report.text.escaping import escape_for_log

            skipped = _SkippedSuite.from_parent(parent, path=file_path)
            skipped.reason = escape_for_log(str(error))
            return skipped
    from tapedeck.pytest_plugin.items import SuiteFile

    return SuiteFile.from_parent(parent, path=file_path)


def _is_suite(index: Path) -> bool:
    """Whether this `suite.json` is tapedeck's and not another tool's. It is not parsed, since it may be damaged."""
    try:
        if b'"key_fingerprint"' in index.read_bytes():
            return True
        return any(_ROUTE_FILE.search(file.read_bytes()) for file in index.parent.glob("*.json") if file.is_file())
    except OSError:
        return False


@pytest.hookimpl(hookwrapper=True)  # `wrapper` needs pluggy 1.1
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any]:
    """Attach the summary to the first report of each suite, since only reports leave an xdist worker."""
    outcome = yield
    if SUMMARY_LINES in item.stash and item.parent and _SUMMARY_SENT not in item.parent.stash:
        item.parent.stash[_SUMMARY_SENT] = True
        outcome.get_result().tapedeck = item.stash[SUMMARY_LINES]


def pytest_terminal_summary(terminalreporter: Any) -> None:
    reports = (report for group in terminalreporter.stats.values() for report in group)
    runs = ["\n".join(report.tapedeck) for report in reports if getattr(report, "tapedeck", None)]
    for report in terminalreporter.stats.get("skipped", ()):
        if report.when == "collect" and report.nodeid.endswith(_INDEX):
            runs.append(f"{report.nodeid}: {report.longrepr[2]}")
    if runs:
        terminalreporter.section("tapedeck")
        terminalreporter.line("\n".join(dict.fromkeys(runs)))


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    config = node.config
    if _FOLDER not in config.stash:
        config.stash[_FOLDER] = folder = tempfile.mkdtemp(prefix="tapedeck-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    node.workerinput[SHARED_FOLDER_KEY] = config.stash[_FOLDER]

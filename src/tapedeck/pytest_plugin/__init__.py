"""Collect the cases of a suite as pytest items.

Every run of pytest loads this module, so it imports the rest of tapedeck only once it has met a suite.
"""

import shutil
import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

SHARED_FOLDER_KEY = "tapedeck_shared"
"""The key in an xdist worker's input for the folder that all workers share."""
SUMMARY_LINES = pytest.StashKey[list[str]]()
"""The summary of the suite's whole run, stashed on each of its items."""

_OPTIONS = {
    "target": ("URL", "where the service listens"),
    "start": ("COMMAND", "runs the service in the foreground, with fresh state"),
    "ready": ("PATH", "answers below 500 once the service is up"),
    "reset": ("COMMAND", "gives a running service fresh state"),
    "app": ("MODULE:NAME", "an ASGI or WSGI app to replay on in this process; MODULE:NAME() calls a factory"),
    "split": ("SPLIT", "canary (the default), holdout or all"),
}
_FOLDER = pytest.StashKey[str]()
_SUMMARY_SENT = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tapedeck")
    for name, (metavar, help) in _OPTIONS.items():
        group.addoption(f"--tapedeck-{name}", metavar=metavar, help=help)
        parser.addini(f"tapedeck_{name}", help)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "tapedeck: a case of a tapedeck suite")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.name != "suite.json":
        return None
    from tapedeck.pytest_plugin.items import make_collector

    return make_collector(file_path, parent)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Attach the summary to the first report of each suite, since only reports leave an xdist worker."""
    report = yield
    if SUMMARY_LINES in item.stash and item.parent and _SUMMARY_SENT not in item.parent.stash:
        item.parent.stash[_SUMMARY_SENT] = True
        vars(report)["tapedeck"] = item.stash[SUMMARY_LINES]
    return report


def pytest_terminal_summary(terminalreporter: Any) -> None:
    reports = (report for group in terminalreporter.stats.values() for report in group)
    if runs := dict.fromkeys("\n".join(report.tapedeck) for report in reports if getattr(report, "tapedeck", None)):
        terminalreporter.section("tapedeck")
        terminalreporter.line("\n".join(runs))


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    config = node.config
    if _FOLDER not in config.stash:
        config.stash[_FOLDER] = folder = tempfile.mkdtemp(prefix="tapedeck-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    node.workerinput[SHARED_FOLDER_KEY] = config.stash[_FOLDER]

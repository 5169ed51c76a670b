"""A suite as a pytest collector, and a case as an item."""

import os
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import pytest

from tapedeck import CaseSelection
from tapedeck.api.replay import replay_suite
from tapedeck.errors import ConfigError, TapedeckError
from tapedeck.model.golden import Golden
from tapedeck.model.suite import Case
from tapedeck.pytest_plugin import option
from tapedeck.pytest_plugin.hooks import SHARED_FOLDER_KEY, SUMMARY_LINES
from tapedeck.pytest_plugin.outcomes import Outcomes, collect_outcomes, run_once_across_workers
from tapedeck.report.text.escaping import escape_for_log, one_line
from tapedeck.results.report import Report
from tapedeck.storage.suite.folder import open_suite

_BUILT_IN_MARKS = frozenset({"skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings"})


class SuiteFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            folder = open_suite(self.path.parent)
            goldens = CaseSelection(split=self._split).results(folder.suite)
        except TapedeckError as error:
            raise self.CollectError(escape_for_log(f"{error.message}\nhint: {error.hint}")) from None
        for tag in {tag for golden in goldens for tag in _marker_names(golden.case)}:
            self.config.addinivalue_line("markers", f"{tag}: a tag of tapedeck cases")
        places = folder.case_places
        return (CaseItem.from_parent(self, name=each.id, golden=each, place=places[each.case.id]) for each in goldens)

    @cached_property
    def outcomes(self) -> Outcomes:
        """The outcomes of one replay of all selected cases in recorded order, whatever order pytest runs them in."""
        ids = {item.name for item in self.session.items if isinstance(item, CaseItem) and item.path == self.path}
        work = partial(collect_outcomes, partial(self._replay, sorted(ids)), ids)
        shared = getattr(self.config, "workerinput", {}).get(SHARED_FOLDER_KEY)
        return run_once_across_workers(Path(shared), str(self.path), work) if shared else work()

    @property
    def _split(self) -> Any:
        split = option(self.config, "split") or "canary"
        if split not in ("canary", "holdout", "all"):
            raise ConfigError(f'--tapedeck-split: "{split}" is no split', "give canary, holdout or all")
        return split

    def _replay(self, ids: list[str]) -> Report:
        options: Any = {name: option(self.config, name) for name in ("target", "start", "ready", "reset")}
        options |= _app_arguments(option(self.config, "app") or "")
        suite = os.path.relpath(self.path.parent)
        # A probe is an item of its own.
        return replay_suite(suite, cases=ids, split=self._split, probes=False, **options)


class CaseItem(pytest.Item):
    parent: SuiteFile

    def __init__(self, *, golden: Golden, place: tuple[Path, int], **arguments: Any) -> None:
        super().__init__(**arguments)
        case = golden.case
        self._title, self._place = escape_for_log(one_line(f"{golden.route} ({golden.id})")), place
        self.extra_keyword_matches.update(filter(None, (golden.route, case.name)))
        for mark in ("tapedeck", *_marker_names(case)):
            self.add_marker(mark)
        if case.skip:
            self.add_marker(pytest.mark.skip(reason=escape_for_log(one_line(case.skip))))

    def setup(self) -> None:
        """Replay the suite if no item has yet. A failed run or transport is a pytest error, and not a failure."""
        if self.config.getoption("setuponly", False):  # `--setup-plan` sets it too
            return
        outcomes = self.parent.outcomes
        self.stash[SUMMARY_LINES] = outcomes.summary_lines
        if outcomes.run_error:
            pytest.fail(escape_for_log(outcomes.run_error), pytrace=False)
        if outcomes.cases[self.name].verdict == "error":
            pytest.fail(outcomes.cases[self.name].text, pytrace=False)

    def runtest(self) -> None:
        outcome = self.parent.outcomes.cases[self.name]
        if outcome.verdict == "skipped":
            pytest.skip(outcome.text)
        if outcome.verdict != "pass":
            pytest.fail(outcome.text, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self._place[0], self._place[1] - 1, self._title


def _marker_names(case: Case) -> list[str]:
    """Return the case's tags as marker names, apart from those that pytest would act on, such as `skip`."""
    names = (tag.replace("-", "_") for tag in case.tags)
    return [name for name in names if name.isidentifier() and name[0] != "_" and name not in _BUILT_IN_MARKS]


def _app_arguments(name: str) -> dict[str, Any]:
    if not name:
        return {}
    try:
        return {"app_factory" if name.endswith("()") else "app": resolve_name(name.removesuffix("()"))}
    except (ImportError, AttributeError, ValueError) as error:
        hint = "give MODULE:NAME, and see that pytest's pythonpath holds the module"
        raise ConfigError(f"--tapedeck-app {name}: {error}", hint) from None

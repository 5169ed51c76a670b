"""The answers of a run that is over, judged against a suite as it is now."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tapedeck.bind.dates import shifted
from tapedeck.compare.judge import Judge
from tapedeck.content.address import PathStep, ValuePath, parse_address
from tapedeck.content.view import View
from tapedeck.model.exchange import Sanitized
from tapedeck.model.rules import Shift
from tapedeck.model.settings import CompareRules
from tapedeck.model.suite import Case, Noise, Suite
from tapedeck.model.verdict import Result

type Alignment = Mapping[ValuePath, Mapping[Any, PathStep]]


class RunAnswers(Struct, frozen=True):
    target: str
    keyed: bool
    """Their surrogates were drawn with the suite's key."""
    by_case: dict[str, Sanitized]
    shifted_to: float = 0.0
    """The moment up to which the dates in their requests were moved, if they were."""


class Rejudged(NamedTuple):
    answers: RunAnswers
    results: dict[str, Result]
    alignment: dict[str, Alignment]
    golden_forms: dict[tuple[str, str], tuple[Noise, str]]
    """For the scope and the live form of each id, its noise and its golden form."""
    shifts: Sequence[Shift]
    """The rules that moved the dates in the requests."""


def rejudge(suite: Suite, rules: CompareRules, answers: RunAnswers, shifts: Sequence[Shift] = ()) -> Rejudged:
    judge = Judge(suite, rules, keyed=answers.keyed, target=answers.target)
    rejudged = Rejudged(answers, {}, {}, {}, shifts)
    for case in shifted(suite.cases, shifts if answers.shifted_to else (), answers.shifted_to, suite.utc_offset):
        if live := answers.by_case.get(case.id):
            rejudged.results[case.id] = judge.judge(case, live)
            rejudged.alignment[case.id] = judge.last_diff.alignment if judge.last_diff else {}
    for noise, golden in (pair for case in suite.cases for pair in _ids(case)):
        if (form := judge.identities.live_form(noise, golden)) is not None:
            rejudged.golden_forms[noise.scope, form] = replace(noise, text="", nth=0), golden
    return rejudged


def _ids(case: Case) -> list[tuple[Noise, str]]:
    view = View(case.response)
    return [
        (each, each.text or str(view.get(parse_address(address))))
        for address, noise in case.noise.items()
        for each in noise
        if each.kind in ("id", "hidden")
    ]

"""The answers of a run that is over, judged against a suite as it is now."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tapedeck.bind.dates import shifted
from tapedeck.compare.judge import Judge
from tapedeck.content.address import PathStep, ValuePath, parse_address
from tapedeck.content.view import View
from tapedeck.model.exchange import Sanitized
from tapedeck.model.rules import Settings
from tapedeck.model.suite import Case, Noise, Suite
from tapedeck.model.verdict import Result

type LinedUp = Mapping[ValuePath, Mapping[Any, PathStep]]


class Answers(Struct, frozen=True):
    target: str
    keyed: bool
    """Their surrogates were drawn with the suite's key."""
    by_case: dict[str, Sanitized]
    shifted_to: float = 0.0
    """The moment up to which the dates in their requests were moved, if they were."""


class Hearing(NamedTuple):
    answers: Answers
    results: dict[str, Result]
    lined_up: dict[str, LinedUp]
    golden_forms: dict[tuple[str, str], tuple[Noise, str]]
    """For the scope and the live form of each id, its noise and its golden form."""


def hear(suite: Suite, settings: Settings, answers: Answers) -> Hearing:
    judge = Judge(suite, replace(settings, target=answers.target), keyed=answers.keyed)
    hearing = Hearing(answers, {}, {}, {})
    rules = settings.shift if answers.shifted_to else ()
    for case in shifted(suite.cases, rules, answers.shifted_to, suite.utc_offset):
        if live := answers.by_case.get(case.id):
            hearing.results[case.id] = judge.judge(case, live)
            hearing.lined_up[case.id] = judge.last_diff.lined_up if judge.last_diff else {}
    for noise, golden in (pair for case in suite.cases for pair in _ids(case)):
        if (form := judge.identities.live_form(noise, golden)) is not None:
            hearing.golden_forms[noise.scope, form] = replace(noise, text="", nth=0), golden
    return hearing


def answer_of(case: Case, origin: str) -> Sanitized:
    """A golden as the answer that it once was."""
    ended = case.started + case.elapsed
    return Sanitized(origin=origin, request=case.request, response=case.response, started=case.started, ended=ended)


def _ids(case: Case) -> list[tuple[Noise, str]]:
    view = View(case.response)
    return [
        (each, each.text or str(view.get(parse_address(address))))
        for address, noise in case.noise.items()
        for each in noise
        if each.kind in ("id", "hidden")
    ]

"""Fit a suite to today and to the target's data, by the `[[seed]]`, `[[shift]]` and `[[exclude]]` rules."""

import time
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from msgspec.structs import replace

from tapedeck.bind.dates import shifted
from tapedeck.bind.seeds import seeded
from tapedeck.model.rules import Exclude, route_matches
from tapedeck.model.settings import Adaptations
from tapedeck.model.suite import Case, Suite


def adapt_suite(suite: Suite, rules: Adaptations, now: float | None = None) -> Suite:
    cases = shifted(seeded(suite.cases, rules.seed), rules.shift, now or time.time(), suite.utc_offset)
    return replace(suite, cases=tuple(_with_exclusions(cases, rules.exclude)))


def _with_exclusions(cases: Iterable[Case], rules: Sequence[Exclude]) -> Iterator[Case]:
    """Skip the excluded cases and those that need their values. The reason names the case that was excluded."""
    left_out: dict[str, str] = {}
    for case in cases:
        on_route = (rule for rule in rules if route_matches(rule.route or "*", case.route))
        reason = case.skip or next((rule.reason for rule in on_route if fnmatchcase(case.id, rule.case or "*")), "")
        inherited = next((left_out[link.producer] for link in case.links if link.producer in left_out), "")
        if reason or inherited:
            left_out[case.id] = f"it needs {case.id}, which is left out: {reason}" if reason else inherited
        yield replace(case, skip=reason or inherited)

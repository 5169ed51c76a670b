"""Accept differences: change those values in the goldens, and whatever else cannot stay as it is without them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tapedeck.compare.clock import skew_of
from tapedeck.compare.header_selection import is_digest, select_headers
from tapedeck.content.address import ValuePath, generalize_address
from tapedeck.content.value_tree import Value
from tapedeck.errors import UsageError
from tapedeck.gate.guess import CaseGuesser, Guesser
from tapedeck.gate.patch_golden import GoldenPatch, InseparableError
from tapedeck.gate.rejudge import Rejudged, rejudge
from tapedeck.gate.relink import follow_moved_values
from tapedeck.gate.translate import Translation
from tapedeck.model.settings import CompareRules
from tapedeck.model.suite import Case, Noise, Suite
from tapedeck.model.verdict import Difference, Finding
from tapedeck.replay.selection import find_case

type Chosen = Mapping[str, Sequence[Difference]]
"""The differences to accept in each case."""

_ROUNDS = 3  # the body, then its digest, then the echo of that in a 304


class Accepted(NamedTuple):
    suite: Suite
    differences: Chosen
    """Those that were chosen, and the digests that follow from them."""
    rejudged: Rejudged
    """The same answers, judged against the new goldens."""


def check_waiting(pending: Sequence[Finding], ids: Iterable[str]) -> None:
    if unknown := set(ids) - {finding.id for finding in pending}:
        raise UsageError(f'no finding "{min(unknown)}" is waiting', _waiting_hint(pending))


def _waiting_hint(pending: Sequence[Finding]) -> str:
    return "waiting: " + (", ".join(f"{finding.id} ({finding.path})" for finding in pending[:10]) or "none")


def choose_differences(suite: Suite, pending: Sequence[Finding], ids: Sequence[str], names: Sequence[str]) -> Chosen:
    """The differences of these findings in these cases. No ids, or no names, stands for all."""
    cases = [find_case(suite, name) for name in names]
    check_waiting(pending, ids)
    chosen = differences_of(finding for finding in pending if not ids or finding.id in ids)
    if idle := [case.id for case in cases if case.id not in chosen]:
        raise UsageError(f"{idle[0]} has no such difference to accept", _waiting_hint(pending))
    return {case.id: chosen[case.id] for case in cases} if cases else chosen


def differences_of(findings: Iterable[Finding]) -> Chosen:
    """A status of another class stands for the whole answer."""
    chosen: defaultdict[str, list[Difference]] = defaultdict(list)
    for result, difference in (occurrence for finding in findings for occurrence in finding.occurrences):
        whole = difference.path == "status" and difference.expected // 100 != difference.actual // 100
        chosen[result.case.id] += result.differences if whole else [difference]
    return dict(chosen)


def accept_differences(suite: Suite, rules: CompareRules, rejudged: Rejudged, chosen: Chosen) -> Accepted:
    taken: defaultdict[str, list[Difference]] = defaultdict(list)
    first, wanted = rejudged, chosen
    for _ in range(_ROUNDS):
        suite = _grafted(suite, rules, rejudged, chosen)
        for case, differences in chosen.items():
            taken[case] += differences
        rejudged = rejudge(suite, rules, rejudged.answers, rejudged.shifts)
        if not (chosen := _followers(first, rejudged)):
            break
    _check(first, rejudged, wanted)
    return Accepted(suite, dict(taken), rejudged)


def _grafted(suite: Suite, rules: CompareRules, rejudged: Rejudged, chosen: Chosen) -> Suite:
    guesser = Guesser(suite, Translation(suite, rejudged))
    grafts = {case.id: _graft(case, rules, guesser, chosen[case.id]) for case in suite.cases if case.id in chosen}
    cases = [
        replace(case, response=graft.response, noise=graft.noise(case.noise))
        if (graft := grafts.get(case.id))
        else case
        for case in suite.cases
    ]
    moves = {case: graft.relocated for case, graft in grafts.items()}
    return replace(suite, cases=tuple(follow_moved_values(suite.cases, cases, moves)))


def _graft(case: Case, rules: CompareRules, guesser: Guesser, accepted: Sequence[Difference]) -> GoldenPatch:
    rejudged = guesser.translation.rejudged
    live = rejudged.answers.by_case[case.id]
    guess = CaseGuesser(guesser, case, live)

    def take(value: Value, there: ValuePath, old: ValuePath | None) -> tuple[Value, tuple[Noise, ...]]:
        then, now = case.started + case.skew, live.started + skew_of(live)
        return guesser.translation.value(value, lambda text: guess.holes(text, there, old), then, now)

    answer = select_headers(live.response, case.request.method, rules.headers)
    try:
        return GoldenPatch(case.response, answer, rejudged.alignment[case.id], accepted, take)
    except InseparableError:
        raise UsageError(
            f"{case.id}: the structure of its body changed in several ways, and only JSON lets them be told apart",
            f"accept them together: --case {case.id}",
        ) from None


def _followers(before: Rejudged, after: Rejudged) -> Chosen:
    """A digest of the body is excused while the bodies differ, and shows once they no longer do."""
    found = {
        case: [d for d in result.differences if _follows_the_body(d.path) and d not in before.results[case].differences]
        for case, result in after.results.items()
        if result.case.split == "canary"
    }
    return {case: differences for case, differences in found.items() if differences}


def _check(before: Rejudged, after: Rejudged, chosen: Chosen) -> None:
    """Nothing is written unless the same answers now pass in all that was accepted."""
    for case, accepted in chosen.items():
        taken = {(d.path, d.kind) for d in accepted}
        left = {_place(d) for d in before.results[case].differences if (d.path, d.kind) not in taken}
        if stray := next((d for d in after.results[case].differences if _place(d) not in left), None):
            raise UsageError(
                f"{case}: with this accepted, {stray.path} would differ" + f": {stray.note}" * bool(stray.note),
                "accept it together with the other findings; a value that varies needs: tapedeck calibrate SUITE",
            )


def _place(difference: Difference) -> str:
    return generalize_address(difference.path)


def _follows_the_body(address: str) -> bool:
    return address == "body" or (address.startswith("header.") and is_digest(address))

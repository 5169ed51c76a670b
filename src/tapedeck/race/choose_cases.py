"""Choose the cases to race: for each route that writes, the first that succeeded."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from tapedeck.errors import UsageError
from tapedeck.model.rules import Exclude, route_matches
from tapedeck.model.settings import Schedule
from tapedeck.model.suite import Case, Suite
from tapedeck.model.verdict import Shard
from tapedeck.replay.selection import CaseSelection
from tapedeck.replay.write_guard import is_write


def choose_writes(suite: Suite, selection: CaseSelection, schedule: Schedule) -> tuple[list[Case], Shard | None]:
    """The routes are divided among the shards, so that none is raced twice."""
    first: dict[str, str] = {}
    for case in selection.judged(suite):
        if is_write(case, schedule) and 0 < case.response.status < 400 and not case.probe and not case.failing:
            first.setdefault(case.route, case.id)
    if not first:
        hint = "record a write that succeeds, or check the filters"
        raise UsageError("there is nothing to race: no selected case is a write that succeeded", hint)
    chosen = CaseSelection(list(first.values()), shard=selection.shard, split=selection.split, probes=False)
    return chosen.judged_in_shard(suite)


def reason_to_leave_out(case: Case, rules: Sequence[Exclude]) -> str:
    """That of a rule for a known race. Other exclusions have skipped the case already."""
    on_route = (rule for rule in rules if rule.race_only and route_matches(rule.route or "*", case.route))
    return next((rule.reason for rule in on_route if fnmatchcase(case.id, rule.case or "*")), "")

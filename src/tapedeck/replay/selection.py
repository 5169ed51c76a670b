"""Choose the cases that a run judges, and the others that it must send because those need them."""

import hashlib
import heapq
import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import NamedTuple, get_args

from tapedeck.content.address import parse_address
from tapedeck.content.view import View
from tapedeck.errors import UsageError
from tapedeck.model.rules import route_matches
from tapedeck.model.settings import Schedule
from tapedeck.model.suite import Case, Noise, Splits, Suite
from tapedeck.model.verdict import Shard
from tapedeck.replay.write_guard import is_write

_LEAST_SECONDS = 0.001  # an imported case may have no time at all


class CaseSelection(NamedTuple):
    """A case is judged if it passes every filter that is given."""

    cases: Sequence[str] = ()
    routes: Sequence[str] = ()
    tags: Sequence[str] = ()
    shard: str = ""
    """As `I/N`. The cases that pass the filters are divided among the shards."""
    split: Splits = "canary"
    probes: bool = True
    """Whether a case that is chosen by its id or route is judged together with its probes."""

    def judged(self, suite: Suite) -> list[Case]:
        """The cases to judge. It is an error if the filters together, or any one route or tag alone, leave none."""
        if self.split not in get_args(Splits.__value__):
            raise UsageError(f'"{self.split}" is no split', "give canary, holdout or all")
        for route in self.routes:
            CaseSelection(routes=[route], split=self.split)._filter(suite, f' for --route "{route}"')
        for tag in self.tags:
            CaseSelection(tags=[tag], split=self.split)._filter(suite, f' for --tag "{tag}"')
        return self._filter(suite)

    def _filter(self, suite: Suite, subject: str = "") -> list[Case]:
        known = {case.id for case in suite.cases}
        ids = {name if name in known else find_case(suite, name).id for name in self.cases}
        named = {
            case.id
            for case in suite.cases
            if (not ids or case.id in ids)
            and (not self.routes or any(route_matches(r, case.route) for r in self.routes))
        }
        matching = [
            case
            for case in suite.cases
            if (case.id in named or (self.probes and case.probed in named))
            and (not self.tags or any(tag in case.tags for tag in self.tags))
        ]
        chosen = [case for case in matching if self._may_judge(case, by_name=case.id in ids)]
        if all(case.skip for case in chosen):
            counts = f"{len(suite.cases)} in the suite, {len(chosen)} selected, {len(chosen)} skipped"
            hint = self._empty_selection_hint(suite, matching)
            raise UsageError(f"there is no case to judge{subject}: {counts}", hint)
        return chosen

    def judged_in_shard(self, suite: Suite) -> tuple[list[Case], Shard | None]:
        """The judged cases that belong to the selected shard, and that shard."""
        judged = self.judged(suite)
        shard = _parse_shard(self.shard, judged) if self.shard else None
        return _cases_of_shard(shard, judged) if shard else judged, shard

    def closed(self, suite: Suite) -> int:
        """How many cases are not judged because they are in the closed holdout."""
        return sum(case.split == "holdout" and not case.retired for case in suite.cases if self.split == "canary")

    def _empty_selection_hint(self, suite: Suite, matching: Sequence[Case]) -> str:
        if any(self.split not in ("all", case.split) for case in matching):
            if self.split == "canary":
                return "the cases that match are in the closed holdout; --split all opens it"
            return "no case that matches is in a holdout, which reduce --holdout makes"
        tags = sorted({tag for case in suite.cases for tag in case.tags})
        if self.tags and not set(self.tags) & set(tags):
            return f"the suite's tags are {', '.join(tags)}" if tags else "no case has a tag; case set --tag gives one"
        return "check the filters, or record some traffic first"

    def _may_judge(self, case: Case, by_name: bool) -> bool:
        if by_name and case.retired:
            raise UsageError(f"{case.id} is retired: {case.retired}", "tapedeck case restore brings it back")
        if by_name and self.split not in ("all", case.split):
            raise UsageError(f"{case.id} is in the {case.split}, which this run does not judge", "pass --split all")
        return not case.retired and self.split in ("all", case.split)


def find_case(suite: Suite, name: str) -> Case:
    """Find a case by its id or its `seq`."""
    for case in suite.cases:
        if name in (case.id, str(case.seq)):
            return case
    close = get_close_matches(name, [case.id for case in suite.cases], 1)
    hint = f"did you mean {close[0]}?" if close else "give its id or its seq"
    raise UsageError(f'the suite has no case "{name}"', hint)


def cases_to_send(suite: Suite, judged: Sequence[Case], schedule: Schedule) -> list[Case]:
    """The judged cases, every write and pause before the last of them, and the cases that any of those need."""
    needed, last = {case.id for case in judged}, judged[-1].seq
    id_sources = _first_cases_with_same_ids(suite) if len(judged) < len(suite.cases) else {}
    sent = []
    for case in reversed(suite.cases):
        if case.id in needed or (case.seq <= last and affects_later_cases(case, schedule)):
            sent.append(case)
            needed.update(link.producer for link in case.links)
            needed.update(id_sources.get(case.id, ()))
    return sent[::-1]


def affects_later_cases(case: Case, schedule: Schedule) -> bool:
    """Whether the case writes, pauses or makes a call. A call may fill a cache, and so spare a later case its own."""
    return is_write(case, schedule) or bool(pause_before(case, schedule) or case.own_calls)


def generated_ids(case: Case) -> Iterator[tuple[Noise, str]]:
    """The noise and the text of each id or surrogate in the golden that another run may generate differently."""
    view = View(case.response)
    for address, noise in case.noise.items():
        yield from ((n, n.text or str(view.get(parse_address(address)))) for n in noise if n.kind in ("id", "hidden"))


def _first_cases_with_same_ids(suite: Suite) -> dict[str, set[str]]:
    """For each case, the cases where its ids first appear. They are needed to detect an id that changes midway."""
    first: dict[tuple[str, str], str] = {}
    sent = (case for case in suite.cases if not case.skip)
    return {c.id: {first.setdefault((n.scope, text), c.id) for n, text in generated_ids(c)} for c in sent}


def _parse_shard(text: str, cases: Sequence[Case]) -> Shard:
    """The shard `I/N` of these cases."""
    match = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f'--shard: "{text}" is no shard', "write it like 2/4; the first of four is 1/4")
    count, judged = int(match[2]), sum(not case.skip for case in cases)
    if count > judged:
        raise UsageError(f"--shard: {count} shards cannot share {judged} cases", f"use {judged} or fewer")
    digest = hashlib.sha256()
    for case in cases:
        digest.update(repr((case.id, case.elapsed, case.skip, case.response.status)).encode() + case.response.body)
    return Shard(int(match[1]), count, digest.hexdigest()[:12])


def _cases_of_shard(shard: Shard, cases: Sequence[Case]) -> list[Case]:
    """Give each case, slowest first, to the shard with the least load. Every machine gets the same result."""
    loads = [(0.0, number) for number in range(1, shard.count + 1)]
    ours = set()
    for case in sorted(cases, key=lambda case: (bool(case.skip), -case.elapsed)):
        load, number = loads[0]
        heapq.heapreplace(loads, (load + (0 if case.skip else max(case.elapsed, _LEAST_SECONDS)), number))
        if number == shard.number:
            ours.add(case.id)
    return [case for case in cases if case.id in ours]


def pause_before(case: Case, schedule: Schedule) -> float:
    """The seconds to wait before a case. A `[[pause]]` rule overrides the recorded pause."""
    by_rule = (rule.seconds for rule in schedule.pause if rule.covers(case.route))
    return max(by_rule, default=case.pause)

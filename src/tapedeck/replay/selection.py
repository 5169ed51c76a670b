"""Which cases a run judges, and which others it must send for their sake."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from tapedeck.content.address import parse_address
from tapedeck.content.view import View
from tapedeck.errors import UsageError
from tapedeck.model.rules import Settings, route_matches
from tapedeck.model.suite import Case, Splits, Suite
from tapedeck.model.verdict import Shard
from tapedeck.replay.sender import pause_before, writes
from tapedeck.replay.shards import cases_of, read_shard


class Selection(NamedTuple):
    """A case is judged if it passes every filter that is given."""

    cases: Sequence[str] = ()
    routes: Sequence[str] = ()
    tags: Sequence[str] = ()
    shard: str = ""
    """As `I/N`. It shares out what the filters leave."""
    split: Splits = "canary"
    probes: bool = True
    """A case that is chosen by its id or route brings its probes, since they are a part of what it does."""

    def judged(self, suite: Suite) -> list[Case]:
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
        chosen = [case for case in matching if self._is_open(case, by_name=case.id in ids)]
        if all(case.skip for case in chosen):
            counts = f"{len(suite.cases)} in the suite, {len(chosen)} selected, {len(chosen)} skipped"
            raise UsageError(f"there is no case to judge: {counts}", self._hint(suite, matching))
        return chosen

    def closed(self, suite: Suite) -> int:
        """How many cases the closed holdout keeps from being judged."""
        return sum(case.split == "holdout" and not case.retired for case in suite.cases if self.split == "canary")

    def _hint(self, suite: Suite, matching: Sequence[Case]) -> str:
        if any(self.split not in ("all", case.split) for case in matching):
            if self.split == "canary":
                return "the cases that match are in the closed holdout; --split all opens it"
            return "no case that matches is in a holdout, which reduce --holdout makes"
        tags = sorted({tag for case in suite.cases for tag in case.tags})
        if self.tags and not set(self.tags) & set(tags):
            return f"the suite's tags are {', '.join(tags)}" if tags else "no case has a tag; case set --tag gives one"
        return "check the filters, or record some traffic first"

    def _is_open(self, case: Case, by_name: bool) -> bool:
        if by_name and case.retired:
            raise UsageError(f"{case.id} is retired: {case.retired}", "tapedeck case restore brings it back")
        if by_name and self.split not in ("all", case.split):
            raise UsageError(f"{case.id} is in the {case.split}, which this run does not judge", "pass --split all")
        return not case.retired and self.split in ("all", case.split)

    def share(self, suite: Suite) -> tuple[list[Case], Shard | None]:
        """The judged cases that fall to this shard."""
        judged = self.judged(suite)
        shard = read_shard(self.shard, judged) if self.shard else None
        return cases_of(shard, judged) if shard else judged, shard


def find_case(suite: Suite, name: str) -> Case:
    """By its id, or by its `seq`."""
    for case in suite.cases:
        if name in (case.id, str(case.seq)):
            return case
    close = get_close_matches(name, [case.id for case in suite.cases], 1)
    raise UsageError(
        f'the suite has no case "{name}"', f"did you mean {close[0]}?" if close else "give its id or its seq"
    )


def to_send(suite: Suite, judged: Sequence[Case], settings: Settings) -> list[Case]:
    """The judged cases, every write and pause before the last of them, and the cases that all those stand on."""
    needed, last = {case.id for case in judged}, judged[-1].seq
    witnesses = _witnesses(suite) if len(judged) < len(suite.cases) else {}
    sent = []
    for case in reversed(suite.cases):
        if case.id in needed or (case.seq <= last and (writes(case, settings) or pause_before(case, settings))):
            sent.append(case)
            needed.update(link.producer for link in case.links)
            needed.update(witnesses.get(case.id, ()))
    return sent[::-1]


def _witnesses(suite: Suite) -> dict[str, set[str]]:
    """For each case, those that were the first to show its ids. An id that changes midway shows only against them."""
    first: dict[tuple[str, str], str] = {}
    sent = (case for case in suite.cases if not case.skip)
    return {case.id: {first.setdefault(each, case.id) for each in _ids(case)} for case in sent}


def _ids(case: Case) -> Iterator[tuple[str, str]]:
    view = View(case.response)
    for address, noise in case.noise.items():
        yield from (
            (n.scope, n.text or str(view.get(parse_address(address)))) for n in noise if n.kind in ("id", "hidden")
        )

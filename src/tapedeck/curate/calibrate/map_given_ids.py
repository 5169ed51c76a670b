"""Replace the given ids that fail on the baseline with ids that its data holds.

Each pass over the suite shows more of that data, so the caller sends `cases`, gives the answers to `review`, and
repeats that while something was changed.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tapedeck.content.address import ValuePath, format_address
from tapedeck.content.view import View
from tapedeck.curate.calibrate.baseline_ids import BaselineId, BaselineIds
from tapedeck.curate.calibrate.given_id_uses import IdUse, UsedId, find_used_ids
from tapedeck.model.exchange import Sanitized
from tapedeck.model.suite import Case, Link, Mapped, Suite
from tapedeck.replay.sender import Unanswered
from tapedeck.verdict.values.requests.binder import Binder
from tapedeck.verdict.values.requests.find_moved_value import replace_in_value
from tapedeck.verdict.values.requests.password_logins import find_senders

_MOST_TRIES = 3


class MappingPass(NamedTuple):
    """One sending of the suite with one choice of ids, and how well it went."""

    cases: list[Case]
    """The cases as they were sent, each with its `mapped` ids."""
    answers: list[Sanitized | Unanswered]
    failing: int
    pointless: list[str]
    """The ids of the cases that test a refusal, but now send an id that the baseline does not have."""
    distinct: int
    """How many different values the given ids had."""

    @property
    def sort_key(self) -> tuple[int, int, int]:
        """A sort key that puts the best pass first."""
        return self.failing, len(self.pointless), -self.distinct


class IdMapper:
    def __init__(self, suite: Suite, cases: Sequence[Case], new: Container[str], settled: Container[str]) -> None:
        """Only the `new` cases are changed. The `settled` ids are the user's choice."""
        self._recorded, self._new = cases, new
        self._senders = find_senders(cases, suite.secrets)
        self._given = find_used_ids(cases, new, self._senders, settled)
        self._by_position: defaultdict[int, list[tuple[UsedId, IdUse]]] = defaultdict(list)
        for given in self._given:
            for use in given.uses:
                self._by_position[use.position].append((given, use))
        self._stored = {(each.kind, each.recorded): each.baseline for case in suite.cases for each in case.mapped}
        self._choices: dict[UsedId, BaselineId] = {}
        self._tried: defaultdict[UsedId, list[str]] = defaultdict(list)
        self._dropped: set[tuple[str, Link]] = set()
        self.cases = list(cases)
        self.has_changed = False

    def review(self, answers: list[Sanitized | Unanswered], failing: Container[str]) -> MappingPass:
        """Describe the pass that gave these answers, and choose other ids where that may help."""
        cases, binder = self.cases, Binder()
        for case, answer in zip(cases, answers, strict=True):
            if isinstance(answer, Sanitized):
                binder.answered(case, answer.response)
        sent = {(given, use): self._text_sent(given, use, binder) for given in self._given for use in given.uses}
        held = BaselineIds(cases if sent else [], answers if sent else [], self._senders)
        absent = {(given, use) for (given, use), text in sent.items() if not held.holds(given.kinds, text)}
        pointless = {(given, use) for given, use in absent if use.is_refused and given.refused_senders}
        to_replace = {given for given, _ in pointless} | set(self._ids_to_replace(answers, failing, absent, sent))
        to_replace.update(self._needlessly_equal(sent, held))
        dropped = set(self._lost_links(answers, binder)) - self._dropped
        self._dropped |= dropped
        # These are replaced last, since another change may make the list that gives them work.
        without_source = {given for (given, _), text in sent.items() if not text}
        self.has_changed = (
            self._choose(to_replace, held, sent) or bool(dropped) or self._choose(without_source, held, sent)
        )
        self.cases = [self._with_choices(position, case) for position, case in enumerate(self._recorded)]
        return MappingPass(
            [self._with_mapped(position, case, sent) for position, case in enumerate(cases)],
            answers,
            sum(case.id in failing for case in cases),
            [cases[position].id for position in sorted({use.position for _, use in pointless})],
            len({(given.noun, text) for (given, _), text in sent.items()}),
        )

    def _text_sent(self, given: UsedId, use: IdUse, binder: Binder) -> str:
        """The value that was sent for this use of the id. It is empty if the linked answer did not give one."""
        if link := _link_of(self.cases[use.position], given, use):
            return found.text if (found := binder.find(link)) else ""
        return self._choices[given].text if given in self._choices else given.key.text

    def _ids_to_replace(
        self,
        answers: Sequence[Sanitized | Unanswered],
        failing: Container[str],
        absent: Container[tuple[UsedId, IdUse]],
        sent: dict[tuple[UsedId, IdUse], str],
    ) -> Iterator[UsedId]:
        """The ids to replace in failing cases: those the baseline lacks, or else all, for a wrong owner or state."""
        writes = {case.id for case in self.cases if case.writes}
        for position, uses in self._by_position.items():
            case, answer = self.cases[position], answers[position]
            needs = (link.producer for link in case.links if link.producer in writes or link.is_in_header)
            if case.id not in failing:
                continue
            if isinstance(answer, Unanswered):
                lost = ((given, _link_of(case, given, use)) for given, use in uses if not sent[given, use])
                yield from (given for given, link in lost if link and link.producer not in failing)
            elif answer.response.status != 401 and not any(producer in failing for producer in needs):
                lacking = _outermost_missing([(given, use) for given, use in uses if (given, use) in absent])
                yield from lacking or (given for given, _ in uses if answer.response.status < 500)

    def _needlessly_equal(self, sent: dict[tuple[UsedId, IdUse], str], held: BaselineIds) -> Iterator[UsedId]:
        """The ids that were sent with the same value as another id, although the data has an unused one."""
        first: dict[tuple[str, str], UsedId] = {}
        in_use = {(given.noun, text) for (given, _), text in sent.items()}
        for (given, _), text in sent.items():
            if first.setdefault((given.noun, text), given) is not given and given not in self._choices:
                spare = (
                    each for each in held.of_kinds(given.kinds) if not each.is_made and each.senders & given.owners
                )
                if any((given.noun, each.text) not in in_use for each in spare):
                    yield given

    def _lost_links(self, answers: Sequence[Sanitized | Unanswered], binder: Binder) -> Iterator[tuple[str, Link]]:
        """The links to drop because a read did not give their value, such as a cursor. Links of given ids are kept."""
        reads = {
            c.id
            for c, answer in zip(self.cases, answers, strict=True)
            if isinstance(answer, Sanitized) and not c.writes
        }
        for position, case in enumerate(self.cases):
            if case.id in self._new and isinstance(answers[position], Unanswered):
                of_ids = [_link_of(case, given, use) for given, use in self._by_position.get(position, ())]
                lost = (link for link in case.links if link.producer in reads and not binder.find(link))
                yield from ((case.id, link) for link in lost if link not in of_ids)

    def _choose(self, to_replace: Container[UsedId], held: BaselineIds, sent: dict[tuple[UsedId, IdUse], str]) -> bool:
        """Choose another of the baseline's ids for each id to replace, and return whether any changed."""
        current = {given: text for (given, _), text in sent.items() if given not in to_replace}
        taken = Counter((given.noun, text) for given, text in current.items())
        taken.update((kind, text) for (kind, _), text in self._stored.items())
        has_changed = False
        for given in (given for given in self._given if given in to_replace and len(self._tried[given]) < _MOST_TRIES):
            failed = {*self._tried[given], *(sent[given, use] for use in given.uses if given in self._choices)}
            beside = {current.get(other) for use in given.uses for other, _ in self._by_position[use.position]}
            first_use = min(use.position for use in given.uses)
            usable = [
                each
                for each in held.of_kinds(given.kinds)
                if each.text not in failed
                and each.senders.isdisjoint(given.refused_senders)
                and (not each.is_made or each.position < first_use)
            ]
            if usable:
                best = min(usable, key=lambda each: self._sort_key(given, each, each.text in beside, taken))
                self._choices[given], current[given], has_changed = best, best.text, True
                self._tried[given].append(best.text)
                taken[given.noun, best.text] += 1
        return has_changed

    def _sort_key(
        self, given: UsedId, found: BaselineId, is_beside: bool, taken: Counter[tuple[str, str]]
    ) -> tuple[int, ...]:
        """Rank a replacement. Best is one that the owner sees, then an unused one or, on a retry, one in like state."""
        uses = taken[given.noun, found.text]
        unlike = sum(found.state.get(n, v) != v for n, v in given.state.items())
        return (
            found.senders.isdisjoint(given.owners),
            self._stored.get((given.noun, given.key.text)) != found.text,
            is_beside,
            found.is_made,
            *((unlike, uses) if self._tried[given] else (uses, unlike)),
            not found.is_listed,
        )

    def _with_choices(self, position: int, case: Case) -> Case:
        """The case with the chosen ids. A small number in the data is written into the request.

        Any other id may differ in each run, so it is linked to an earlier answer if one shows it.
        """
        links = [link for link in case.links if (case.id, link) not in self._dropped]
        chosen = [
            (given, use, self._choices[given])
            for given, use in self._by_position.get(position, ())
            if given in self._choices
        ]
        if not chosen:
            return replace(case, links=tuple(links))
        view, edits = View(case.request), dict[ValuePath, dict[str, str]]()
        for given, use, found in chosen:
            at, text = format_address(use.path), given.key.text
            links = [link for link in links if (link.at, link.text) != (at, text)]
            if found.path and found.position < position and (found.is_made or not given.key.resource):
                producer, address = self._recorded[found.position].id, format_address(found.path)
                links.append(Link(at, text, producer, address, tentative=not found.is_made, is_looked_up=True))
            else:
                edits.setdefault(use.path, {})[text] = found.text
        values = {path: replace_in_value(view.get(path), pairs) for path, pairs in edits.items()}
        return replace(case, request=view.splice(values), links=tuple(links))

    def _with_mapped(self, position: int, case: Case, sent: dict[tuple[UsedId, IdUse], str]) -> Case:
        """The case with its replaced ids in `mapped`. A long id that only followed its link is not listed."""
        pairs = ((given, sent[given, use]) for given, use in self._by_position.get(position, ()))
        found = (
            Mapped(given.noun, given.key.text, text)
            for given, text in pairs
            if text not in ("", given.key.text) and (given.key.resource or self._tried[given])
        )
        return replace(case, mapped=tuple(dict.fromkeys((*case.mapped, *found))))


def _outermost_missing(uses: Sequence[tuple[UsedId, IdUse]]) -> list[UsedId]:
    """The first of these ids in the path, or all if none is in it. A missing parent hides whether the rest exist."""
    in_path = sorted((pair for pair in uses if pair[1].path[0] == "path"), key=lambda pair: pair[1].path[:2])
    return [given for given, _ in in_path[:1] or uses]


def _link_of(case: Case, given: UsedId, use: IdUse) -> Link | None:
    at = format_address(use.path)
    return next((link for link in case.links if (link.at, link.text) == (at, given.key.text)), None)

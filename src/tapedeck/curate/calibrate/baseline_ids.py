"""The ids that the baseline's data holds, as one pass over the suite showed them, and to whom."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tapedeck.content.address import ValuePath
from tapedeck.curate.calibrate.given_id_uses import SiblingFields, sibling_fields
from tapedeck.model.exchange import Sanitized
from tapedeck.model.suite import Case
from tapedeck.replay.sender import Unanswered
from tapedeck.verdict.values.requests.ids_used_and_shown import IdAt, ids_shown, ids_used, is_listed
from tapedeck.verdict.values.requests.tape_step import TapeStep


@dataclass(eq=False)
class BaselineId:
    """An id that the baseline showed or accepted, and that may replace a given id."""

    text: str
    position: int
    """The position of the first case that showed it."""
    path: ValuePath
    """Its place in that case's answer. It is empty if the case only sent it, and was served."""
    state: SiblingFields
    is_made: bool
    """That case made it, so it is not in the data from the start."""
    is_listed: bool = False
    senders: set[str] = field(default_factory=set)


class BaselineIds:
    """The ids that the baseline showed or accepted in one pass, by kind."""

    def __init__(
        self, cases: Sequence[Case], answers: Sequence[Sanitized | Unanswered], senders: Mapping[str, str]
    ) -> None:
        self._by_kind: defaultdict[str, dict[str, BaselineId]] = defaultdict(dict)
        for position, (case, answer) in enumerate(zip(cases, answers, strict=True)):
            if isinstance(answer, Sanitized) and answer.response.status < 400:
                step = TapeStep(case.seq, case.route, case.writes, answer)
                sent = list(ids_used(step))
                for each in (each for each in sent if each.path[0] == "path" or case.writes):
                    self._add(each, BaselineId(each.key.text, position, (), {}, False), senders[case.id])
                for each in ids_shown(step):
                    is_made = case.writes and case.request.method == "POST" and len(each.path) <= 3
                    found = BaselineId(each.key.text, position, each.path, sibling_fields(step, each.path), is_made)
                    self._add(each, found, senders[case.id]).is_listed |= is_listed(each.path)

    def of_kinds(self, kinds: Iterable[str]) -> Iterator[BaselineId]:
        return (each for kind in dict.fromkeys(kinds) for each in self._by_kind[kind].values())

    def holds(self, kinds: Iterable[str], text: str) -> bool:
        return any(text in self._by_kind[kind] for kind in kinds)

    def _add(self, at: IdAt, found: BaselineId, sender: str) -> BaselineId:
        known = self._by_kind[at.kind].setdefault(found.text, found)
        known.state = known.state or found.state
        known.senders.add(sender)
        return known

"""Find the given ids that new cases use: where each is sent, who was served it, and who was refused."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tapedeck.content.address import ValuePath, parse_address
from tapedeck.content.names_and_ids import label_of, main_noun, resource_of_route
from tapedeck.content.value_tree import Value
from tapedeck.curate.reduce.resource_creators import find_given_ids
from tapedeck.model.suite import Case
from tapedeck.verdict.values.requests.ids_used_and_shown import REFUSALS, IdAt, IdKey, ids_shown, ids_used
from tapedeck.verdict.values.requests.tape_step import TapeStep, case_to_step

type SiblingFields = Mapping[str, Value]
"""The plain fields beside an id, such as an order's `state`."""


class IdUse(NamedTuple):
    position: int
    """The position of the case that sends the id."""
    path: ValuePath
    is_refused: bool


@dataclass(eq=False)
class UsedId:
    """A given id, with all its uses."""

    key: IdKey
    noun: str
    """What it is the id of, such as `order`."""
    kinds: list[str] = field(default_factory=list)
    uses: list[IdUse] = field(default_factory=list)
    owners: set[str] = field(default_factory=set)
    """The senders who were served it."""
    refused_senders: set[str] = field(default_factory=set)
    """The senders who were refused it and never served it."""
    state: SiblingFields = field(default_factory=dict)


def find_used_ids(
    cases: Sequence[Case], new: Container[str], senders: Mapping[str, str], settled: Container[str]
) -> list[UsedId]:
    """The given ids that the new cases send, except those that the tape never served or whose text is `settled`."""
    finder = _UsedIdFinder(cases, new, senders, settled)
    for position, case in enumerate(cases):
        if case.id in finder.steps:
            finder.add_uses(position, case)
            finder.learn_listed_names(case)
    for case_id in finder.steps:
        finder.add_owners(case_id)
    for given in finder.found.values():
        given.refused_senders -= given.owners
    return [given for given in finder.found.values() if given.owners and given.key not in finder.not_given]


class _UsedIdFinder:
    def __init__(
        self, cases: Sequence[Case], new: Container[str], senders: Mapping[str, str], settled: Container[str]
    ) -> None:
        self.steps = {case.id: case_to_step(case) for case in cases if case.id in new}
        self.found: dict[IdKey, UsedId] = {}
        self.not_given: set[IdKey] = set()
        """The ids that a write made, that the client chose, or that are settled."""
        self._senders, self._settled = senders, settled
        self._shown = {name: {each.path: each for each in ids_shown(step)} for name, step in self.steps.items()}
        self._given_ids, self._writes = find_given_ids(cases), {case.id for case in cases if case.writes}
        self._listed_names: dict[str, IdAt] = {}
        self._segments_sent: set[str] = set()

    def add_uses(self, position: int, case: Case) -> None:
        """Note each id that the case sends, and whether its sender was served or refused."""
        step, status = self.steps[case.id], case.response.status
        named = _listed_names_in_path(step, self._listed_names)
        expected = {each.text for each in self._given_ids.get(case.id, ())} | {each.key.text for each in named}
        producers = {(parse_address(link.at), link.text): link.producer for link in case.links}
        for use in {(each.path, each.key): each for each in (*named, *_ids_sent(case, step, self._shown))}.values():
            producer = producers.get((use.path, use.key.text))
            is_chosen = not producer and status < 400 and use.key not in self.found and use.key.text not in expected
            if producer in self._writes or is_chosen or use.key.text in self._settled:
                self.not_given.add(use.key)
            given = self.found.setdefault(use.key, UsedId(use.key, _noun(step, use)))
            given.kinds.append(use.kind)
            given.uses.append(IdUse(position, use.path, status in REFUSALS))
            if status in REFUSALS:
                given.refused_senders.add(self._senders[case.id])
            elif status < 400:
                given.owners.add(self._senders[case.id])

    def learn_listed_names(self, case: Case) -> None:
        """Note the names that a read lists. A word that an earlier path held is part of a route, and is skipped."""
        self._segments_sent.update(self.steps[case.id].request.tree.get("path", ()))
        for each in () if case.writes else self._shown[case.id].values():
            if _is_listed_name(each) and each.key.text not in self._segments_sent:
                self._listed_names.setdefault(each.key.text, each)

    def add_owners(self, case_id: str) -> None:
        """Add the case's sender to the owners of each given id that its answer shows."""
        step = self.steps[case_id]
        for each in self._shown[case_id].values():
            given = self.found.get(each.key)
            if given and (each.kind in given.kinds or each.key.resource or not step.writes):
                if each.key.resource or _is_listed_name(each):
                    given.kinds.append(each.kind)
                given.owners.add(self._senders[case_id])
                given.state = given.state or sibling_fields(step, each.path)


def sibling_fields(step: TapeStep, path: ValuePath) -> SiblingFields:
    """The string, boolean and null fields in the same object of the response as the value at `path`."""
    holder = step.response.get(path[:-1])
    fields = holder.items() if isinstance(holder, dict) and isinstance(path[-1], str) else ()
    return {name: value for name, value in fields if name != path[-1] and isinstance(value, str | bool | None)}


def _noun(step: TapeStep, use: IdAt) -> str:
    if " " in use.kind:
        return use.kind
    path = use.path
    if path[0] == "path" and isinstance(position := path[1], int):
        return resource_of_route("/".join(step.request.tree["path"][:position])) or "id"
    return main_noun(label_of(path)) or "id"


def _ids_sent(case: Case, step: TapeStep, shown: Mapping[str, Mapping[ValuePath, IdAt]]) -> Iterator[IdAt]:
    """The ids in a request: values in an id's usual places, and values linked to an id in an earlier answer."""
    used = list(ids_used(step))
    yield from used
    known = {(each.path, each.key.text) for each in used}
    for link in (link for link in case.links if not link.tentative and not link.is_in_header):
        source, path = shown.get(link.producer, {}).get(parse_address(link.address)), parse_address(link.at)
        if source and source.key.text == link.text and (path, link.text) not in known:
            yield source._replace(path=path)


def _is_listed_name(shown: IdAt) -> bool:
    return (
        not shown.key.resource
        and len(shown.path) > 2
        and isinstance(shown.path[-2], int)
        and isinstance(shown.path[-1], str)
    )


def _listed_names_in_path(step: TapeStep, names: Mapping[str, IdAt]) -> list[IdAt]:
    """The path segments that an earlier list gave as names. With few samples they look like a part of the route."""
    segments = enumerate(step.request.tree.get("path", ()))
    return [names[text]._replace(path=("path", position)) for position, text in segments if text in names]

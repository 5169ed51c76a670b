"""Find the write that created each resource in a request, where the client chose the name and so no link exists.

A client names a resource in the path of a PUT, or in a field such as `name`, and it chooses its own passwords. An id
that neither a link nor such a write explains must be in the service's data already.
"""

import re
from collections.abc import Hashable, Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from tapedeck.content.address import BODY_ROOTS, parse_address
from tapedeck.content.names_and_ids import main_noun, resource_of_route, split_words
from tapedeck.curate.reduce.actors import is_login
from tapedeck.model.suite import Case, Link
from tapedeck.results.suites import GivenId
from tapedeck.verdict.values.parts.candidates import Candidate, is_small_number
from tapedeck.verdict.values.requests.ids_used_and_shown import is_parameter
from tapedeck.verdict.values.requests.tape_step import TapeLink, TapeStep, case_to_step

_NAME_WORDS = frozenset({
    "name", "username", "login", "email", "slug", "key", "handle", "code", "sku", "path", "filename", "branch", "alias",
})  # fmt: skip
_ID_WORDS = frozenset({"id", "ids", "uuid"})
_NOT_STORED = re.compile(r"request|trace|correlation|idempotency|client|device|message|session|external|event")

type _Name = tuple[str, str]


class Prerequisites(NamedTuple):
    creators: list[int]
    """The writes that created the resources that the request acts on."""
    accounts: list[int]
    """The writes that created the account or the password that it sends."""
    given_ids: list[GivenId]


class CreatorIndex:
    """Remembers which write created each path and name. Call `add` for each step in order."""

    def __init__(self) -> None:
        self._paths: dict[str, int] = {}
        self._names: dict[_Name | tuple[Hashable, _Name], tuple[int, str]] = {}
        self._existing: set[str | _Name] = set()

    def add(self, step: TapeStep, links: Iterable[TapeLink | Link], actor: Hashable = "") -> Prerequisites:
        """Record what the step creates, and return the earlier writes and the given ids that it needs."""
        found = Prerequisites([], [], [])
        linked = {parse_address(link.at) for link in links}
        known_depth = self._follow_path(step, found)
        creates = step.is_successful_write and not is_login(step)
        for use in step.uses:
            if use.leaf.path in linked or not (use.whole or use.resource or use.text in step.surrogates):
                continue
            name = use.resource, use.text
            root = use.leaf.path[0]
            creator = self._names.get((actor, name)) or self._names.get(name)
            if creates and _is_client_chosen(use, step) and name not in self._existing and _may_create(creator, step):
                self._names[name] = step.seq, step.route
                self._names[actor, name] = step.seq, step.route
            elif creator:
                is_credential = root == "header" or use.text in step.surrogates
                needed = found.accounts if is_credential else found.creators
                needed.append(creator[0])
            elif step.exchange.response.status < 400 and root != "header":
                if root == "path":
                    self._existing.add(name)
                found.given_ids.extend(_given_ids(use, step, known_depth))
        return found

    def _follow_path(self, step: TapeStep, found: Prerequisites) -> int:
        """Add the creators of the path and its prefixes. Return how many segments name a created resource."""
        status = step.exchange.response.status
        prefixes = list(accumulate(step.path.split("/", 32), "{}/{}".format))
        created = [(depth, self._paths[prefix]) for depth, prefix in enumerate(prefixes) if prefix in self._paths]
        found.creators.extend(seq for _, seq in created)
        puts = step.exchange.request.method in ("PUT", "MKCOL") or (status == 201 and step.route.endswith("}"))
        if step.is_successful_write and puts and (status == 201 or step.path not in self._existing):
            self._paths.setdefault(step.path, step.seq)
        elif status < 400:
            self._existing.add(step.path)
        if puts and status == 201 and not created:
            return len(prefixes)
        return max((depth for depth, _ in created), default=0)


def find_given_ids(cases: Iterable[Case]) -> dict[str, list[GivenId]]:
    """For each case that has any, the ids that must exist before the suite begins."""
    index = CreatorIndex()
    by_case = {}
    for case in cases:
        if given_ids := index.add(case_to_step(case), case.links).given_ids:
            by_case[case.id] = given_ids
    return by_case


def _is_client_chosen(use: Candidate, step: TapeStep) -> bool:
    leaf = use.leaf
    if leaf.path[0] not in BODY_ROOTS or len(leaf.labels) > 3 or (leaf.path[0] == "$" and 1 in leaf.path):
        return False
    last = "".join(split_words(leaf.label)[-1:])
    own_id = last in _ID_WORDS and len(leaf.labels) < 3 and main_noun(leaf.label) in ("", resource_of_route(step.route))
    return own_id or (last in _NAME_WORDS and not use.resource) or use.text in step.surrogates


def _may_create(creator: tuple[int, str] | None, step: TapeStep) -> bool:
    """Whether the step may create the name. Once a route has created it, any other route only mentions it."""
    return creator is None or (creator[1] == step.route and step.exchange.request.method == "POST")


def _given_ids(use: Candidate, step: TapeStep, known_depth: int) -> Iterator[GivenId]:
    if use.text in step.surrogates or (is_small_number(use.text) and not use.resource):
        return
    match use.leaf.path:
        case ("path", int(position)):
            if position >= known_depth and is_parameter(step.route, position):
                template = step.route.split(" ")[1].split("/")[1:]
                yield GivenId(use.text, resource_of_route("/".join(template[:position])))
        case _ if use.whole and (noun := main_noun(use.leaf.label)):
            if split_words(use.leaf.label)[-1] in _ID_WORDS and not _NOT_STORED.match(noun):
                yield GivenId(use.text, noun)

"""Find behaviour that no case of a route shows, and in which no comparison could therefore catch a change."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tapedeck.checks.audit.fault_sites import ANY_ITEM, ANY_KEY, AuditedField, AuditedResponse, FaultSite
from tapedeck.content.address import ValuePath, format_address
from tapedeck.content.value_tree import Value, type_name
from tapedeck.content.view import View, flatten
from tapedeck.model.exchange import Request
from tapedeck.results.audit import CoverageGap, CoverageGapKind

_OPTION_HEADERS = ("range", "prefer")
"""Headers that count as request options. `Accept` and `Content-Type` do not, as a client's library fixes them."""


class _Observation(NamedTuple):
    """One value of a field. Two fields are always equal if all their observations are."""

    case_number: int
    position: ValuePath
    """The list indexes and generated keys in the value's path."""
    type_name: str
    value: Value


class _SentOption(NamedTuple):
    case_number: int
    value: Value


class CoverageGapFinder:
    """Finds the gaps in the successful cases of one route."""

    def __init__(self, route: str) -> None:
        self._route = route
        self._cases = 0
        self._profile = AuditedField()
        self._observations: defaultdict[ValuePath, list[_Observation]] = defaultdict(list)
        """The scalars in the bodies, by field."""
        self._options: defaultdict[str, list[_SentOption]] = defaultdict(list)
        self._audited: set[ValuePath] = set()
        self._noisy: set[ValuePath] = set()
        self._nullable: set[ValuePath] = set()

    def add(self, audited: AuditedResponse) -> None:
        self._cases += 1
        self._profile.merge(audited.profile)
        for site in audited.sites:
            if site.path[0] in ("$", "/") and not isinstance(site.value, dict | list):
                self._observe(audited, site)
        for path, value in _options(audited.golden.source.request):
            self._options[format_address(path, general=True)].append(_SentOption(self._cases, value))

    def gaps(self) -> Iterator[CoverageGap]:
        yield from self._unvaried_fields()
        yield from self._equal_fields()
        yield from self._unvaried_options()

    def _observe(self, audited: AuditedResponse, site: FaultSite) -> None:
        observation = _Observation(self._cases, _position(site), type_name(site.value), site.value)
        self._observations[site.field].append(observation)
        if site.field not in self._audited and audited.in_scope(site.path):
            self._audited.add(site.field)
        if site.path in audited.noise:
            self._noisy.add(site.field)
        if audited.typed and isinstance(site.path[-1], str):
            self._nullable.add(site.field)

    def _unvaried_fields(self) -> Iterator[CoverageGap]:
        for field, observations in self._observations.items():
            if field not in self._audited:
                continue
            profile = self._profile.descendant(field)
            distinct = len(profile.values)
            if profile.null:
                distinct += 1
            if distinct == 1 and field not in self._noisy:
                yield self._gap("one value", [field], observations[0].value)
            if field in self._nullable and not profile.null:
                yield self._gap("never null", [field])

    def _equal_fields(self) -> Iterator[CoverageGap]:
        """Find the fields that no case tells apart, other than those that are always null."""
        groups: defaultdict[tuple[_Observation, ...], list[ValuePath]] = defaultdict(list)
        for field, observations in self._observations.items():
            if self._profile.descendant(field).values:
                groups[tuple(observations)].append(field)
        for fields in groups.values():
            if len(fields) > 1 and not self._audited.isdisjoint(fields):
                yield self._gap("always equal", fields)

    def _unvaried_options(self) -> Iterator[CoverageGap]:
        for address, sent in self._options.items():
            senders = {option.case_number for option in sent}
            values = {repr(option.value) for option in sent}
            if len(senders) == self._cases and len(values) == 1:
                yield CoverageGap("never varied", self._route, (address,), sent[0].value)

    def _gap(self, kind: CoverageGapKind, fields: list[ValuePath], value: Value = None) -> CoverageGap:
        addresses = tuple(format_address(field, general=True) for field in fields)
        return CoverageGap(kind, self._route, addresses, value)


def _position(site: FaultSite) -> ValuePath:
    """The steps of a value's path that its field masks. A first item has none, so it can equal a field outside."""
    masked = []
    for step, field_step in zip(site.path, site.field, strict=True):
        if field_step in (ANY_ITEM, ANY_KEY):
            masked.append(step)
    return tuple(masked) if any(masked) else ()


def _options(request: Request) -> Iterator[tuple[ValuePath, Value]]:
    tree = View(request).tree
    for name in _OPTION_HEADERS:
        if name in tree["header"]:
            yield ("header", name), tree["header"][name]
    for root in ("query", "$", "/"):
        if tree.get(root):
            yield from flatten(tree[root], (root,))

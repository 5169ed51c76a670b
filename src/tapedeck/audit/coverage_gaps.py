"""Find behaviour that no case of a route shows, and in which no comparison could therefore catch a change."""

from collections import defaultdict
from collections.abc import Iterator

from tapedeck.audit.fault_sites import AuditedResponse
from tapedeck.content.address import ValuePath, format_address
from tapedeck.content.value_tree import Value, type_name
from tapedeck.content.view import View, flatten
from tapedeck.model.exchange import Request
from tapedeck.results.audit import CoverageGap, CoverageGapKind

type _Observation = tuple[int, ValuePath, str, Value]
"""A case's number, the list indexes and generated keys in a value's path, the value's type, and the value."""

_OPTION_HEADERS = ("range", "prefer")
"""Headers that count as request options. `Accept` and `Content-Type` do not, as a client's library fixes them."""


class CoverageGapFinder:
    """Finds the gaps in the successful cases of one route."""

    def __init__(self, route: str) -> None:
        self._route, self._cases = route, 0
        self._fields: defaultdict[ValuePath, list[_Observation]] = defaultdict(list)
        self._options: defaultdict[str, list[tuple[int, Value]]] = defaultdict(list)
        self._audited: set[ValuePath] = set()
        self._noisy: set[ValuePath] = set()
        self._nullable: set[ValuePath] = set()

    def add(self, golden: AuditedResponse) -> None:
        self._cases += 1
        for path, field, value in golden.sites:
            if path[0] in ("$", "/") and not isinstance(value, dict | list):
                where = tuple(step for step, name in zip(path, field, strict=True) if name in (0, "*"))
                self._fields[field].append((self._cases, where if any(where) else (), type_name(value), value))
                self._record_field(golden, path, field)
        for path, value in _options(golden.golden.source.request):
            self._options[format_address(path, general=True)].append((self._cases, value))

    def gaps(self) -> Iterator[CoverageGap]:
        groups: defaultdict[tuple[_Observation, ...], list[ValuePath]] = defaultdict(list)
        for field, seen in self._fields.items():
            values = {(kind, value) for *_, kind, value in seen}
            if field in self._audited and len(values) == 1 and field not in self._noisy:
                yield self._gap("one value", [field], seen[0][-1])
            if field in self._audited and field in self._nullable and ("null", None) not in values:
                yield self._gap("never null", [field])
            if values != {("null", None)}:
                groups[tuple(seen)].append(field)
        equal = (fields for fields in groups.values() if len(fields) > 1 and not self._audited.isdisjoint(fields))
        yield from (self._gap("always equal", fields) for fields in equal)
        for address, sent in self._options.items():
            if len({number for number, _ in sent}) == self._cases and len({repr(value) for _, value in sent}) == 1:
                yield CoverageGap("never varied", self._route, (address,), sent[0][1])

    def _record_field(self, golden: AuditedResponse, path: ValuePath, field: ValuePath) -> None:
        if field not in self._audited and golden.in_scope(path):
            self._audited.add(field)
        if path in golden.noise:
            self._noisy.add(field)
        if golden.typed and isinstance(path[-1], str):
            self._nullable.add(field)

    def _gap(self, kind: CoverageGapKind, fields: list[ValuePath], value: Value = None) -> CoverageGap:
        return CoverageGap(kind, self._route, tuple(format_address(field, general=True) for field in fields), value)


def _options(request: Request) -> Iterator[tuple[ValuePath, Value]]:
    tree = View(request).tree
    yield from ((("header", name), tree["header"][name]) for name in _OPTION_HEADERS if name in tree["header"])
    for root in ("query", "$", "/"):
        yield from flatten(tree[root], (root,)) if tree.get(root) else ()

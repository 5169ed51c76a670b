"""The user's word on what is secret: `[[redact]]`, `[[keep]]` and `[[synthetic]]`."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from tapedeck.content.address import ValuePath, parse_address
from tapedeck.content.selectors import compile_selector
from tapedeck.model.exchange import Request
from tapedeck.model.limits import SECRETS_KEPT
from tapedeck.model.rules import Keep, Redact, ValueRule, route_matches
from tapedeck.model.settings import RedactRules
from tapedeck.redact.detect import Detection
from tapedeck.redact.leaf_index import LeafIndex

_IN_THE_TARGET = re.compile(r"query\.[A-Za-z_][\w-]*|path\[\d+\]", re.ASCII)


class _Scope[R: ValueRule]:
    """The leaves that one rule speaks of."""

    def __init__(self, rule: R) -> None:
        self.rule = rule
        self.pattern = re.compile(rule.pattern) if rule.pattern else None
        self._route = re.sub(r"\{\w*\}", "*", rule.route)
        self._fixed = [parse_address(rule.path)] if _IN_THE_TARGET.fullmatch(rule.path) else []
        self._select = compile_selector(rule) if rule.path and not self._fixed else None

    def leaves(self, sheet: LeafIndex, request: Request) -> Iterator[int]:
        if not route_matches(self._route, f"{request.method} {request.target.partition('?')[0]}"):
            return
        roots = set(self._select(sheet.view.tree) if self._select else self._fixed)
        for number, leaf in enumerate(sheet.leaves):
            placed = not self.rule.path or _lies_below(leaf.path, roots)
            if placed and (not self.rule.field or any(map(self._names, leaf.labels))):
                yield number

    def fits(self, value: str) -> bool:
        return not self.pattern or self.pattern.fullmatch(value) is not None

    def _names(self, label: str) -> bool:
        field = self.rule.field
        return fnmatchcase(label.lower(), field.lower()) or _joined(label) == _joined(field)


class RedactRuleMatcher:
    def __init__(self, rules: RedactRules) -> None:
        self._redact = [_Scope(rule) for rule in rules.redact]
        self._spare = [_Scope[ValueRule](rule) for rule in (*rules.keep, *rules.synthetic)]
        self._spared: dict[str, None] = {}

    @property
    def add_any(self) -> bool:
        return bool(self._redact)

    def applied(self, found: Iterator[Detection], sheet: LeafIndex, request: Request) -> list[Detection]:
        """What was found, less what the rules spare, and with what they add. A value that both name is secret."""
        kept = self.unspared(found, sheet, request)
        added = [each for scope in self._redact for each in _redacted(scope, sheet, request)]
        return sorted(added + kept, key=lambda each: each.leaf) if added else kept

    def spares(self, value: str, kind: str) -> bool:
        """Whether a value is left alone where it stands in no leaf."""
        scopes = (scope for scope in self._spare if scope.rule.is_everywhere and _takes(scope.rule, kind))
        return value in self._spared or any(scope.fits(value) for scope in scopes)

    def in_text(self, text: str) -> Iterator[tuple[int, int, Redact]]:
        """What the patterns find in text that is no message."""
        patterns = ((scope.pattern, scope.rule) for scope in self._redact if scope.pattern and not scope.rule.path)
        return ((*span, rule) for pattern, rule in patterns if not rule.field for span in _spans(pattern, text))

    def unspared(self, found: Iterator[Detection], sheet: LeafIndex, request: Request) -> list[Detection]:
        """A value that is spared in one place is not taken for its shape alone in another."""
        if not self._spare:
            return list(found)
        left = [(each, sheet.texts[each.leaf][each.start : each.end]) for each in found]
        for scope in self._spare if left else ():
            leaves = set(scope.leaves(sheet, request))
            spared = {(f, v) for f, v in left if f.leaf in leaves and _takes(scope.rule, f.kind) and scope.fits(v)}
            self._spared |= dict.fromkeys(value for _, value in spared)
            left = [pair for pair in left if pair not in spared]
        if len(self._spared) > 2 * SECRETS_KEPT:
            self._spared = dict.fromkeys(list(self._spared)[-SECRETS_KEPT:])
        return [each for each, value in left if not (each.sure and value in self._spared)]


def _redacted(scope: _Scope[Redact], sheet: LeafIndex, request: Request) -> Iterator[Detection]:
    for number in scope.leaves(sheet, request):
        text = sheet.texts[number]
        if scope.pattern and not sheet.is_free_text(number):
            continue
        spans = _spans(scope.pattern, text) if scope.pattern else [(0, len(text))] * bool(text)
        yield from (Detection(number, start, end, scope.rule.kind) for start, end in spans)


def _spans(pattern: re.Pattern[str], text: str) -> list[tuple[int, int]]:
    spans = (match.span(1 if pattern.groups else 0) for match in pattern.finditer(text))
    return [(start, end) for start, end in spans if start < end]


def _takes(rule: ValueRule, kind: str) -> bool:
    return isinstance(rule, Keep) or kind == "personal"


def _lies_below(path: ValuePath, roots: set[ValuePath]) -> bool:
    return bool(roots) and any(path[:depth] in roots for depth in range(1, len(path) + 1))


def _joined(name: str) -> str:
    return re.sub(r"[ _-]", "", name.lower())

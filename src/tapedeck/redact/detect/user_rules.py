"""Apply the user's rules on what is secret: `[[redact]]`, `[[keep]]` and `[[synthetic]]`."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from tapedeck.content.address import lies_within
from tapedeck.content.selectors import compile_selector
from tapedeck.model.exchange import Request
from tapedeck.model.limits import SECRETS_KEPT
from tapedeck.model.rules import Keep, Redact, ValueRule, route_matches
from tapedeck.model.settings import RedactRules
from tapedeck.redact.detect.by_shape import is_test_card
from tapedeck.redact.detect.run import Detection
from tapedeck.redact.text.leaf_index import LeafIndex


class _RuleScope[R: ValueRule]:
    """Selects the leaves that one rule applies to."""

    def __init__(self, rule: R) -> None:
        self.rule = rule
        self.pattern = re.compile(rule.pattern) if rule.pattern else None
        self._route = re.sub(r"\{\w*\}", "*", rule.route)
        self._select = compile_selector(rule) if rule.path else None

    def leaves(self, index: LeafIndex, request: Request) -> Iterator[int]:
        if not route_matches(self._route, f"{request.method} {request.path}"):
            return
        roots = set(self._select(index.view.tree) if self._select else ())
        for number, leaf in enumerate(index.leaves):
            placed = not self.rule.path or lies_within(leaf.path, roots)
            if placed and (not self.rule.field or any(map(self._matches_field, leaf.labels))):
                yield number

    def fits(self, value: str) -> bool:
        return not self.pattern or self.pattern.fullmatch(value) is not None

    def _matches_field(self, label: str) -> bool:
        field = self.rule.field
        return fnmatchcase(label.lower(), field.lower()) or _normalize_name(label) == _normalize_name(field)


class RedactRuleMatcher:
    def __init__(self, rules: RedactRules) -> None:
        self._redact = [_RuleScope(rule) for rule in rules.redact]
        self._spare = [_RuleScope[ValueRule](rule) for rule in (*rules.keep, *rules.synthetic)]
        self._spared: dict[str, None] = {}
        self.has_redact_rules, self.has_spare_rules = bool(self._redact), bool(self._spare)

    def apply(self, found: Iterator[Detection], index: LeafIndex, request: Request) -> list[Detection]:
        """Drop the detections that rules spare, and add those of `[[redact]]`, which wins if both name a value."""
        kept = self.drop_spared(found, index, request)
        added = [each for scope in self._redact for each in _detect_by_rule(scope, index, request)]
        return sorted(added + kept, key=lambda each: each.leaf) if added else kept

    def spares(self, value: str, kind: str) -> bool:
        """Whether a value outside any leaf, as in a key or a log, is spared."""
        scopes = (scope for scope in self._spare if scope.rule.is_everywhere and _covers(scope.rule, kind))
        return value in self._spared or is_test_card(value) or any(scope.fits(value) for scope in scopes)

    def in_text(self, text: str) -> Iterator[tuple[int, int, Redact]]:
        """Find the matches of the `[[redact]]` patterns in free text."""
        patterns = ((scope.pattern, scope.rule) for scope in self._redact if scope.pattern and not scope.rule.path)
        return ((*span, rule) for pattern, rule in patterns if not rule.field for span in _spans(pattern, text))

    def drop_spared(self, found: Iterator[Detection], index: LeafIndex, request: Request) -> list[Detection]:
        """Drop the detections that rules spare. A value spared in one place is not detected by shape in another."""
        left = [(each, value) for each in found if not is_test_card(value := each.text(index))]
        if not self._spare:
            return [each for each, _ in left]
        for scope in self._spare if left else ():
            leaves = set(scope.leaves(index, request))
            spared = {(f, v) for f, v in left if f.leaf in leaves and _covers(scope.rule, f.kind) and scope.fits(v)}
            self._spared |= dict.fromkeys(value for _, value in spared)
            left = [pair for pair in left if pair not in spared]
        if len(self._spared) > 2 * SECRETS_KEPT:
            self._spared = dict.fromkeys(list(self._spared)[-SECRETS_KEPT:])
        return [each for each, value in left if not (each.sure and value in self._spared)]


def _detect_by_rule(scope: _RuleScope[Redact], index: LeafIndex, request: Request) -> Iterator[Detection]:
    for number in scope.leaves(index, request):
        text = index.texts[number]
        if scope.pattern and index.is_free_text(number):
            yield from (Detection(number, *span, scope.rule.kind) for span in _spans(scope.pattern, text))
        elif text and not scope.pattern:
            yield Detection(number, 0, len(text), scope.rule.kind)


def _spans(pattern: re.Pattern[str], text: str) -> list[tuple[int, int]]:
    spans = (match.span(1 if pattern.groups else 0) for match in pattern.finditer(text))
    return [(start, end) for start, end in spans if start < end]


def _covers(rule: ValueRule, kind: str) -> bool:
    return isinstance(rule, Keep) or kind == "personal"


def _normalize_name(name: str) -> str:
    return re.sub(r"[ _-]", "", name.lower())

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
        roots = set(self._select(index.view.tree)) if self._select else set()
        for number, leaf in enumerate(index.leaves):
            if self.rule.path and not lies_within(leaf.path, roots):
                continue
            if self.rule.field and not any(map(self._matches_field, leaf.labels)):
                continue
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
        self.has_redact_rules = bool(self._redact)
        self.has_spare_rules = bool(self._spare)

    def apply(self, found: Iterator[Detection], index: LeafIndex, request: Request) -> list[Detection]:
        """Drop the detections that rules spare, and add those of `[[redact]]`, which wins if both name a value."""
        kept = self.drop_spared(found, index, request)
        added: list[Detection] = []
        for scope in self._redact:
            added.extend(_detect_by_rule(scope, index, request))
        if not added:
            return kept
        return sorted(added + kept, key=lambda detection: detection.leaf)

    def spares(self, value: str, kind: str) -> bool:
        """Whether a value outside any leaf, as in a key or a log, is spared."""
        if value in self._spared or is_test_card(value):
            return True
        for scope in self._spare:
            if not scope.rule.is_everywhere:
                continue
            if _covers(scope.rule, kind) and scope.fits(value):
                return True
        return False

    def in_text(self, text: str) -> Iterator[tuple[int, int, Redact]]:
        """Find the matches of the `[[redact]]` patterns in free text."""
        for scope in self._redact:
            if not scope.pattern or scope.rule.path or scope.rule.field:
                continue
            for start, end in _spans(scope.pattern, text):
                yield start, end, scope.rule

    def drop_spared(self, found: Iterator[Detection], index: LeafIndex, request: Request) -> list[Detection]:
        """Drop the detections that rules spare. A value spared in one place is not detected by shape in another."""
        left = [detection for detection in found if not is_test_card(detection.text(index))]
        if not self._spare or not left:
            return left
        for scope in self._spare:
            left = self._drop_spared_by(scope, left, index, request)
        if len(self._spared) > 2 * SECRETS_KEPT:
            newest = list(self._spared)[-SECRETS_KEPT:]
            self._spared = dict.fromkeys(newest)
        kept = []
        for detection in left:
            is_spared_elsewhere = detection.sure and detection.text(index) in self._spared
            if not is_spared_elsewhere:
                kept.append(detection)
        return kept

    def _drop_spared_by(
        self, scope: _RuleScope[ValueRule], detections: list[Detection], index: LeafIndex, request: Request
    ) -> list[Detection]:
        """Drop the detections that one rule spares, and remember their values."""
        leaves = set(scope.leaves(index, request))
        left = []
        for detection in detections:
            value = detection.text(index)
            if detection.leaf in leaves and _covers(scope.rule, detection.kind) and scope.fits(value):
                self._spared[value] = None
            else:
                left.append(detection)
        return left


def _detect_by_rule(scope: _RuleScope[Redact], index: LeafIndex, request: Request) -> Iterator[Detection]:
    for number in scope.leaves(index, request):
        text = index.texts[number]
        if scope.pattern and index.is_free_text(number):
            for start, end in _spans(scope.pattern, text):
                yield Detection(number, start, end, scope.rule.kind)
        elif text and not scope.pattern:
            yield Detection(number, 0, len(text), scope.rule.kind)


def _spans(pattern: re.Pattern[str], text: str) -> Iterator[tuple[int, int]]:
    """The span of each match that is not empty. If the pattern has groups, only the first one counts."""
    group = 1 if pattern.groups else 0
    for match in pattern.finditer(text):
        start, end = match.span(group)
        if start < end:
            yield start, end


def _covers(rule: ValueRule, kind: str) -> bool:
    return isinstance(rule, Keep) or kind == "personal"


def _normalize_name(name: str) -> str:
    return re.sub(r"[ _-]", "", name.lower())

"""Seed one fault in a golden response, and check whether a replay would catch it.

The judge first gets each golden response unchanged, so that its clock and its map of ids are as in a passing run. A
fault is then judged on only the part of the tree that can affect it, which keeps the cost linear in a response's size.

A field is dropped, nulled, retyped or nudged just past its band. A list has two elements swapped, or loses its last. A
fault is tried four times under the same rule or noise. In plain text, the first 20 lines and those with a rule or noise
are fields of their own, and the rest count as one.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from decimal import Decimal

from msgspec import UNSET

from tapedeck.audit.fault_sites import AuditedResponse, FaultSite, zero_list_indexes
from tapedeck.compare.judge import Judge
from tapedeck.content.address import ValuePath, format_address, generalize_address, outermost_path, parse_address
from tapedeck.content.times import find_times
from tapedeck.content.value_tree import NUMBER, Blob, Value, cast_like, is_number
from tapedeck.content.view import View
from tapedeck.model.golden import Golden, Shown
from tapedeck.model.rules import Allow, Band, Ignore, Unordered
from tapedeck.model.settings import CompareRules
from tapedeck.model.suite import Noise, Suite
from tapedeck.redact.sanitizer import effect_to_exchange
from tapedeck.results.audit import FaultKind
from tapedeck.values.golden_to_live import has_class
from tapedeck.values.holes import locate_hole

_CHARACTER = re.compile(r"[^\W_]")
_ID_OFFSET = 1_000_003  # id + 1 may belong to another resource, and that clash would hide what is being tested
_NEXT_CHARACTER = dict(zip("0123456789aA", "1234567898bB", strict=True))
_EMPTY_TREE: dict[str, Value] = {"status": 0, "header": {}}


def fault_kinds_at(path: ValuePath, value: Value, typed: bool) -> Iterator[FaultKind]:
    """The kinds of fault that apply to a value. In a format that is not `typed`, all values are text."""
    if len(path) > 1 and isinstance(path[-1], str):
        yield "dropped"
    if typed and len(path) > 1 and value is not None:
        yield "nulled"
    if isinstance(value, list) and len(value) > 1:
        yield "shortened"
        if path[0] != "header" and any(item != value[0] for item in value):
            yield "swapped"
    if not isinstance(value, dict | list):
        if typed:
            yield "retyped"
        if value is not None:
            yield "nudged"


def apply_fault(kind: FaultKind, value: Value, band: Band | None, noise: Sequence[Noise]) -> Value:
    """The value after a fault of this kind, or `UNSET` if it is dropped."""
    match kind:
        case "dropped":
            return UNSET
        case "nulled":
            return None
        case "retyped":
            return 0 if isinstance(value, str) else str(value)
        case "shortened":
            return value[:-1]
        case "swapped":
            other = next(n for n, item in enumerate(value) if item != value[0])
            return [value[other], *value[1:other], value[0], *value[other + 1 :]]
    return _nudge(value, band, noise)


def replace_at_path(tree: Value, path: ValuePath, value: Value) -> Value:
    """Copy a tree with the value at the path replaced, or removed for `UNSET`. Other branches are shared."""
    changed = copy(tree)
    if len(path) > 1:
        changed[path[0]] = replace_at_path(tree[path[0]], path[1:], value)
    elif value is UNSET:
        del changed[path[0]]
    else:
        changed[path[0]] = value
    return changed


def _nudge(value: Value, band: Band | None, noise: Sequence[Noise]) -> Value:
    """Make the smallest change that should be caught, keeping the type and the format."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, Blob):
        return Blob(value[:-1] + chr(ord(value[-1:] or "\0") ^ 1))
    text, kinds = str(value), {each.kind for each in noise if not each.text}
    times = find_times(text) if kinds & {"time", "any-time"} or (band and band.seconds is not None) else []
    if digits := [n for time in times for n in range(time.start, time.end) if text[n].isdigit()]:
        return cast_like(_change_character(text, digits[:4][-1]), value)  # a year, or some days of an epoch
    if is_number(value) or (band and NUMBER.fullmatch(text)):
        return type(value)(
            _ID_OFFSET + value if "id" in kinds and is_number(value) else _just_outside(Decimal(text), band)
        )
    holes = [] if kinds else [hole for each in noise if (hole := locate_hole(text, each))]
    fixed = (c.start() for c in _CHARACTER.finditer(text) if not any(h.start <= c.start() < h.end for h in holes))
    at = max(fixed, default=None) if kinds else next(fixed, None)
    return text + "x" if at is None else _change_character(text, at)


def _just_outside(number: Decimal, band: Band | None) -> Decimal:
    """The next number outside the band that has as many decimal places."""
    unit = Decimal(1).scaleb(max(min(int(number.as_tuple().exponent), 0), number.adjusted() - 25, -999))
    allowed = max(band.abs or Decimal(0), (band.rel or Decimal(0)) * abs(number)) if band else Decimal(0)
    return number + ((allowed / unit).to_integral_value("ROUND_FLOOR") + 1) * unit


def _change_character(text: str, at: int) -> str:
    """Change one character. A digit stays a digit, and hexadecimal stays hexadecimal."""
    return text[:at] + _NEXT_CHARACTER.get(text[at], "A" if text[at].isupper() else "a") + text[at + 1 :]


class FaultChecker:
    """Seeds a fault in a golden response, and asks the judge whether it differs from the original."""

    def __init__(
        self, suite: Suite, goldens: Sequence[Golden], rules: CompareRules, *, keyed: bool, target: str
    ) -> None:
        self._judge = Judge(suite, rules, keyed=keyed, target=target)
        self.rule_matcher = self._judge.rule_matcher
        self._has_filters = any("?" in rule.path for rule in rules.path_rules)
        self._unrepeated = _unrepeated_ids(goldens)

    def begin(self, golden: Golden) -> None:
        """Judge the unchanged golden, so that the judge's clock and ids are as in a passing run."""
        self._judge.messages.compare(golden, Shown(effect_to_exchange(golden.source), golden.side))

    def is_caught(self, golden: AuditedResponse, site: FaultSite, kind: FaultKind) -> bool:
        case, path = golden.golden, outermost_path(site.path)
        if path[0] not in ("status", "header") and self.rule_matcher.is_exact(case):
            return True
        value = apply_fault(kind, site.value, golden.band_at(site.path), golden.noise.get(site.path, ()))
        if path != site.path:
            value = View(golden.view.splice({site.path: value})).get(path)
        with self._forgetting_id(golden, site):
            if not golden.has_rules(path) and self._differs(*_isolate(golden, path), value):
                return True
        tree = golden.view.tree if self._has_filters else _EMPTY_TREE | _prune(golden.view.tree, path)
        with self._forgetting_id(golden, site):
            return self._differs(case, tree, path, value)

    def cause(self, golden: AuditedResponse, site: FaultSite, kind: FaultKind) -> str:
        """The rule or noise that would let this fault through, if anything does."""
        rules, own = golden.rules_at(site.path), golden.noise.get(site.path, ())
        if ignore := next((rule for rule in rules if isinstance(rule, Ignore)), None):
            return f"{ignore}: {ignore.reason}"
        by_kind = {"swapped": Unordered, "dropped": Allow}.get(kind)
        if rule := next((rule for rule in reversed(rules) if by_kind and isinstance(rule, by_kind)), None):
            return str(rule)
        if any(self._unrepeated_at(golden, site)):
            return f'noise "{own[-1].kind}", which no other field repeats'
        if noise := golden.noise_at(site.path):
            return f'noise "{noise[-1].kind}"' + ("" if golden.golden.case.calibrated else ", assumed from the tape")
        if kind == "swapped":
            return "only loose values differ" if golden.is_inexact(site.path) else "too short a list to pin its order"
        return str(rules[-1]) if rules else "the comparison takes it for the same value"

    def _differs(self, case: Golden, tree: dict[str, Value], path: ValuePath, value: Value) -> bool:
        return bool(self._judge.messages.compare_trees(case, tree, replace_at_path(tree, path, value)).differences)

    def _unrepeated_at(self, golden: AuditedResponse, site: FaultSite) -> Iterator[Noise]:
        whole = (noise for noise in golden.noise.get(site.path, ()) if has_class(noise) and not noise.text)
        return (noise for noise in whole if (noise.scope, str(site.value)) in self._unrepeated)

    @contextmanager
    def _forgetting_id(self, golden: AuditedResponse, site: FaultSite) -> Iterator[None]:
        """Make the judge forget an id that only one field holds. A replay would see it for the first time here."""
        classes, noises, text = self._judge.classes, list(self._unrepeated_at(golden, site)), str(site.value)
        for noise in noises:
            classes.forget(text, noise.scope)
        yield
        for noise in noises:
            classes.forget(text, noise.scope)
            classes.pair_or_conflict(text, text, noise.scope)


def _unrepeated_ids(goldens: Sequence[Golden]) -> set[tuple[str, str]]:
    fields: defaultdict[tuple[str, str], set[tuple[str, str]]] = defaultdict(set)
    for case in goldens:
        view = View(case.message)
        for address, noises in case.noise.items():
            for noise in noises:
                if has_class(noise) and (text := noise.text or view.get(parse_address(address))) is not UNSET:
                    fields[noise.scope, str(text)].add((case.route, generalize_address(address)))
    return {key for key, holders in fields.items() if len(holders) == 1}


def _isolate(golden: AuditedResponse, path: ValuePath) -> tuple[Golden, dict[str, Value], ValuePath]:
    """Build a case, a tree and a path that hold only this value, with its field names and its noise."""
    tree, new_path = golden.view.get(path), zero_list_indexes(path)
    for step in reversed(path):
        tree = [tree] if isinstance(step, int) else {step: tree}
    noise = {format_address(new_path[: len(at)] + at[len(path) :]): golden.noise[at] for at in golden.noisy_along(path)}
    return golden.golden.with_noise(noise), _EMPTY_TREE | tree, new_path


def _prune(tree: Value, path: ValuePath) -> Value:
    """Drop the fields that are not on the path. Lists stay whole, since their elements are paired by content."""
    return {path[0]: _prune(tree[path[0]], path[1:])} if path and isinstance(tree, dict) else tree

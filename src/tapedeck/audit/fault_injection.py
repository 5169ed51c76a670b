"""Seed one fault in a golden response, and check whether a replay would catch it.

Whether the judge of a replay would see one fault in one case, and if not, why not.

The judge is first given each golden answer as it is, so that its clock and its map of ids stand as in a green run. A
fault is then judged on no more of the tree than can bear on it, which keeps an audit linear in the size of an answer.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from decimal import Decimal

from msgspec import UNSET
from msgspec.structs import replace

from tapedeck.audit.fault_sites import AuditedResponse, FaultSite, zero_list_indexes
from tapedeck.compare.holes import locate
from tapedeck.compare.judge import Judge
from tapedeck.compare.shapes import NUMBER
from tapedeck.content.address import ValuePath, format_address, outermost_path, parse_address
from tapedeck.content.times import find_times
from tapedeck.content.value_tree import Blob, Value, cast_like, is_number
from tapedeck.content.view import View
from tapedeck.model.rules import Allow, Band, Ignore, Unordered
from tapedeck.model.settings import CompareRules
from tapedeck.model.suite import Case, Noise, Suite
from tapedeck.redact.sanitizer import case_to_exchange
from tapedeck.results.audit import FaultKind

_CHARACTER = re.compile(r"[^\W_]")
_FAR_ID = 1_000_003  # the next id may be another resource's, and that clash is not the fault to be judged
_OTHER = dict(zip("0123456789aA", "1234567898bB", strict=True))
_MAPPED = ("id", "hidden")
_BARE: dict[str, Value] = {"status": 0, "header": {}}


def fault_kinds_at(path: ValuePath, value: Value, typed: bool) -> Iterator[FaultKind]:
    """In a format that is not `typed`, all values are text."""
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
    return _nudged(value, band, noise)


def replace_at_path(tree: Value, path: ValuePath, value: Value) -> Value:
    """A tree with another value at the path, or none if that is `UNSET`. It shares all the rest."""
    changed = copy(tree)
    if len(path) > 1:
        changed[path[0]] = replace_at_path(tree[path[0]], path[1:], value)
    elif value is UNSET:
        del changed[path[0]]
    else:
        changed[path[0]] = value
    return changed


def _nudged(value: Value, band: Band | None, noise: Sequence[Noise]) -> Value:
    """The least change that ought to be seen, in the same type and format."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, Blob):
        return Blob(value[:-1] + chr(ord(value[-1:] or "\0") ^ 1))
    text, kinds = str(value), {each.kind for each in noise if not each.text}
    if (kinds & {"time", "any-time"} or (band and band.seconds is not None)) and (times := find_times(text)):
        digits = [n for n in range(times[0].start, times[0].end) if text[n].isdigit()]
        return cast_like(_changed_at(text, digits[:4][-1]), value)  # a year, or some days of an epoch
    if is_number(value) or (band and NUMBER.fullmatch(text)):
        return type(value)(_FAR_ID + value if "id" in kinds and is_number(value) else _past(Decimal(text), band))
    holes = [] if kinds else [hole for each in noise if (hole := locate(text, each))]
    fixed = (c.start() for c in _CHARACTER.finditer(text) if not any(h.start <= c.start() < h.end for h in holes))
    at = max(fixed, default=None) if kinds else next(fixed, None)
    return text + "x" if at is None else _changed_at(text, at)


def _past(number: Decimal, band: Band | None) -> Decimal:
    """The first number with as many decimals that lies outside the band."""
    unit = Decimal(1).scaleb(max(min(int(number.as_tuple().exponent), 0), number.adjusted() - 25, -999))
    allowed = max(band.abs or Decimal(0), (band.rel or Decimal(0)) * abs(number)) if band else Decimal(0)
    return number + ((allowed / unit).to_integral_value("ROUND_FLOOR") + 1) * unit


def _changed_at(text: str, at: int) -> str:
    """A digit stays a digit, and hexadecimal stays hexadecimal."""
    return text[:at] + _OTHER.get(text[at], "A" if text[at].isupper() else "a") + text[at + 1 :]


class FaultChecker:
    def __init__(self, suite: Suite, cases: Sequence[Case], rules: CompareRules, *, keyed: bool, target: str) -> None:
        self._judge = Judge(suite, rules, keyed=keyed, target=target)
        self.rule_matcher = self._judge.rule_matcher
        self._has_filters = any("?" in rule.path for rule in rules.path_rules)
        self._lone = _lone_ids(cases)

    def begin(self, case: Case) -> None:
        same = case_to_exchange(case)
        self._judge.judge(case, same)

    def is_caught(self, golden: AuditedResponse, site: FaultSite, kind: FaultKind) -> bool:
        case, path = golden.case, outermost_path(site.path)
        if path[0] not in ("status", "header") and self.rule_matcher.is_exact(case.route):
            return True
        value = apply_fault(kind, site.value, golden.band_at(site.path), golden.noise.get(site.path, ()))
        if path != site.path:
            value = View(golden.view.splice({site.path: value})).get(path)
        with self._unseen(golden, site):
            if not golden.has_rules(path) and self._differs(*_alone(golden, path), value):
                return True
        tree = golden.view.tree if self._has_filters else _BARE | _branch(golden.view.tree, path)
        with self._unseen(golden, site):
            return self._differs(case, tree, path, value)

    def cause(self, golden: AuditedResponse, site: FaultSite, kind: FaultKind) -> str:
        """The rule or noise that would let this fault through, if anything does."""
        rules, own = golden.rules_at(site.path), golden.noise.get(site.path, ())
        if ignore := next((rule for rule in rules if isinstance(rule, Ignore)), None):
            return f"{ignore}: {ignore.reason}"
        by_kind = {"swapped": Unordered, "dropped": Allow}.get(kind)
        if rule := next((rule for rule in reversed(rules) if by_kind and isinstance(rule, by_kind)), None):
            return str(rule)
        if any(self._lone_at(golden, site)):
            return f'noise "{own[-1].kind}", which no other field repeats'
        if noise := golden.noise_at(site.path):
            return f'noise "{noise[-1].kind}"' + ("" if golden.case.calibrated else ", assumed from the tape")
        if kind == "swapped":
            return "only loose values differ" if golden.is_loose(site.path) else "too short a list to pin its order"
        return str(rules[-1]) if rules else "the comparison takes it for the same value"

    def _differs(self, case: Case, tree: dict[str, Value], path: ValuePath, value: Value) -> bool:
        return bool(self._judge.walk(case, tree, replace_at_path(tree, path, value)).differences)

    def _lone_at(self, golden: AuditedResponse, site: FaultSite) -> Iterator[Noise]:
        whole = (noise for noise in golden.noise.get(site.path, ()) if noise.kind in _MAPPED and not noise.text)
        return (noise for noise in whole if (noise.scope, str(site.value)) in self._lone)

    @contextmanager
    def _unseen(self, golden: AuditedResponse, site: FaultSite) -> Iterator[None]:
        """A replay meets an id that only one field holds for the first time, and so takes any value for it."""
        identities, lone, text = self._judge.identities, list(self._lone_at(golden, site)), str(site.value)
        for noise in lone:
            identities.forget(noise, text)
        yield
        for noise in lone:
            identities.forget(noise, text)
            identities.conflict(noise, text, text)


def _lone_ids(cases: Sequence[Case]) -> set[tuple[str, str]]:
    fields: defaultdict[tuple[str, str], set[tuple[str, str]]] = defaultdict(set)
    for case in cases:
        view = View(case.response)
        for address, noises in case.noise.items():
            for noise in (each for each in noises if each.kind in _MAPPED):
                if (text := noise.text or view.get(parse_address(address))) is not UNSET:
                    fields[noise.scope, str(text)].add(
                        (case.route, format_address(parse_address(address), general=True))
                    )
    return {key for key, holders in fields.items() if len(holders) == 1}


def _alone(golden: AuditedResponse, path: ValuePath) -> tuple[Case, dict[str, Value], ValuePath]:
    """A case and a tree of this one value under the same names, with its noise, and its path there."""
    tree, there = golden.view.get(path), zero_list_indexes(path)
    for step in reversed(path):
        tree = [tree] if isinstance(step, int) else {step: tree}
    noise = {format_address(there[: len(at)] + at[len(path) :]): golden.noise[at] for at in golden.noisy_along(path)}
    return replace(golden.case, noise=noise), _BARE | tree, there


def _branch(tree: Value, path: ValuePath) -> Value:
    """The tree without the fields beside the path. A list stays whole: its elements pair up by all they hold."""
    return {path[0]: _branch(tree[path[0]], path[1:])} if path and isinstance(tree, dict) else tree

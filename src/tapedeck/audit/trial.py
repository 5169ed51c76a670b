"""Whether the judge of a replay would see one fault in one case, and if not, why not.

The judge is first given each golden answer as it is, so that its clock and its map of ids stand as in a green run. A
fault is then judged on no more of the tree than can bear on it, which keeps an audit linear in the size of an answer.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec import UNSET
from msgspec.structs import replace

from tapedeck.audit.faults import FaultKind, faulty, with_value
from tapedeck.audit.golden import Golden, Site, first_positions
from tapedeck.compare.judge import Judge
from tapedeck.content.address import Path, outermost, parse, spell
from tapedeck.content.tree import Value
from tapedeck.content.view import View
from tapedeck.model.exchange import Sanitized
from tapedeck.model.rules import Allow, Ignore, Settings, Unordered
from tapedeck.model.suite import Case, Noise, Suite

_MAPPED = ("id", "hidden")
_BARE: dict[str, Value] = {"status": 0, "header": {}}


class Trials:
    def __init__(self, suite: Suite, cases: Sequence[Case], settings: Settings, *, keyed: bool) -> None:
        self._judge = Judge(suite, settings, keyed=keyed)
        self.rulebook = self._judge.rulebook
        self._has_filters = any("?" in rule.path for rule in settings.path_rules)
        self._lone = _lone_ids(cases)

    def begin(self, case: Case) -> None:
        ended = case.started + case.elapsed
        same = Sanitized(origin="", request=case.request, response=case.response, started=case.started, ended=ended)
        self._judge.judge(case, same)

    def is_caught(self, golden: Golden, site: Site, kind: FaultKind) -> bool:
        case, path = golden.case, outermost(site.path)
        if path[0] not in ("status", "header") and self.rulebook.is_exact(case.route):
            return True
        value = faulty(kind, site.value, golden.band_at(site.path), golden.noise.get(site.path, ()))
        if path != site.path:
            value = View(golden.view.splice({site.path: value})).get(path)
        with self._unseen(golden, site):
            if not golden.has_rules(path) and self._differs(*_alone(golden, path), value):
                return True
        tree = golden.view.tree if self._has_filters else _BARE | _branch(golden.view.tree, path)
        with self._unseen(golden, site):
            return self._differs(case, tree, path, value)

    def cause(self, golden: Golden, site: Site, kind: FaultKind) -> str:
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

    def _differs(self, case: Case, tree: dict[str, Value], path: Path, value: Value) -> bool:
        return bool(self._judge.walk(case, tree, with_value(tree, path, value)).differences)

    def _lone_at(self, golden: Golden, site: Site) -> Iterator[Noise]:
        whole = (noise for noise in golden.noise.get(site.path, ()) if noise.kind in _MAPPED and not noise.text)
        return (noise for noise in whole if (noise.scope, str(site.value)) in self._lone)

    @contextmanager
    def _unseen(self, golden: Golden, site: Site) -> Iterator[None]:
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
                if (text := noise.text or view.get(parse(address))) is not UNSET:
                    fields[noise.scope, str(text)].add((case.route, spell(parse(address), general=True)))
    return {key for key, holders in fields.items() if len(holders) == 1}


def _alone(golden: Golden, path: Path) -> tuple[Case, dict[str, Value], Path]:
    """A case and a tree of this one value under the same names, with its noise, and its path there."""
    tree, there = golden.view.get(path), first_positions(path)
    for step in reversed(path):
        tree = [tree] if isinstance(step, int) else {step: tree}
    noise = {spell(there[: len(at)] + at[len(path) :]): golden.noise[at] for at in golden.noisy_along(path)}
    return replace(golden.case, noise=noise), _BARE | tree, there


def _branch(tree: Value, path: Path) -> Value:
    """The tree without the fields beside the path. A list stays whole: its elements pair up by all they hold."""
    return {path[0]: _branch(tree[path[0]], path[1:])} if path and isinstance(tree, dict) else tree

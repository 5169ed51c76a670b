"""Bring cases from another recording into a suite, without changing what its own cases see.

An exchange that the suite has already is its counterpart, and stands in for it as a producer. A new read goes where
the state is as it was in its recording. A new write would change the answers after it, so it goes to the end, and so
does all that follows it.
"""

from collections import defaultdict, deque
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import accumulate, count, islice

from msgspec.structs import replace

from tapedeck.content.address import parse_address
from tapedeck.content.view import View
from tapedeck.gate.case_features import features_of
from tapedeck.gate.rejudge import RunAnswers, rejudge
from tapedeck.gate.relink import rebind_links
from tapedeck.gate.translate import Translation
from tapedeck.model.settings import CompareRules
from tapedeck.model.suite import Case, Secret, Suite
from tapedeck.redact.sanitizer import case_to_exchange


def merge_suites(suite: Suite, other: Suite, rules: CompareRules, *, keep_all: bool = False) -> Suite:
    """The suite, and those cases of the other that show a feature which it lacks."""
    twins = counterparts(suite, other)
    new = [case for case in other.cases if case.id not in twins]
    features = features_of([*suite.cases, *new], rules.headers, extremes=False)
    covered = set().union(*features[: len(suite.cases)])
    shown = zip(new, features[len(suite.cases) :], strict=True)
    return _with(suite, other, twins, {case.id for case, each in shown if keep_all or each - covered}, rules)


def keep_pinned_cases(suite: Suite, old: Suite, rules: CompareRules) -> Suite:
    """A new suite, with the pinned cases of the one that it replaces."""
    twins, pinned = counterparts(suite, old), [case for case in old.cases if case.pinned]
    words = {twins[case.id].id: case for case in pinned if case.id in twins}
    suite = replace(suite, cases=tuple(_described(case, words.get(case.id, case)) for case in suite.cases))
    return _with(suite, old, twins, {case.id for case in pinned if case.id not in twins}, rules)


def counterparts(suite: Suite, other: Suite) -> dict[str, Case]:
    """For each case of the other, the suite's case that asks the same of the same resources."""
    own = {case.id: case for case in suite.cases}
    waiting: defaultdict[object, deque[Case]] = defaultdict(deque)
    for case, after in _with_last_write(suite.cases):
        waiting[_signature(case, after, own)].append(case)
    twins: dict[str, Case] = {}
    for case, after in _with_last_write(other.cases):
        if alike := waiting.get(_signature(case, after, twins)):
            twins[case.id] = alike.popleft()
    return twins


def insert_cases(cases: Sequence[Case], additions: Mapping[int, Sequence[Case]]) -> tuple[Case, ...]:
    """The cases, with more before these positions. A `seq` moves only if it must, and a probe stays with its case."""
    order: list[Case] = []
    waiting: list[Case] = []
    for position, case in enumerate(cases):
        waiting += (replace(new, seq=0) for new in additions.get(position, ()))
        if not case.probe:
            order += waiting
            waiting.clear()
        order.append(case)
    order += [*waiting, *(replace(new, seq=0) for new in additions.get(len(cases), ()))]
    seqs = accumulate(order, lambda last, case: max(case.seq, last + (not case.probe)), initial=0)
    return tuple(replace(case, seq=seq) for case, seq in zip(order, islice(seqs, 1, None), strict=True))


def unused_name(name: str, taken: Container[str], joint: str = "-") -> str:
    return next(each for n in count(1) if (each := name if n == 1 else f"{name}{joint}{n}") not in taken)


def _with_last_write(cases: Sequence[Case]) -> Iterator[tuple[Case, str]]:
    last = ""
    for case in cases:
        yield case, last
        last = case.id if case.writes else last


def _signature(case: Case, last_write: str, known: Mapping[str, Case]) -> object:
    request = View(case.request).splice({parse_address(link.at): "" for link in case.links})
    context = [link.producer for link in case.links] + [last_write] * bool(last_write and not case.writes)
    stands_on = tuple(known[name].id if name in known else None for name in context)
    headers = frozenset(name.lower() for name, _ in request.headers)
    return case.route, request.target, request.body, headers, case.secrets, case.response.status, stands_on


def _described(case: Case, like: Case) -> Case:
    words = ("provenance", "name", "note", "tags", "pinned", "retired")
    return replace(case, **{field: getattr(like, field) for field in words})


def _with(suite: Suite, other: Suite, twins: dict[str, Case], wanted: set[str], rules: CompareRules) -> Suite:
    if not wanted:
        return suite
    answers = {twins[case.id].id: case_to_exchange(case) for case in other.cases if case.id in twins}
    keyed = suite.key_fingerprint == other.key_fingerprint
    rejudged = rejudge(suite, rules, RunAnswers(other.origins[-1], keyed, answers))
    translation = Translation(suite, rejudged, other.origins)
    secrets, names = _secrets(suite, other)
    ours = {case.id: case for case in suite.cases}
    sources = {twins[case.id].id: case for case in other.cases if case.id in twins}
    ids = {name: twin.id for name, twin in twins.items()}
    additions: defaultdict[int, list[Case]] = defaultdict(list)
    for position, case in _placed(suite, other, twins, wanted):
        before = additions[position][-1] if additions[position] else suite.cases[max(position - 1, 0)]
        links = tuple(replace(link, producer=ids[link.producer]) for link in case.links)
        name = ids[case.id] = unused_name(case.id, ours)
        moved = translation.case(case, round(before.started + before.elapsed + case.pause, 3))
        carried = tuple(names.get(secret, secret) for secret in case.secrets)
        sources[name] = case
        ours[name] = replace(moved, id=name, links=links, secrets=carried, calibrated=False, split="canary")
        additions[position].append(ours[name])
    cases = insert_cases(
        suite.cases, {position: rebind_links(new, sources, ours) for position, new in additions.items()}
    )
    origins = (*(origin for origin in other.origins if origin not in suite.origins), *suite.origins)
    places = tuple(sorted({*suite.places, *other.places}))
    return replace(suite, cases=cases, secrets=secrets, origins=origins, places=places)


def _placed(suite: Suite, other: Suite, twins: dict[str, Case], wanted: set[str]) -> list[tuple[int, Case]]:
    """The cases to add, each with the position in the suite before which it goes."""
    end = len(suite.cases)
    split = next((n for n, case in enumerate(other.cases) if case.writes and case.id not in twins), len(other.cases))
    last = max(n for n, case in enumerate(other.cases) if case.id in wanted)
    unknown = (case for case in other.cases[split : last + 1] if case.id not in twins)
    late = {case.id for case in unknown if case.id in wanted or case.writes}
    early = _with_producers(other, wanted - late, twins.keys())
    spent = _spent(suite)
    lasting = {name for name, twin in twins.items() if twin.id not in spent}
    late = _with_producers(other, late, lasting | early)
    positions = {case.id: n for n, case in enumerate(suite.cases)}
    placed, position = [], 0
    for case in other.cases[:split]:
        if case.id in twins:
            position = max(position, positions[twins[case.id].id] + 1)
        elif case.id in early:
            placed.append((position, case))
    return placed + [(end, case) for case in other.cases if case.id in late]


def _with_producers(suite: Suite, needed: set[str], present: Container[str]) -> set[str]:
    needed = set(needed)
    for case in reversed(suite.cases):
        needed.update(link.producer for link in case.links if case.id in needed and link.producer not in present)
    return needed


def _spent(suite: Suite) -> set[str]:
    """The cases whose making may be gone by the end of the suite: a session, or a thing that was deleted."""
    deleted = {link.producer for case in suite.cases if case.request.method == "DELETE" for link in case.links}
    return {
        case.id
        for case in suite.cases
        if (case.writes and case.id in deleted) or any(n.kind == "secret" for each in case.noise.values() for n in each)
    }


def _secrets(suite: Suite, other: Suite) -> tuple[tuple[Secret, ...], dict[str, str]]:
    """The secrets of both, and the other's new names. A name that was only counted out must not cover two values."""
    secrets = {secret.surrogate: secret for secret in suite.secrets}
    names: dict[str, str] = {}
    for secret in other.secrets:
        if secret.surrogate not in secrets:
            own_name = secret.required or secret.principal or not secret.name
            taken = () if own_name else {each.name for each in secrets.values()}
            secrets[secret.surrogate] = replace(secret, name=unused_name(secret.name, taken, "_"))
        names[secret.name] = secrets[secret.surrogate].name
    return tuple(secrets.values()), names

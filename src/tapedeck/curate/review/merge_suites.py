"""Merge cases from another recording into a suite, without changing the state that its own cases see.

A case that the suite has already is not added, and its match in the suite replaces it as a producer. A new read goes
where the state is as it was in its recording. A new write would change the answers after it, so it goes to the end,
with all that follows it.
"""

from collections import defaultdict, deque
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import count

from msgspec.structs import replace

from tapedeck.content.address import parse_address
from tapedeck.content.view import View
from tapedeck.curate.reduce.features import features_of
from tapedeck.curate.reduce.golden_effects import with_dependencies_of, without_shared
from tapedeck.curate.review.rejudge import RunAnswers, rejudge
from tapedeck.curate.review.translate_values import Translation
from tapedeck.curate.review.update_links import rebind_links
from tapedeck.model.settings import CompareRules
from tapedeck.model.suite import Case, Secret, Suite
from tapedeck.redact.sanitizer import case_to_exchange


def merge_suites(suite: Suite, other: Suite, rules: CompareRules, *, keep_all: bool = False) -> Suite:
    """The suite, and those cases of the other that show a feature which it lacks.

    If the suite remembers the features of its tapes, the other was reduced to the new ones already.
    """
    matches = _match_cases(suite, other)
    new = [case for case in other.cases if case.id not in matches]
    if suite.features:
        routes = suite.features | other.features
        known = {route: each | suite.features.get(route, frozenset()) for route, each in routes.items()}
        if not keep_all and (known == suite.features or set(other.tapes) <= set(suite.tapes)):
            return suite
        suite = replace(suite, features=known, tapes=tuple(dict.fromkeys((*suite.tapes, *other.tapes))))
        return _add_cases(suite, other, matches, {case.id for case in new}, rules)
    features = features_of([*suite.cases, *new], rules.headers, extremes=False)
    covered = set().union(*features[: len(suite.cases)])
    new_features = zip(new, features[len(suite.cases) :], strict=True)
    return _add_cases(
        suite, other, matches, {case.id for case, each in new_features if keep_all or each - covered}, rules
    )


def keep_pinned_cases(suite: Suite, old: Suite, rules: CompareRules) -> Suite:
    """A new suite, with the pinned cases of the one that it replaces."""
    matches, pinned = _match_cases(suite, old), [case for case in old.cases if case.pinned]
    labelled = {matches[case.id].id: case for case in pinned if case.id in matches}
    suite = replace(suite, cases=tuple(_copy_labels(case, labelled.get(case.id, case)) for case in suite.cases))
    return _add_cases(suite, old, matches, {case.id for case in pinned if case.id not in matches}, rules)


def insert_cases(cases: Sequence[Case], additions: Mapping[int, Sequence[Case]]) -> tuple[Case, ...]:
    """Insert cases before these positions. A `seq` changes only if it must."""
    order: list[Case] = []
    for position in range(len(cases) + 1):
        order += [replace(new, seq=0) for new in additions.get(position, ())]
        order += cases[position : position + 1]
    numbered = []
    seq = 0
    for case in order:
        seq = max(case.seq, seq + 1)
        numbered.append(replace(case, seq=seq))
    return tuple(numbered)


def unused_name(name: str, taken: Container[str], separator: str = "-") -> str:
    return next(each for n in count(1) if (each := name if n == 1 else f"{name}{separator}{n}") not in taken)


def _match_cases(suite: Suite, other: Suite) -> dict[str, Case]:
    """For the id of each case of `other`, the suite's case that makes the same request of the same resources."""
    own = {case.id: case for case in suite.cases}
    unmatched: defaultdict[object, deque[Case]] = defaultdict(deque)
    for case, after in _with_last_write(suite.cases):
        unmatched[_match_key(case, after, own)].append(case)
    matches: dict[str, Case] = {}
    for case, after in _with_last_write(other.cases):
        if candidates := unmatched.get(_match_key(case, after, matches)):
            matches[case.id] = candidates.popleft()
    return matches


def _with_last_write(cases: Sequence[Case]) -> Iterator[tuple[Case, str]]:
    last = ""
    for case in cases:
        yield case, last
        last = case.id if case.writes else last


def _match_key(case: Case, last_write: str, known: Mapping[str, Case]) -> object:
    request = View(case.request).splice({parse_address(link.at): "" for link in case.links})
    context = [link.producer for link in case.links]
    if last_write and not case.writes:
        context.append(last_write)
    depends_on = tuple(known[name].id if name in known else None for name in context)
    headers = frozenset(name.lower() for name, _ in request.headers)
    return case.route, request.target, request.body, headers, case.secrets, case.response.status, depends_on


def _copy_labels(case: Case, source: Case) -> Case:
    labels = ("provenance", "name", "note", "tags", "pinned", "retired")
    return replace(case, **{field: getattr(source, field) for field in labels})


def _add_cases(suite: Suite, other: Suite, matches: dict[str, Case], wanted: set[str], rules: CompareRules) -> Suite:
    if not wanted:
        return suite
    answers = {matches[case.id].id: case_to_exchange(case) for case in other.cases if case.id in matches}
    keyed = suite.key_fingerprint == other.key_fingerprint
    rejudged = rejudge(suite, rules, RunAnswers(other.origins[-1], keyed, answers))
    translation = Translation(suite, rejudged, other.origins)
    secrets, names = _merge_secrets(suite, other)
    ours = {case.id: case for case in suite.cases}
    sources = {matches[case.id].id: case for case in other.cases if case.id in matches}
    ids = {name: match.id for name, match in matches.items()}
    additions: defaultdict[int, list[Case]] = defaultdict(list)
    for position, case in _choose_positions(suite, other, matches, wanted):
        before = additions[position][-1] if additions[position] else suite.cases[max(position - 1, 0)]
        links = tuple(replace(link, producer=ids[link.producer]) for link in case.links)
        name = ids[case.id] = unused_name(case.id, ours)
        own = without_shared(case)
        moved = translation.case(own, round(before.started + before.elapsed + case.pause, 3))
        carried = tuple(names.get(secret, secret) for secret in case.secrets)
        sources[name] = case
        ours[name] = replace(moved, id=name, links=links, secrets=carried, calibrated=False, split="canary")
        additions[position].append(ours[name])
    rebound = {position: rebind_links(new, sources, ours) for position, new in additions.items()}
    origins = (*(origin for origin in other.origins if origin not in suite.origins), *suite.origins)
    places = tuple(sorted({*suite.places, *other.places}))
    grown = replace(suite, cases=insert_cases(suite.cases, rebound), secrets=secrets, origins=origins, places=places)
    return with_dependencies_of(grown, other, translation.shared_effects(other, suite))


def _choose_positions(suite: Suite, other: Suite, matches: dict[str, Case], wanted: set[str]) -> list[tuple[int, Case]]:
    """The cases to add, each with the position in the suite before which it goes."""
    end = len(suite.cases)
    split = next((n for n, case in enumerate(other.cases) if case.writes and case.id not in matches), len(other.cases))
    last = max(n for n, case in enumerate(other.cases) if case.id in wanted)
    unknown = (case for case in other.cases[split : last + 1] if case.id not in matches)
    late = {case.id for case in unknown if case.id in wanted or case.writes}
    early = _with_producers(other, wanted - late, matches.keys())
    short_lived = _short_lived_producers(suite)
    lasting = {name for name, match in matches.items() if match.id not in short_lived}
    late = _with_producers(other, late, lasting | early)
    positions = {case.id: n for n, case in enumerate(suite.cases)}
    placed, position = [], 0
    for case in other.cases[:split]:
        if case.id in matches:
            position = max(position, positions[matches[case.id].id] + 1)
        elif case.id in early:
            placed.append((position, case))
    return placed + [(end, case) for case in other.cases if case.id in late]


def _with_producers(suite: Suite, needed: set[str], present: Container[str]) -> set[str]:
    needed = set(needed)
    for case in reversed(suite.cases):
        needed.update(link.producer for link in case.links if case.id in needed and link.producer not in present)
    return needed


def _short_lived_producers(suite: Suite) -> set[str]:
    """The ids of the cases that create what may be gone when the suite ends: a session, or a deleted resource."""
    deleted = {link.producer for case in suite.cases if case.request.method == "DELETE" for link in case.links}
    return {case.id for case in suite.cases if (case.writes and case.id in deleted) or case.gets_a_token}


def _merge_secrets(suite: Suite, other: Suite) -> tuple[tuple[Secret, ...], dict[str, str]]:
    """The secrets of both suites, and the new names of those of `other`. A generated name is kept unique."""
    secrets = {secret.surrogate: secret for secret in suite.secrets}
    names: dict[str, str] = {}
    for secret in other.secrets:
        if secret.surrogate not in secrets:
            own_name = secret.required or secret.principal or not secret.name
            taken = () if own_name else {each.name for each in secrets.values()}
            secrets[secret.surrogate] = replace(secret, name=unused_name(secret.name, taken, "_"))
        names[secret.name] = secrets[secret.surrogate].name
    return tuple(secrets.values()), names

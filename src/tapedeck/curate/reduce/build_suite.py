"""Reduce tapes to a suite: learn the routes, choose the exchanges to keep, and turn them into cases."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence

from msgspec.structs import replace

from tapedeck.curate.reduce.features import FeatureIndex, FeatureNames, iter_bits
from tapedeck.curate.reduce.make_cases import make_cases
from tapedeck.curate.reduce.resource_creators import find_given_ids
from tapedeck.curate.reduce.set_cover import GreedySetCover
from tapedeck.curate.reduce.step_index import StepIndex, index_steps
from tapedeck.curate.reduce.tape_reader import TapeReader
from tapedeck.curate.reduce.token_ages import with_token_ages
from tapedeck.errors import FileError
from tapedeck.model.progress import Progress, Work
from tapedeck.model.settings import ReduceRules
from tapedeck.model.suite import Case
from tapedeck.results.suites import GivenId, Reduction
from tapedeck.storage.tape.file import Tape
from tapedeck.verdict.values.requests.moving_dates import with_moving_dates
from tapedeck.verdict.values.requests.polls import PollFinder, with_pending_states

_MAX_PROTECTED = 12
"""A case names at most this many of the features that it protects, since a person reads them."""
_FEATURE_DIGEST_DIGITS = 6
"""Suites store digests of this length, so it cannot change."""


def build_suite(
    tapes: Sequence[Tape],
    rules: ReduceRules,
    *,
    keep_all: bool = False,
    templates: Iterable[str] = (),
    known: Mapping[str, frozenset[str]] | None = None,
) -> Work[Reduction]:
    """Reduce tapes to a suite that covers their features. `templates` are declared paths, like `/users/{name}`.

    `known` has the feature digests of an existing suite. With it, only new features are covered, and a new least or
    greatest value does not count as one.
    """
    _check_tapes(tapes)
    reader = TapeReader(tapes, templates, rules)
    seeded = {str(rule.recorded) for rule in rules.seed}
    yield from reader.learn()
    index = yield from index_steps(reader, rules.headers, seeded)
    yield Progress("choosing")
    names = index.features.names()
    digests = _feature_digests(index.features)
    if known is None:
        wanted = {route: sum(bits) for route, bits in names.items()}
    else:
        wanted = _new_bits(digests, known)
    if keep_all:
        kept = _choose(index, wanted, required=range(len(reader.seqs)))
        protects = _first_features(kept, index.features, names, default=())
    else:
        kept = _choose(index, wanted, required=())
        protects = _first_features(kept, index.features, names, default=("what other cases need",))

    links = {seq: index.links[seq - 1] for seq in protects}
    suite = yield from make_cases(list(reader.steps_at(protects)), links, protects, tapes, rules)
    cases = with_moving_dates(with_token_ages(suite.cases))
    suite = replace(suite, cases=_with_polls(cases, reader.seqs, reader.polls))
    suite = reader.calls.add_calls_to(suite, rules.headers)
    suite = replace(
        suite,
        tapes=tuple(dict.fromkeys(tape.digest for tape in tapes)),
        features={route: frozenset(by_bit.values()) for route, by_bit in digests.items()},
    )
    feature_count = sum(len(by_bit) for by_bit in names.values())
    dropped_writes = _count_dropped_writes(index.writes, kept)
    return Reduction(suite, reader.total, feature_count, dropped_writes, _unseeded_ids(suite.cases, seeded))


def _count_dropped_writes(writes: Iterable[int], kept: Sequence[int]) -> int:
    """The writes that were left out before the last kept step. A later one changes no answer of the suite."""
    last_kept = max(kept, default=0)
    dropped = set(writes) - set(kept)
    return sum(number < last_kept for number in dropped)


def _unseeded_ids(cases: Sequence[Case], seeded: Container[str]) -> list[GivenId]:
    unseeded = []
    for given_ids in find_given_ids(cases).values():
        unseeded += [given for given in given_ids if given.text not in seeded]
    return unseeded


def _choose(index: StepIndex, wanted: Mapping[str, int], required: Iterable[int]) -> list[int]:
    """The steps that cover the wanted features, with those that a calibration on other data needs for them."""
    cover = GreedySetCover(index.graph, index.features.routes, index.features.masks, wanted)
    chosen = sorted(cover.choose(required))
    for_other_data = list(index.given.needed_by(chosen))
    return sorted(cover.add(for_other_data))


def _new_bits(digests: Mapping[str, Mapping[int, str]], known: Mapping[str, frozenset[str]]) -> dict[str, int]:
    """By route, a mask of the features whose digests are not known."""
    masks = {}
    for route, by_bit in digests.items():
        known_digests = known.get(route, ())
        masks[route] = sum(bit for bit, digest in by_bit.items() if digest not in known_digests)
    return masks


def _feature_digests(index: FeatureIndex) -> dict[str, dict[int, str]]:
    """A digest of each feature's name, by route and bit. A name may hold a value; its short digest shows none."""
    digests = {}
    for route, names in index.names(extremes=False).items():
        digests[route] = {bit: _digest_of(name) for bit, name in names.items()}
    return digests


def _digest_of(feature: str) -> str:
    return hashlib.sha256(feature.encode(errors="replace")).hexdigest()[:_FEATURE_DIGEST_DIGITS]


def _with_polls(cases: Sequence[Case], seqs: Sequence[int], polls: PollFinder) -> tuple[Case, ...]:
    """Give the cases their positions on the tape, and each poll its states in place of a pause."""
    placed = []
    for case in cases:
        case = replace(case, seq=seqs[case.seq - 1])
        if case.seq in polls.passed:
            case = replace(case, pending=tuple(polls.passed[case.seq]), pause=0.0)
        placed.append(case)
    states = [(case.route, case.pending) for case in placed]
    return tuple(with_pending_states(placed, states))


def _check_tapes(tapes: Sequence[Tape]) -> None:
    for tape in tapes:
        if tape.header.key_fingerprint != tapes[0].header.key_fingerprint:
            hint = "reduce them into separate suites, or record both with one TAPEDECK_KEY"
            raise FileError(f"{tapes[0].path} and {tape.path} were recorded under different keys", hint)
    for path, count in Counter(tape.path.resolve() for tape in tapes).items():
        if count > 1:
            raise FileError(f"{path.name} is named twice, so each of its writes would be sent twice", "name it once")


def _first_features(
    kept: list[int], index: FeatureIndex, names: dict[str, FeatureNames], default: tuple[str, ...]
) -> dict[int, tuple[str, ...]]:
    """By the seq of each kept exchange, the features that it is the first to show, rarest first."""
    holders: Counter[tuple[str, int]] = Counter()
    for number in kept:
        route = index.routes[number]
        holders.update((route, bit) for bit in iter_bits(index.masks[number]))
    seen: defaultdict[str, int] = defaultdict(int)
    by_seq = {}
    for number in kept:
        route = index.routes[number]
        mask = index.masks[number]
        new = []
        for bit in iter_bits(mask & ~seen[route]):
            if name := names[route].get(bit):
                new.append((holders[route, bit], name))
        seen[route] |= mask
        rarest_first = tuple(name for _, name in sorted(new))
        by_seq[number + 1] = rarest_first[:_MAX_PROTECTED] or default
    return by_seq

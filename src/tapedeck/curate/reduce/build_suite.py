"""Reduce tapes to a suite: learn the routes, choose the exchanges to keep, and turn them into cases."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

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
from tapedeck.results.suites import Reduction
from tapedeck.storage.tape.file import Tape
from tapedeck.verdict.values.requests.moving_dates import with_moving_dates
from tapedeck.verdict.values.requests.polls import PollFinder, with_pending_states

_MAX_PROTECTED = 12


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
    reader, seeded = TapeReader(tapes, templates, rules), {str(rule.recorded) for rule in rules.seed}
    yield from reader.learn()
    index = yield from index_steps(reader, rules.headers, seeded)
    yield Progress("choosing")
    names, digests = index.features.names(), _feature_digests(index.features)
    wanted = {route: sum(bits) for route, bits in names.items()} if known is None else _new_bits(digests, known)
    kept = _choose(index, wanted, range(len(reader.seqs)) if keep_all else ())
    protects = dict(_first_features(kept, index.features, names, () if keep_all else ("what other cases need",)))
    links = {number: index.links[number - 1] for number in protects}
    suite = yield from make_cases(list(reader.steps_at(protects)), links, protects, tapes, rules)
    cases = _with_polls(with_moving_dates(with_token_ages(suite.cases)), reader.seqs, reader.polls)
    suite = replace(
        reader.calls.add_calls_to(replace(suite, cases=cases), rules.headers),
        tapes=tuple(dict.fromkeys(tape.digest for tape in tapes)),
        features={route: frozenset(each.values()) for route, each in digests.items()},
    )
    expected = [each for ids in find_given_ids(suite.cases).values() for each in ids if each.text not in seeded]
    dropped = sum(number < max(kept[-1:], default=0) and number + 1 not in protects for number in index.writes)
    return Reduction(suite, reader.total, sum(map(len, names.values())), dropped, expected)


def _choose(index: StepIndex, wanted: Mapping[str, int], required: Iterable[int]) -> list[int]:
    """The steps that cover the wanted features, with those that a calibration on other data needs for them."""
    cover = GreedySetCover(index.graph, index.features.routes, index.features.masks, wanted)
    for_other_data = list(index.given.needed_by(sorted(cover.choose(required))))
    return sorted(cover.add(for_other_data))


def _new_bits(digests: Mapping[str, Mapping[int, str]], known: Mapping[str, frozenset[str]]) -> dict[str, int]:
    return {
        route: sum(bit for bit, digest in by_bit.items() if digest not in known.get(route, ()))
        for route, by_bit in digests.items()
    }


def _feature_digests(index: FeatureIndex) -> dict[str, dict[int, str]]:
    """A digest of each feature's name, by route and bit. A name may hold a value; its short digest shows none."""
    return {
        route: {bit: hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6] for bit, name in names.items()}
        for route, names in index.names(extremes=False).items()
    }


def _with_polls(cases: Sequence[Case], seqs: Sequence[int], polls: PollFinder) -> tuple[Case, ...]:
    """Give the cases their positions on the tape, and each poll its states in place of a pause."""
    placed = [replace(case, seq=seqs[case.seq - 1]) for case in cases]
    placed = [replace(c, pending=tuple(polls.passed[c.seq]), pause=0.0) if c.seq in polls.passed else c for c in placed]
    return tuple(with_pending_states(placed, [(case.route, case.pending) for case in placed]))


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
) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Pair the seq of each kept exchange with the features that it is the first to show, rarest first."""
    shown = [(n, index.routes[n], index.masks[n]) for n in kept]
    holders = Counter((route, bit) for _, route, mask in shown for bit in iter_bits(mask))
    seen: defaultdict[str, int] = defaultdict(int)
    for number, route, mask in shown:
        new = ((holders[route, bit], names[route].get(bit, "")) for bit in iter_bits(mask & ~seen[route]))
        seen[route] |= mask
        features = [name for _, name in sorted(new) if name][:_MAX_PROTECTED]
        yield number + 1, tuple(features) or default

"""Count what the copies of a write did: successes, ids, calls that write, and how far they moved the probes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

from msgspec import UNSET

from tapedeck.content.address import BODY_ROOTS, ValuePath, format_address, generalize_address, parse_address
from tapedeck.content.value_tree import NUMBER, Value
from tapedeck.content.view import View
from tapedeck.model.exchange import Response, Sanitized
from tapedeck.model.suite import Call, Case
from tapedeck.replay.sender import Unanswered
from tapedeck.values.call_matching import LiveCall

type Effects = dict[str, Decimal]
"""The amount of each effect, by its name. One that is not listed is 0."""

FAILURES = "copies with a 5xx or no answer"


def effects_of_copies(
    case: Case, answers: Sequence[Sanitized | Unanswered], success: int, shared: Sequence[Call]
) -> Effects:
    """Count the copies that succeeded or failed, the distinct ids that they got, and their calls that write.

    `success` is the status that a single copy gets. A copy with another one, such as "exists already", did less.
    """
    answered = [each for each in answers if isinstance(each, Sanitized)]
    succeeded = [each.response for each in answered if each.response.status < 400]
    counts = {
        f"copies answered {success}": sum(each.status == success for each in succeeded),
        **dict(_distinct_ids(case, succeeded)),
        **_calls_that_write(case, (call for each in answered for call in each.calls), shared),
        FAILURES: len(answers) - sum(each.response.status < 500 for each in answered),
    }
    return {name: Decimal(count) for name, count in counts.items()}


def effects_on_probe(probe: Case, live: Response) -> Effects:
    """How far each count and sum is from the golden's, which shows the state after one copy. Order does not count."""
    noisy = {generalize_address(at) for at, noise in probe.noise.items() if any(n.kind != "unordered" for n in noise)}
    golden, now = _measures(probe.response, noisy), _measures(live, noisy)
    distances = ((name, abs(now[name] - golden[name])) for name in [*golden, *now])
    return {f"probe {probe.probe}: change in {name}": distance for name, distance in distances if distance}


def effects_greater_at_once(in_turn: Effects, at_once: Effects) -> list[str]:
    """The names of the effects that are greater at once than in turn. Failures count only if none came in turn."""
    greater = (name for name, amount in at_once.items() if amount > in_turn.get(name, 0))
    return [name for name in greater if name != FAILURES or not in_turn.get(name)]


def _distinct_ids(case: Case, responses: Sequence[Response]) -> Iterator[tuple[str, int]]:
    """Count the distinct ids at each address in the body or `Location`. Other headers hold worker or request ids."""
    views = list(map(View, responses))
    for address, noise in case.noise.items():
        path = parse_address(address)
        if all(each.kind == "id" for each in noise) and (path[0] in BODY_ROOTS or path[:2] == ("header", "location")):
            yield f"distinct ids at {address}", len({str(v) for view in views if (v := view.get(path)) is not UNSET})


def _calls_that_write(case: Case, calls: Iterable[Sanitized], shared: Sequence[Call]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for live in (LiveCall(call.dependency, call.request) for call in calls):
        golden = live.nearest_on_route(case.own_calls)
        if golden.writes if golden else live.operation.writes and not live.nearest_on_route(shared):
            counts[f"calls to {live.dependency} {live.route(case.own_calls)}"] += 1
    return counts


def _measures(response: Response, noisy: set[str]) -> defaultdict[str, Decimal]:
    """The number of elements in each list and the sum of each numeric field, over all positions in the lists."""
    measures: defaultdict[str, Decimal] = defaultdict(Decimal)

    def add(path: ValuePath, value: Value) -> None:
        if (address := format_address(path, general=True)) in noisy:
            return
        if isinstance(value, list):
            measures[f"the length of {address}"] += len(value)
        if isinstance(value, dict | list):
            for step, child in value.items() if isinstance(value, dict) else enumerate(value):
                add((*path, step), child)
        elif not isinstance(value, bool) and NUMBER.fullmatch(text := str(value).strip()):
            measures[address] += Decimal(text)

    for root, value in View(response).tree.items():
        if root in BODY_ROOTS:
            add((root,), value)
    return measures

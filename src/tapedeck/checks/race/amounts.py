"""Count what the copies of a write did: successes, ids, effects that write, and how far they moved the probes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal

from msgspec import UNSET

from tapedeck.content.address import BODY_ROOTS, ValuePath, format_address, generalize_address, parse_address
from tapedeck.content.value_tree import NUMBER, Value
from tapedeck.content.view import View
from tapedeck.model.exchange import Response, Sanitized
from tapedeck.model.suite import Case, Effect
from tapedeck.replay.sender import Unanswered
from tapedeck.verdict.compare.effects import find_asked
from tapedeck.verdict.values.effects.matching import SentRequest

type Amounts = dict[str, Decimal]
"""How much of each thing the copies did, by its name. One that is not listed is 0."""

FAILURES = "copies with a 5xx or no answer"


def amounts_of_copies(
    case: Case, answers: Sequence[Sanitized | Unanswered], success: int, shared: Sequence[Effect]
) -> Amounts:
    """`success` is the status that a single copy gets. A copy with another one, such as "exists already", did less."""
    answered = [answer for answer in answers if isinstance(answer, Sanitized)]
    succeeded = [answer.response for answer in answered if answer.response.status < 400]
    counts = {
        f"copies answered {success}": sum(response.status == success for response in succeeded),
        **dict(_distinct_ids(case, succeeded)),
        **_sent_writes(case, answered, shared),
        FAILURES: len(answers) - sum(answer.response.status < 500 for answer in answered),
    }
    amounts = {name: Decimal(count) for name, count in counts.items()}
    for golden in case.asked_effects:
        for answer in answered:
            live = find_asked(answer, golden)
            if live and live.exchange.response.status == golden.response.status:
                amounts |= _changes_in(golden, live.exchange.response)
    return amounts


def greater_at_once(in_turn: Amounts, at_once: Amounts) -> list[str]:
    """The names of the amounts that are greater at once than in turn. Failures count only if none came in turn."""
    greater = []
    for name, amount in at_once.items():
        usual = in_turn.get(name, 0)
        if amount > usual and not (name == FAILURES and usual):
            greater.append(name)
    return greater


def _changes_in(golden: Effect, live: Response) -> Amounts:
    """How far each count and sum is from the golden's, which shows the state after one copy. Order does not count."""
    noisy = set()
    for address, listed in golden.noise.items():
        if any(noise.kind != "unordered" for noise in listed):
            noisy.add(generalize_address(address))
    before = _measures(golden.response, noisy)
    now = _measures(live, noisy)
    changes = {}
    for name in [*before, *now]:
        if now[name] != before[name]:
            changes[f"{golden.channel} {golden.name}: change in {name}"] = abs(now[name] - before[name])
    return changes


def _distinct_ids(case: Case, responses: Sequence[Response]) -> Iterator[tuple[str, int]]:
    """Count the distinct ids at each address in the body or `Location`. Other headers hold worker or request ids."""
    views = list(map(View, responses))
    for address, noise in case.noise.items():
        path = parse_address(address)
        names_a_resource = path[0] in BODY_ROOTS or path[:2] == ("header", "location")
        if not names_a_resource or any(each.kind != "id" for each in noise):
            continue
        values = [view.get(path) for view in views]
        ids = {str(value) for value in values if value is not UNSET}
        yield f"distinct ids at {address}", len(ids)


def _sent_writes(case: Case, answers: Sequence[Sanitized], shared: Sequence[Effect]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for answer in answers:
        for live in answer.effects:
            if live.asked or live.prompted_by:
                continue
            request = SentRequest.of(live)
            if golden := request.nearest_on_route(case.sent_effects):
                writes = golden.writes
            else:
                writes = live.writes and not request.nearest_on_route(shared)
            if writes:
                counts[f"{live.channel}s to {live.name} {request.route(case.sent_effects)}"] += 1
    return counts


def _measures(response: Response, noisy: set[str]) -> defaultdict[str, Decimal]:
    """The number of elements in each list and the sum of each numeric field, over all positions in the lists."""
    measures: defaultdict[str, Decimal] = defaultdict(Decimal)

    def add(path: ValuePath, value: Value) -> None:
        if (address := format_address(path, general=True)) in noisy:
            return
        if isinstance(value, list):
            measures[f"the length of {address}"] += len(value)
            for index, element in enumerate(value):
                add((*path, index), element)
        elif isinstance(value, dict):
            for key, child in value.items():
                add((*path, key), child)
        elif not isinstance(value, bool) and NUMBER.fullmatch(text := str(value).strip()):
            measures[address] += Decimal(text)

    for root, value in View(response).tree.items():
        if root in BODY_ROOTS:
            add((root,), value)
    return measures

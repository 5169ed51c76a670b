"""Line up the calls of one case with its golden calls, and find those that are added, missing or out of order."""

from collections.abc import Iterator, Sequence

from msgspec import UNSET

from tapedeck.model.exchange import Sanitized
from tapedeck.model.suite import Call, Case
from tapedeck.model.verdict import A_READ, A_WRITE, CallPair, Difference
from tapedeck.values.call_matching import LiveCall, LiveForm, pair_calls
from tapedeck.values.call_steps import call_addresses


def line_up_calls(
    case: Case, live: Sequence[Sanitized], shared: Sequence[Call], live_form: LiveForm, *, loosely: bool = False
) -> list[CallPair]:
    """Pair golden and live calls: first the case's own, then the added ones, then those that match shared calls."""
    own, parsed = case.own_calls, [LiveCall(each.dependency, each.request) for each in live]
    pairs = pair_calls(own, parsed, live_form, loosely=loosely)
    found: list[tuple[Call | None, Sanitized | None]] = [
        (call, live[pairs[i]] if i in pairs else None) for i, call in enumerate(own)
    ]
    unpaired = sorted(set(range(len(live))) - set(pairs.values()))
    others = (j for j in unpaired if not (case.pending and parsed[j].nearest_on_route(own)))  # a poll calls again
    found += sorted(
        ((parsed[j].nearest_on_route(shared, live_form), live[j]) for j in others), key=lambda p: bool(p[0])
    )
    names = (each.dependency for golden, made in found for each in [golden or made] if each)
    return [CallPair(address, *pair) for address, pair in zip(call_addresses(names), found, strict=True)]


def whole_call_differences(pair: CallPair, pairs: Sequence[CallPair]) -> Iterator[Difference]:
    """The difference, if any, of a call that is missing, added or out of order."""
    golden, live = pair.golden, pair.live
    if golden and not live:
        yield Difference(pair.address, "removed", golden.route, UNSET, A_WRITE if golden.writes else A_READ)
    elif live and not golden:
        parsed = LiveCall(live.dependency, live.request)
        route = parsed.route(each.golden for each in pairs if each.golden)
        yield Difference(pair.address, "added", UNSET, route, A_WRITE if parsed.operation.writes else A_READ)
    elif golden and live and golden.after is not None:
        before = pairs[golden.after]
        if before.golden and before.live and live.started < before.live.started:
            routes = [before.golden.route, golden.route]
            yield Difference(pair.address, "order", routes, routes[::-1], f"it came before {before.address}")


def signature_differences(address: str, golden: Call, live: Sanitized) -> Iterator[Difference]:
    """The golden call's valid signatures that the live call breaks. Those whose secret is not set are skipped."""
    verified = {each.field: each for each in live.signatures if each.scheme}
    for ours in (each for each in golden.signatures if each.valid and each.scheme):
        theirs = verified.get(ours.field)
        if theirs and ours.scheme and (not theirs.valid or theirs.scheme != ours.scheme):
            note = f"it is no longer the same HMAC under the secret {ours.scheme.secret}"
            yield Difference(f"{address}.{ours.field.partition('#')[0]}", "format", ours.text, theirs.text, note)

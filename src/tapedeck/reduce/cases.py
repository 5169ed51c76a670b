"""Make a suite of the exchanges that were kept."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from tapedeck.bind.links import Step, Tie
from tapedeck.compare.clock import skew_of
from tapedeck.compare.headers import selected
from tapedeck.content.origins import Origins
from tapedeck.model.exchange import Request, Sanitized
from tapedeck.model.limits import PAUSE_SECONDS
from tapedeck.model.rules import Settings
from tapedeck.model.suite import Case, Link, Suite
from tapedeck.reduce.assume import Assumer
from tapedeck.reduce.names import CaseIds, SecretNames
from tapedeck.reduce.principals import with_principals
from tapedeck.tape.reader import Tape

_SET_BY_THE_TRANSPORT = frozenset({
    "host", "content-length", "connection", "keep-alive", "proxy-connection", "proxy-authorization",
    "transfer-encoding", "te", "upgrade", "http2-settings", "expect",
})  # fmt: skip
_SHORTEST_PAUSE = 0.05


def suite_of(
    steps: list[Step],
    ties: Mapping[int, Sequence[Tie]],
    protects: Mapping[int, tuple[str, ...]],
    tapes: Sequence[Tape],
    settings: Settings,
) -> Suite:
    origins = tuple(dict.fromkeys(o for step in steps for o in (step.exchange.origin, step.exchange.via) if o))
    names, case_ids = SecretNames(), CaseIds()
    assumer = Assumer(Origins(origins), names.secrets)
    ids: dict[int, str] = {}
    shown: set[str] = set()
    cases = []
    for step, pause in zip(steps, _pauses(steps), strict=True):
        exchange = step.exchange
        ids[step.seq] = case_ids.next(step.route, exchange.request, exchange.response.status)
        golden = selected(exchange.response, exchange.request.method, settings.headers)
        secrets = names.carried(exchange, {tie.text for tie in ties[step.seq]}, shown)
        shown.update(each.text for each in exchange.surrogates if each.text not in names.secrets)
        cases.append(
            Case(
                id=ids[step.seq],
                seq=step.seq,
                route=step.route,
                request=_replayable(exchange.request),
                response=golden,
                started=round(exchange.started, 3),
                elapsed=round(exchange.ended - exchange.started, 4),
                skew=skew_of(exchange),
                writes=step.writes,
                pause=pause,
                skip=_why_not_sent(exchange),
                secrets=secrets,
                links=tuple(Link(tie.at, tie.text, ids[tie.producer], tie.address) for tie in ties[step.seq]),
                noise=assumer.noise(step, golden),
                protects=protects[step.seq],
            )
        )
    suite = Suite(
        cases=tuple(cases),
        origins=origins,
        key_fingerprint=tapes[0].header.key_fingerprint,
        utc_offset=tapes[0].header.utc_offset,
        secrets=tuple(names.secrets.values()),
        places=tuple(sorted({place for tape in tapes for place in tape.header.places})),
    )
    return with_principals(suite, names.bearers)


def _replayable(request: Request) -> Request:
    return replace(request, headers=tuple(h for h in request.headers if h[0].lower() not in _SET_BY_THE_TRANSPORT))


def _why_not_sent(exchange: Sanitized) -> str:
    flaw = exchange.request.flaw
    return "" if not flaw else "the sanitizer withheld it" if flaw == "withheld" else f"its request body is {flaw}"


def _pauses(steps: list[Step]) -> Iterator[float]:
    """The client's wait before each step, as far as it fell within the cap after a write."""
    idle_since = written = float("-inf")
    for step in steps:
        wait = min(step.exchange.started, written + PAUSE_SECONDS) - idle_since
        yield round(wait, 2) if wait >= _SHORTEST_PAUSE else 0.0
        idle_since = max(idle_since, step.exchange.ended)
        written = step.exchange.ended if step.writes else written

"""Derive a contract for each consumer from tapes, in two readings: learn the routes, and then count."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from tapedeck.content.view import header_values
from tapedeck.contract.consumers import consumer_of, declared, principals_in
from tapedeck.contract.counting import count_in, has_answer, settle_route
from tapedeck.contract.model import Contract, Example, Route
from tapedeck.contract.profile import fold_maps, keep_only_enums, profiled_headers
from tapedeck.contract.routes import has_slugs, path_of, route_name
from tapedeck.errors import FileError, UsageError
from tapedeck.model.events import Progress, Work
from tapedeck.model.exchange import Sanitized
from tapedeck.model.limits import CONSUMERS, EXAMPLE_BYTES
from tapedeck.model.rules import Settings
from tapedeck.reduce.routes import Routes
from tapedeck.tape.reader import Tape

_HEADER = "header."


class Built(NamedTuple):
    contracts: list[Contract]
    withheld: int
    """How many exchanges the sanitizer kept off the tapes."""


def build_contracts(tapes: Sequence[Tape], settings: Settings, header: str = "") -> Work[Built]:
    routes, header = Routes(), header.strip().lower()
    yield Progress("reading")
    principals = principals_in(_seen_by(routes, filter(has_answer, chain.from_iterable(tapes))))
    routes.settle()
    contracts: dict[str, Contract] = {}
    named, withheld = False, 0
    for number, exchange in enumerate(chain.from_iterable(tapes), 1):
        if not has_answer(exchange):
            withheld += 1
            continue
        name = consumer_of(exchange, header, principals)
        named = named or bool(declared(exchange.request, header))
        contract = contracts.setdefault(name, Contract(consumer=name, consumer_header=header, routes={}))
        if len(contracts) > CONSUMERS:
            raise UsageError(
                f"the traffic has over {CONSUMERS} consumers", "pass a --consumer-header that names applications"
            )
        _count(contract, route_name(exchange.request, routes.template(path_of(exchange.request))), exchange, settings)
        yield Progress("profiling", number)
    if not contracts:
        raise FileError(f"{', '.join(str(tape.path) for tape in tapes)}: there is no exchange", "record some traffic")
    if header and not named:
        raise UsageError(f"no request has the header {header}", "check its spelling, or leave out --consumer-header")
    return Built([_finished(contracts[name]) for name in sorted(contracts)], withheld)


def _seen_by(routes: Routes, exchanges: Iterable[Sanitized]) -> Iterator[Sanitized]:
    for exchange in exchanges:
        routes.see(exchange)
        yield exchange


def _count(contract: Contract, name: str, exchange: Sanitized, settings: Settings) -> None:
    route = contract.routes.setdefault(name, Route(0))
    route.slugs = route.slugs or has_slugs(exchange.request, name)
    answer = count_in(route, exchange, settings.headers)
    answer.example = answer.example or _example(exchange, settings)


def _example(exchange: Sanitized, settings: Settings) -> Example | None:
    """A request that can stand in a reviewable file: whole, short, and text."""
    request = exchange.request
    body = request.body.decode(errors="replace") if len(request.body) <= EXAMPLE_BYTES else None
    if request.flaw or body is None or body.encode() != request.body:
        return None
    headers = header_values(profiled_headers(request.headers, settings.headers))
    marks = [mark for mark in exchange.surrogates if mark.side == "request" and mark.kind == "credential"]
    places = {mark.address.partition("(")[0] for mark in marks}
    return Example(
        target=request.target,
        headers={name: str(value) for name, value in headers.items() if name != "accept-encoding"},
        body=body,
        credentials=tuple(name for name in headers if _HEADER + name in places),
        named={mark.name: mark.text for mark in marks if mark.name},
    )


def _finished(contract: Contract) -> Contract:
    for route in contract.routes.values():
        profiles = [route.sends, *(answer.fields for answer in route.gets.values())]
        for profile in profiles:
            fold_maps(profile)
            keep_only_enums(profile)
        settle_route(route)
        route.gets = dict(sorted(route.gets.items()))
    contract.routes = dict(sorted(contract.routes.items(), key=lambda pair: pair[0].partition(" ")[::-1]))
    return contract

"""Derive a contract for each consumer from tapes, in two readings: learn the routes, and then count."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from tapedeck.content.view import header_values
from tapedeck.contract.consumers import declared_consumer, find_consumer_principals, identify_consumer
from tapedeck.contract.model import Contract, ExampleRequest, RouteProfile
from tapedeck.contract.profile import (
    collapse_maps,
    count_exchange,
    count_route_absences,
    has_response,
    keep_only_enums,
    profiled_headers,
)
from tapedeck.contract.routes import has_slugs, request_path, route_name
from tapedeck.errors import FileError, UsageError
from tapedeck.model.exchange import Sanitized
from tapedeck.model.limits import CONSUMERS, EXAMPLE_BYTES
from tapedeck.model.progress import Progress, Work
from tapedeck.model.rules import HeaderChoice
from tapedeck.reduce.route_templates import RouteTemplates
from tapedeck.tape.file import Tape

_HEADER = "header."


class BuiltContracts(NamedTuple):
    contracts: list[Contract]
    withheld: int
    """How many exchanges the sanitizer kept off the tapes."""


def derive_contracts(tapes: Sequence[Tape], choice: HeaderChoice, header: str = "") -> Work[BuiltContracts]:
    routes, header = RouteTemplates(), header.strip().lower()
    yield Progress("reading")
    principals = find_consumer_principals(_seen_by(routes, filter(has_response, chain.from_iterable(tapes))))
    routes.settle()
    contracts: dict[str, Contract] = {}
    named, withheld = False, 0
    for number, exchange in enumerate(chain.from_iterable(tapes), 1):
        if not has_response(exchange):
            withheld += 1
            continue
        name = identify_consumer(exchange, header, principals)
        named = named or bool(declared_consumer(exchange.request, header))
        contract = contracts.setdefault(name, Contract(consumer=name, consumer_header=header, routes={}))
        if len(contracts) > CONSUMERS:
            raise UsageError(
                f"the traffic has over {CONSUMERS} consumers", "pass a --consumer-header that names applications"
            )
        _count(
            contract, route_name(exchange.request, routes.template(request_path(exchange.request))), exchange, choice
        )
        yield Progress("profiling", number)
    if not contracts:
        raise FileError(f"{', '.join(str(tape.path) for tape in tapes)}: there is no exchange", "record some traffic")
    if header and not named:
        raise UsageError(f"no request has the header {header}", "check its spelling, or leave out --consumer-header")
    return BuiltContracts([_finished(contracts[name]) for name in sorted(contracts)], withheld)


def _seen_by(routes: RouteTemplates, exchanges: Iterable[Sanitized]) -> Iterator[Sanitized]:
    for exchange in exchanges:
        routes.see(exchange)
        yield exchange


def _count(contract: Contract, name: str, exchange: Sanitized, choice: HeaderChoice) -> None:
    route = contract.routes.setdefault(name, RouteProfile(0))
    route.slugs = route.slugs or has_slugs(exchange.request, name)
    answer = count_exchange(route, exchange, choice)
    answer.example = answer.example or _example(exchange, choice)


def _example(exchange: Sanitized, choice: HeaderChoice) -> ExampleRequest | None:
    """A request that can stand in a reviewable file: whole, short, and text."""
    request = exchange.request
    body = request.body.decode(errors="replace") if len(request.body) <= EXAMPLE_BYTES else None
    if request.flaw or body is None or body.encode() != request.body:
        return None
    headers = header_values(profiled_headers(request.headers, choice))
    marks = [mark for mark in exchange.surrogates if mark.side == "request" and mark.kind == "credential"]
    places = {mark.address.partition("(")[0] for mark in marks}
    return ExampleRequest(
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
            collapse_maps(profile)
            keep_only_enums(profile)
        count_route_absences(route)
        route.gets = dict(sorted(route.gets.items()))
    contract.routes = dict(sorted(contract.routes.items(), key=lambda pair: pair[0].partition(" ")[::-1]))
    return contract

"""Derive a contract for each consumer from tapes, in two passes: learn the routes, and then count the fields."""

from collections.abc import Iterator, Sequence
from itertools import chain

from tapedeck.checks.contract.consumers import declared_consumer, find_consumer_principals, identify_consumer
from tapedeck.checks.contract.model import Contract, ExampleRequest, RouteProfile, response_addresses
from tapedeck.checks.contract.route_profile import count_exchange, finalize_route, has_response, profiled_headers
from tapedeck.checks.contract.routes import has_slugs, route_name
from tapedeck.checks.contract.storage import ContractFile
from tapedeck.content.view import header_values
from tapedeck.curate.reduce.actors import sent_credentials
from tapedeck.curate.reduce.route_templates import RouteTemplates
from tapedeck.errors import FileError, UsageError
from tapedeck.model.exchange import Sanitized
from tapedeck.model.limits import CONSUMERS, EXAMPLE_BYTES
from tapedeck.model.progress import Progress, Work
from tapedeck.model.rules import HeaderChoice
from tapedeck.results.contracts import ContractSummary
from tapedeck.storage.tape.file import Tape


def derive_contracts(
    tapes: Sequence[Tape], headers: HeaderChoice, consumer_header: str
) -> Work[tuple[list[Contract], int]]:
    """Return the contracts, and the number of exchanges that the sanitizer kept off the tapes."""
    header = consumer_header.strip().lower()
    routes = RouteTemplates()
    yield Progress("reading")
    principals = find_consumer_principals(_learn_routes(routes, tapes))
    routes.infer_templates()
    contracts: dict[str, Contract] = {}
    header_seen = False
    withheld = 0
    for number, exchange in enumerate(chain.from_iterable(tapes), 1):
        if not has_response(exchange):
            withheld += 1
            continue
        name = identify_consumer(exchange, header, principals)
        if declared_consumer(exchange.request, header):
            header_seen = True
        contract = contracts.setdefault(name, Contract(name, header))
        if len(contracts) > CONSUMERS:
            hint = "pass a --consumer-header that names applications"
            raise UsageError(f"the traffic has over {CONSUMERS} consumers", hint)
        route = route_name(exchange.request, routes.template(exchange.request.path))
        _add_exchange(contract, route, exchange, headers)
        yield Progress("profiling", number)
    if not contracts:
        paths = ", ".join(str(tape.path) for tape in tapes)
        raise FileError(f"{paths}: there is no exchange", "record some traffic")
    if header and not header_seen:
        raise UsageError(f"no request has the header {header}", "check its spelling, or leave out --consumer-header")
    for contract in contracts.values():
        _finalize_contract(contract)
    return [contracts[name] for name in sorted(contracts)], withheld


def summarize_contract(file: ContractFile) -> ContractSummary:
    contract = file.contract
    calls = {name: route.calls for name, route in contract.routes.items()}
    fields = sum(len(response_addresses(route)) for route in contract.routes.values())
    return ContractSummary(file.path, contract.consumer, calls, fields, narrowed=bool(contract.uses))


def _learn_routes(routes: RouteTemplates, tapes: Sequence[Tape]) -> Iterator[Sanitized]:
    """Pass the exchanges through, so that one reading of the tapes gives both routes and principals."""
    for exchange in chain.from_iterable(tapes):
        if has_response(exchange):
            routes.observe(exchange)
            yield exchange


def _add_exchange(contract: Contract, name: str, exchange: Sanitized, headers: HeaderChoice) -> None:
    route = contract.routes.setdefault(name, RouteProfile())
    if not route.has_slugs:
        route.has_slugs = has_slugs(exchange.request, name)
    response = count_exchange(route, exchange, headers)
    if response.example is None:
        response.example = _example_request(exchange, headers)


def _finalize_contract(contract: Contract) -> None:
    names = sorted(contract.routes, key=_path_then_method)
    contract.routes = {name: contract.routes[name] for name in names}
    for route in contract.routes.values():
        finalize_route(route)


def _path_then_method(route: str) -> tuple[str, str]:
    method, _, path = route.partition(" ")
    return path, method


def _example_request(exchange: Sanitized, headers: HeaderChoice) -> ExampleRequest | None:
    """Make an example of the request if it suits a reviewable file: it is whole, short, and text."""
    request = exchange.request
    if request.flaw or len(request.body) > EXAMPLE_BYTES:
        return None
    try:
        body = request.body.decode()
    except UnicodeDecodeError:
        return None
    values = header_values(profiled_headers(request.headers, headers))
    credentials = sent_credentials(exchange)
    addresses = {credential.address.partition("(")[0] for credential in credentials}
    return ExampleRequest(
        target=request.target,
        headers={name: str(value) for name, value in values.items() if name != "accept-encoding"},
        body=body,
        credential_headers=tuple(name for name in values if f"header.{name}" in addresses),
        named_secrets={credential.name: credential.text for credential in credentials if credential.name},
    )

"""The fields that a consumer depends on: all that it received, unless its contract lists them under `uses`."""

from collections.abc import Iterator
from difflib import get_close_matches

from tapedeck.checks.contract.model import Contract, addresses_overlap, response_addresses, split_address
from tapedeck.checks.contract.storage import ContractFile
from tapedeck.errors import FileError
from tapedeck.model.rules import route_matches
from tapedeck.results.contracts import MEDIA_TYPE_ADDRESS, STATUS_ADDRESS


def consumer_reads(contract: Contract, route: str, address: str) -> bool:
    """Whether the consumer depends on an address: the status, the media type, or a used field, its parent or child."""
    if address in (STATUS_ADDRESS, MEDIA_TYPE_ADDRESS):
        return True
    patterns = [pattern for pattern in contract.uses if _covers(pattern, route)]
    if not patterns:
        return True
    used_addresses = []
    for pattern in patterns:
        used_addresses += contract.uses[pattern]
    return any(addresses_overlap(address, used) for used in used_addresses)


def check_uses(file: ContractFile) -> None:
    """Refuse a route or field in `uses` that the contract lacks, since a typo would switch a check off."""
    for error in find_uses_errors(file):
        raise error


def find_uses_errors(file: ContractFile) -> Iterator[FileError]:
    contract = file.contract
    for pattern, used in contract.uses.items():
        routes = [route for name, route in contract.routes.items() if _covers(pattern, name)]
        if not routes:
            message = f'{file.place("uses", pattern)}: "uses" names no route of the contract: {pattern}'
            yield FileError(message, _spelling_hint(pattern, list(contract.routes)))
            continue
        known: set[str] = set()
        for route in routes:
            known.update(response_addresses(route))
        for address in used:
            if not any(_is_same_field(address, other) for other in known):
                message = f"{contract.consumer} never got {address} from {pattern}"
                place = file.place("uses", pattern, address)
                yield FileError(f"{place}: {message}", _spelling_hint(address, sorted(known)))


def _is_same_field(one: str, other: str) -> bool:
    return addresses_overlap(one, other) and len(split_address(one)) == len(split_address(other))


def _covers(pattern: str, route: str) -> bool:
    return pattern == route or route_matches(pattern, route)


def _spelling_hint(text: str, known: list[str]) -> str:
    close = get_close_matches(text, known, 1)
    return f"did you mean {close[0]}?" if close else 'copy it from under "routes", or take it out'

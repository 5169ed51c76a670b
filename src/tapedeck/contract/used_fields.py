"""Which fields a consumer depends on: all that it received, unless its team has narrowed the contract."""

from collections.abc import Iterator
from difflib import get_close_matches

from tapedeck.contract.model import Contract, addresses_overlap, split_address, walk_fields
from tapedeck.contract.storage import ContractFile
from tapedeck.errors import FileError
from tapedeck.model.rules import route_matches

STATUS_ADDRESS, MEDIA_TYPE_ADDRESS = "status", "header.content-type"
"""Every consumer depends on these."""


def consumer_reads(contract: Contract, route: str, address: str) -> bool:
    """A used field needs what holds it, and covers all that it holds."""
    narrowings = [used for pattern, used in contract.uses.items() if _covers(pattern, route)]
    if not narrowings or address in (STATUS_ADDRESS, MEDIA_TYPE_ADDRESS):
        return True
    return any(addresses_overlap(address, each) for used in narrowings for each in used)


def check_uses(filed: ContractFile) -> None:
    """A misspelled field would switch its check off, so it is an error."""
    for fault in find_uses_errors(filed):
        raise fault


def find_uses_errors(filed: ContractFile) -> Iterator[FileError]:
    contract = filed.contract
    for pattern, used in contract.uses.items():
        routes = [route for name, route in contract.routes.items() if _covers(pattern, name)]
        known = {
            address for route in routes for answer in route.gets.values() for address, _ in walk_fields(answer.fields)
        }
        if not routes:
            message = f'{filed.place("uses", pattern)}: "uses" names no route of the contract: {pattern}'
            yield FileError(message, _nearest(pattern, list(contract.routes)))
        for address in used if routes else ():
            if not any(
                addresses_overlap(address, each) and len(split_address(each)) == len(split_address(address))
                for each in known
            ):
                message = (
                    f"{filed.place('uses', pattern, address)}: {contract.consumer} never got {address} from {pattern}"
                )
                yield FileError(message, _nearest(address, sorted(known)))


def _covers(pattern: str, route: str) -> bool:
    return pattern == route or route_matches(pattern, route)


def _nearest(text: str, known: list[str]) -> str:
    close = get_close_matches(text, known, 1)
    return f"did you mean {close[0]}?" if close else 'copy it from under "routes", or take it out'

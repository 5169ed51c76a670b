"""Send the cookies that a client of the live service would have: none that is gone, and each that is new."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from tapedeck.content.address import format_address, parse_address
from tapedeck.content.headers import with_headers, without_headers
from tapedeck.model.exchange import Request, Response
from tapedeck.model.suite import Case, Link
from tapedeck.values.candidates import in_cookie


def with_current_jar(case: Case, missing: Sequence[Link], new: Mapping[str, Link]) -> Case:
    """The case without the cookies whose values are missing, and with the new ones. Its links follow their cookies."""
    paths = (parse_address(link.at) for link in missing)
    gone = {path[3] for path in paths if in_cookie(path) and path[4:5] == ("value",)}
    if not gone and not new:
        return case
    sent = sent_cookies(case.request)
    jar = {name: value for position, (name, value) in enumerate(sent.items()) if position not in gone}
    added = {name: link for name, link in new.items() if name not in jar}
    jar |= {name: link.text for name, link in added.items()}
    if jar == sent:
        return case
    positions = {name: position for position, name in enumerate(jar)}
    moves = {old: positions[name] for old, name in enumerate(sent) if name in jar}
    links = [moved for link in case.links if (moved := _moved(link, moves))]
    links += [replace(link, at=f"header.cookie(cookies)[{positions[name]}].value") for name, link in added.items()]
    header = "; ".join(f"{name}={value}" for name, value in jar.items())
    request = with_headers(case.request, (("Cookie", header),)) if jar else without_headers(case.request, {"cookie"})
    return replace(case, request=request, links=tuple(links))


def sent_cookies(request: Request) -> dict[str, str]:
    lines = (value for name, value in request.headers if name.lower() == "cookie")
    return dict(pair.strip().partition("=")[::2] for line in lines for pair in line.split(";") if pair.strip())


def cookies_set_by(response: Response) -> dict[str, str]:
    """The cookies that a response sets, by name."""
    lines = (value for name, value in response.headers if name.lower() == "set-cookie")
    return dict(line.partition(";")[0].strip().partition("=")[::2] for line in lines)


def _moved(link: Link, moves: Mapping[int, int]) -> Link | None:
    path = parse_address(link.at)
    if not in_cookie(path) or len(path) < 4 or not isinstance(position := path[3], int):
        return link
    return replace(link, at=format_address((*path[:3], moves[position], *path[4:]))) if position in moves else None

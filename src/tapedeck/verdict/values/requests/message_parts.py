"""Split a message into its target, each header and its body, and find the candidates in each part only once.

Whole messages seldom repeat, since a token or an id differs. Their parts do.
"""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any

from tapedeck.content import jwt
from tapedeck.content.address import format_address
from tapedeck.content.names_and_ids import main_noun, resource_of_route
from tapedeck.content.view import View
from tapedeck.model.exchange import Headers, Message, Request, Surrogate
from tapedeck.verdict.values.parts.candidates import Candidate, find_candidates, find_ids_in_keys, is_descriptive_header

type _Marks = tuple[Surrogate, ...]

_LONGEST_CACHED = 4096


class MessagePart:
    """The target, one header or the body of a message, parsed and with its candidates."""

    def __init__(self, message: Message, route: str, marks: _Marks) -> None:
        self.view: View[Any] = View(message, sent_jwts(marks) if marks else ())
        self.route = route
        found = find_candidates(self.view, route)
        self.candidates = list(_with_secrets(found, marks) if marks else found)

    @cached_property
    def ids_in_keys(self) -> list[Candidate]:
        return list(find_ids_in_keys(self.view))


def sent_jwts(marks: _Marks) -> set[str]:
    """The JWTs among a request's surrogates. A JWT is sent whole, so nothing inside one is linked."""
    return {each.text for each in marks if each.side == "request" and jwt.PATTERN.fullmatch(each.text)}


def split_message(message: Message, route: str, marks: _Marks) -> list[MessagePart]:
    """The parts, in the order of the message's leaves. `marks` are the surrogates of its exchange."""
    route = _resource_route(route)
    side = "request" if isinstance(message, Request) else "response"
    header_parts, elsewhere = _split_headers(message.headers, route, tuple([m for m in marks if m.side == side]))
    parts = [_target_part(message.target, route, elsewhere)] if isinstance(message, Request) else []
    parts += header_parts
    if message.body:
        read = _short_body_part if len(message.body) <= _LONGEST_CACHED else _body_part
        parts.append(read(message.body, message.header("content-type"), route, elsewhere))
    return parts


@lru_cache(maxsize=1024)
def _resource_route(route: str) -> str:
    """The route cut down to its resource, which is all that candidates depend on, so that caches hit more often."""
    return sys.intern(f"/{resource_of_route(route)}")


@lru_cache(maxsize=256)
def _split_headers(headers: Headers, route: str, marks: _Marks) -> tuple[list[MessagePart], _Marks]:
    """A part for each name of a header that may be linked, and the marks that lie outside the headers."""
    inside = tuple([each for each in marks if each.address.startswith("header")])
    outside = tuple([each for each in marks if not each.address.startswith("header")])
    by_name: dict[str, Headers] = {}
    for pair in headers:
        if not is_descriptive_header(name := pair[0].lower()):
            by_name[name] = (*by_name.get(name, ()), pair)
    # A name with a noun needs no route, so a token's part serves them all.
    return [_header_part(pairs, "" if main_noun(name) else route, inside) for name, pairs in by_name.items()], outside


@lru_cache(maxsize=1024)
def _target_part(target: str, route: str, marks: _Marks) -> MessagePart:
    return MessagePart(Request(method="", target=target), route, marks)


@lru_cache(maxsize=1024)
def _header_part(headers: Headers, route: str, marks: _Marks) -> MessagePart:
    return MessagePart(Message(headers=headers), route, marks)


def _body_part(body: bytes, content_type: str, route: str, marks: _Marks) -> MessagePart:
    return MessagePart(Message(headers=(("content-type", content_type),), body=body), route, marks)


_short_body_part = lru_cache(maxsize=512)(_body_part)


def _with_secrets(found: Iterable[Candidate], marks: _Marks) -> Iterator[Candidate]:
    """The candidates, plus each surrogate inside one. No pattern finds a token's ends, so the marks give them."""
    by_address: defaultdict[str, set[str]] = defaultdict(set)
    for each in marks:
        if len(each.text) >= 8:
            by_address[each.address].add(each.text)
    for candidate in found:
        yield candidate
        if len(candidate.text) > 8 and not candidate.leaf.holds_document and candidate.whole:
            here = by_address.get(format_address(candidate.leaf.path), ())
            inside = sorted(text for text in here if text != candidate.text and text in candidate.text)
            yield from (Candidate(candidate.leaf, text) for text in inside)

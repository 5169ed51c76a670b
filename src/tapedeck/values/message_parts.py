"""Split a message into its target, its headers and its body, and find the candidates in each part only once.

Whole messages seldom repeat, since a token or a date differs. Their parts do.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

from tapedeck.content.names_and_ids import resource_of_route
from tapedeck.content.view import View
from tapedeck.model.exchange import Headers, Message, Request, Surrogate
from tapedeck.values.candidates import Candidate, find_candidates, find_ids_in_keys, is_dull_header

_LONGEST_CACHED = 4096


class MessagePart:
    def __init__(self, message: Message, route: str, sealed: frozenset[str]) -> None:
        self.view: View[Any] = View(message, sealed)
        self.route = route
        self.candidates = list(find_candidates(self.view, route))

    @cached_property
    def ids_in_keys(self) -> list[Candidate]:
        return list(find_ids_in_keys(self.view))


def split_message(message: Message, route: str, sealed: Sequence[Surrogate] = ()) -> list[MessagePart]:
    """The parts in the order of the message's leaves. The `sealed` surrogates are not opened as documents."""
    in_headers = frozenset([each.text for each in sealed if each.address.startswith("header")])
    elsewhere = frozenset([each.text for each in sealed if not each.address.startswith("header")])
    route = f"/{resource_of_route(route)}"  # nothing else of a route decides a candidate
    parts = []
    if isinstance(message, Request):
        parts.append(_target_part(message.target, route, elsewhere))
    by_name: dict[str, Headers] = {}
    for pair in message.headers:
        if not is_dull_header(name := pair[0].lower()):
            by_name[name] = (*by_name.get(name, ()), pair)
    parts += [_header_part(pairs, route, in_headers) for pairs in by_name.values()]
    if message.body:
        read = _short_body_part if len(message.body) <= _LONGEST_CACHED else _body_part
        parts.append(read(message.body, message.header("content-type"), route, elsewhere))
    return parts


@lru_cache(maxsize=1024)
def _target_part(target: str, route: str, sealed: frozenset[str]) -> MessagePart:
    return MessagePart(Request(method="", target=target), route, sealed)


@lru_cache(maxsize=1024)
def _header_part(headers: Headers, route: str, sealed: frozenset[str]) -> MessagePart:
    return MessagePart(Message(headers=headers), route, sealed)


def _body_part(body: bytes, content_type: str, route: str, sealed: frozenset[str]) -> MessagePart:
    return MessagePart(Message(headers=(("content-type", content_type),), body=body), route, sealed)


_short_body_part = lru_cache(maxsize=512)(_body_part)

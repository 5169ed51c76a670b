"""Put exchanges that overlapped into an order in which they can be replayed one at a time.

A tape has them in the order of their responses. But a write may take effect long before it is answered, and an exchange
that saw its effect may be answered first.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator

from tapedeck.content.rpc_operations import SAFE_METHODS
from tapedeck.content.view import View
from tapedeck.model.exchange import Request, Sanitized

_MOST_OVERTAKEN = 64
"""A write moves ahead of at most this many exchanges, so that no more of a tape is held in memory."""
_CONFLICTS = (400, 404, 409, 410, 412, 422, 423)
_CREATED_STATUSES = (201, 202)
_ALREADY_DONE_STATUSES = (200, 204, 303)
_MATCHES_NOTHING = re.compile(rb"(?!)")


def in_replay_order[K](exchanges: Iterable[tuple[K, Sanitized]]) -> Iterator[tuple[K, Sanitized]]:
    """Yield the (key, exchange) pairs, with each write moved before the overlapping ones that saw its effect."""
    window: deque[tuple[K, Sanitized]] = deque()
    for key, exchange in exchanges:
        window.insert(_position(exchange, window), (key, exchange))
        if len(window) > _MOST_OVERTAKEN:
            yield window.popleft()
    yield from window


def _position[K](write: Sanitized, earlier: deque[tuple[K, Sanitized]]) -> int:
    """The index in `earlier` at which to insert an exchange: before those that saw its effect, or else the end.

    A write moves only past exchanges that were still under way when it began, so it cannot have used their answers.
    """
    position = len(earlier)
    succeeded = 0 < write.response.status < 400
    if write.request.method in SAFE_METHODS or not succeeded:
        return position
    new_id = None
    for index in reversed(range(len(earlier))):
        _, other = earlier[index]
        if other.ended <= write.started or other.started >= write.ended:
            break
        if new_id is None:
            new_id = _pattern_of_new_id(write)
        shows_new_id = other.request.method in SAFE_METHODS and new_id.search(other.response.body)
        if shows_new_id or _came_second_to(other, write):
            position = index
    return position


def _came_second_to(other: Sanitized, write: Sanitized) -> bool:
    """Whether `other` is a duplicate of the write or a later conflicting one, and its status shows it came second."""
    ours = write.request
    theirs = other.request
    status = other.response.status
    if (ours.method, ours.target, ours.body) == (theirs.method, theirs.target, theirs.body):
        if write.signatures != other.signatures:
            return False
        if status in _CONFLICTS:
            return True
        return write.response.status in _CREATED_STATUSES and status in _ALREADY_DONE_STATUSES
    if theirs.method in SAFE_METHODS or status not in _CONFLICTS:
        return False
    return write.started < other.started and _are_related(ours, theirs)


def _are_related(one: Request, other: Request) -> bool:
    """Whether two requests go to one collection: each to an item of it, or one of them to the collection itself."""
    parents = {request.path.rpartition("/")[0] for request in (one, other)}
    return len(parents) == 1 or one.target in parents or other.target in parents


def _pattern_of_new_id(write: Sanitized) -> re.Pattern[bytes]:
    """A pattern that finds the id which the write created in a body. If it created none, nothing matches."""
    if write.response.status not in _CREATED_STATUSES:
        return _MATCHES_NOTHING
    in_body = View(write.response).get(("$", "id"))
    if isinstance(in_body, str | int):
        new_id = str(in_body)
    else:
        _, _, new_id = write.response.header("location").rpartition("/")
    if not new_id:
        return _MATCHES_NOTHING
    return re.compile(rb'["/:] ?%s(?![\w.-])' % re.escape(new_id.encode(errors="replace")))

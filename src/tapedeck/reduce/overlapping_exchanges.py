"""Put exchanges that overlapped into an order in which they can be replayed one at a time.

A tape has them in the order of their responses. But a write may take effect long before it is answered, and an exchange
that saw its effect may be answered first.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator

from tapedeck.content.rpc_operations import SAFE_METHODS
from tapedeck.content.view import View
from tapedeck.model.exchange import Sanitized

_MOST_OVERTAKEN = 64
_CONFLICTS = (400, 404, 409, 410, 412, 422, 423)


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
    position, made = len(earlier), None
    if write.request.method in SAFE_METHODS or not 0 < write.response.status < 400:
        return position
    for number, (_, other) in zip(reversed(range(len(earlier))), reversed(earlier), strict=True):
        if other.ended <= write.started or other.started >= write.ended:
            break
        made = made or _pattern_of_new_id(write)
        if _came_second_to(other, write) or (other.request.method in SAFE_METHODS and made.search(other.response.body)):
            position = number
    return position


def _came_second_to(other: Sanitized, write: Sanitized) -> bool:
    """Whether `other` is a duplicate of the write or a later conflicting one, and its status shows it came second."""
    ours, theirs, status = write.request, other.request, other.response.status
    if (ours.method, ours.target, ours.body) == (theirs.method, theirs.target, theirs.body):
        if write.signatures != other.signatures:
            return False
        return status in _CONFLICTS or (write.response.status in (201, 202) and status in (200, 204, 303))
    parents = {each.path.rpartition("/")[0] for each in (ours, theirs)}
    is_related = len(parents) == 1 or ours.target in parents or theirs.target in parents
    return is_related and write.started < other.started and status in _CONFLICTS and theirs.method not in SAFE_METHODS


def _pattern_of_new_id(write: Sanitized) -> re.Pattern[bytes]:
    """A pattern that finds the id which the write created in a body. If it created none, nothing matches."""
    if write.response.status not in (201, 202):
        return re.compile(rb"(?!)")
    in_body = View(write.response).get(("$", "id"))
    new = str(in_body) if isinstance(in_body, str | int) else write.response.header("location").rpartition("/")[2]
    return re.compile(rb'["/:] ?%s(?![\w.-])' % re.escape(new.encode(errors="replace")) if new else rb"(?!)")

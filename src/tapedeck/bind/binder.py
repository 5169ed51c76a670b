"""Write the live form of each linked value into a request."""

import re
from collections import defaultdict
from typing import NamedTuple
from urllib.parse import unquote

from msgspec.structs import replace

from tapedeck.bind.values import SHORTEST_KEY, in_cookie
from tapedeck.content.address import ValuePath, format_address, parse_address
from tapedeck.content.alignment import find_counterpart, find_text_counterpart
from tapedeck.content.names_and_ids import is_id_position, label_of
from tapedeck.content.value_tree import cast_like, is_number
from tapedeck.content.view import View, with_body
from tapedeck.model.exchange import Response
from tapedeck.model.suite import Case, Link

_HASH = re.compile(r"[0-9a-f]+")


class UnboundError(Exception):
    """A producer did not yield a value that a case needs."""

    def __init__(self, link: Link) -> None:
        super().__init__(f"needs {link.address} from {link.producer}")


class _Answer(NamedTuple):
    case: Case
    golden: View[Response]
    live: View[Response]


class Binder:
    def __init__(self) -> None:
        self._answers: dict[str, _Answer] = {}
        self._values: dict[tuple[str, str, str], str | None] = {}
        self._cookies: dict[str, str] = {}

    def answered(self, case: Case, live: Response) -> None:
        self._answers[case.id] = _Answer(case, View(case.response), View(live))

    def bound(self, case: Case) -> Case:
        """The case as this run sends it. Its links hold the live values. Raises UnboundError."""
        links = tuple(replace(link, text=self._value(link)) for link in case.links)
        changes: defaultdict[ValuePath, dict[str, str]] = defaultdict(dict)
        for old, new in zip(case.links, links, strict=True):
            if old.text != new.text:
                changes[parse_address(old.at)][old.text] = new.text
        if not changes:
            return case
        view = View(case.request)
        values = ((path, view.get(path), pairs) for path, pairs in changes.items())
        edits = {
            path: cast_like(_replaced(str(v), pairs), v) for path, v, pairs in values if not isinstance(v, dict | list)
        }
        keys = {old: new for path, pairs in changes.items() for old, new in pairs.items() if _is_key(old, path)}
        case = replace(case, request=view.splice(edits), links=links)
        return _rekeyed(case, keys) if keys else case

    def _value(self, link: Link) -> str:
        key = link.producer, link.address, link.text
        if key not in self._values and link.producer in self._answers:
            self._values[key] = _live_value(self._answers[link.producer], link)
        value = self._values.get(key)
        if in_cookie(parse_address(link.at)):  # a cookie that is not set again keeps the value that it had
            value = self._cookies.get(link.text) if value is None else value
            self._cookies |= {link.text: value} if value else {}
        if value is None:
            raise UnboundError(link)
        return value


def _is_key(text: str, path: ValuePath) -> bool:
    return isinstance(path[-1], str) and len(text) >= SHORTEST_KEY and text in path[-1]


def _rekeyed(case: Case, keys: dict[str, str]) -> Case:
    """An id in a field's name is long, and needs no escaping, so it is replaced as bytes. Addresses follow it."""

    def moved(address: str) -> str:
        return format_address(
            tuple(_replaced(step, keys) if isinstance(step, str) else step for step in parse_address(address))
        )

    body = _replaced(case.request.body.decode("latin-1"), keys).encode("latin-1", "replace")
    request = with_body(replace(case.request, target=_replaced(case.request.target, keys)), body)
    return replace(case, request=request, links=tuple(replace(link, at=moved(link.at)) for link in case.links))


def _live_value(answer: _Answer, link: Link) -> str | None:
    path = parse_address(link.address)
    constant = _is_constant(answer, link, path)
    if constant and path[:2] == ("/", "html"):  # a changed page is too easily lined up wrongly
        return link.text
    golden, live = str(answer.golden.get(path)), find_counterpart(answer.golden, answer.live, path)
    value = None
    if live != "" and (isinstance(live, str) or is_number(live)):
        copied = (
            in_cookie(path) and not in_cookie(parse_address(link.at)) and "%" not in link.text
        )  # clients decode it first
        value = _part(unquote(golden), link.text, unquote(live)) if copied else _part(golden, link.text, str(live))
    return link.text if value is None and constant else value


def _is_constant(answer: _Answer, link: Link, path: ValuePath) -> bool:
    """Whether the golden value will do: the baseline always gives it, and it names nothing that this run made."""
    case = answer.case
    steady = case.calibrated and not any(link.address.startswith(address) for address in case.noise)
    succeeded = answer.live.message.status // 100 == case.response.status // 100
    return steady and succeeded and not (case.writes and is_id_position(path, label_of(path)))


def _part(golden: str, text: str, live: str) -> str | None:
    if golden == text:
        return live
    if golden.startswith(text) and _HASH.fullmatch(golden):
        return live[: len(text)]
    found = _occurrence([text]).search(golden)
    return find_text_counterpart(golden, *found.span(), live) if found else None


def _replaced(value: str, pairs: dict[str, str]) -> str:
    return pairs[value] if value in pairs else _occurrence(list(pairs)).sub(lambda match: pairs[match[0]], value)


def _occurrence(texts: list[str]) -> re.Pattern[str]:
    """A number counts only as a whole one."""
    longest_first = sorted(texts, key=len, reverse=True)
    return re.compile(
        "|".join(rf"(?<!\d){text}(?!\d)" if text.isdigit() else re.escape(text) for text in longest_first)
    )

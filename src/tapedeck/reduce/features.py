"""Describe an exchange by its features, so that reduction can keep one case for each."""

import re
from collections.abc import Iterator

from tapedeck.content.address import Path, spell
from tapedeck.content.tree import Value, is_number, type_name
from tapedeck.content.view import View
from tapedeck.model.exchange import Request, Response

_NEGOTIATION = ("accept", "accept-language", "content-type", "range", "if-match", "if-none-match", "if-modified-since")
_ENUM_LIKE = re.compile(r"[a-z][a-z_-]{0,23}|[A-Z][A-Z_]{0,23}")


def features(request: Request, response: Response) -> set[str]:
    """What the request asks and what the response shows, within their route."""
    asked, answered = View(request).tree, View(response).tree
    found = {f"status {response.status}"}
    found.update(f"sends {name}" for name in (*_NEGOTIATION, "authorization", "cookie") if name in asked["header"])
    found.update(f"sends query.{name}" for name in asked.get("query", ()))
    found.update(f"sends {state}" for state in _states(asked.get("$", {}), ("$",)) if "$" in asked)
    shown = [f"header.{name}" for name in answered["header"]]
    shown += [response.header("content-type").partition(";")[0] or "no media type"]
    shown += [state for root in ("$", "/") if root in answered for state in _states(answered[root], (root,))]
    return found | {f"{response.status} {state}" for state in shown}


def _states(value: Value, path: Path) -> Iterator[str]:
    address = spell(path, general=True)
    if isinstance(value, dict):
        yield f"{address} has {', '.join(sorted(value))[:200] or 'no fields'}"
        for key, child in value.items():
            yield from _states(child, (*path, key))
    elif isinstance(value, list):
        yield f"{address} is a list of {('none', 'one', 'many')[min(len(value), 2)]}"
        for child in value:
            yield from _states(child, (*path, 0))
    else:
        yield f"{address} is {_state(value)}"


def _state(value: Value) -> str:
    if is_number(value):
        return "zero" if value == 0 else "negative" if value < 0 else "a number"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return "empty" if not value else f'"{value}"' if _ENUM_LIKE.fullmatch(value) else "a string"
    return type_name(value)

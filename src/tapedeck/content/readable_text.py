"""Turn content into text for people: the message of an error, and a part of an XML or HTML tree."""

from collections import Counter
from html import escape

from tapedeck.content.value_tree import Blob, Element, Value
from tapedeck.content.view import View
from tapedeck.model.exchange import Response

_LONGEST = 200
_NOT_SHOWN = frozenset({"script", "style"})
_COMMENT = "comment()"


def error_text(response: Response) -> str:
    """The body of an error response as one short line, or "" below 400. Markup or a long body gives only its text."""
    if response.status < 400:
        return ""
    view, text = View(response), " ".join(response.body.decode(errors="replace").split())
    if len(text) > _LONGEST or "/" in view.tree or not text.isprintable():
        leaves = (leaf for leaf in view.leaves if leaf.path[0] not in ("status", "header") and not leaf.holds_document)
        shown = (leaf for leaf in leaves if not str(leaf.path[-1]).startswith("@") and _NOT_SHOWN.isdisjoint(leaf.path))
        words = (leaf.value for leaf in shown if isinstance(leaf.value, str) and not isinstance(leaf.value, Blob))
        text = " · ".join(dict.fromkeys(filter(None, (" ".join(each.split()) for each in words))))
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 1]}…"


def as_markup(name: str, value: Value) -> str:
    """Write an element, or a list of same-named siblings, as markup. A tree from a JSON report has lost its order."""
    if isinstance(value, list):
        return "".join(as_markup(name, each) for each in value)
    if not isinstance(value, dict):
        return f"<!--{value}-->" if name == _COMMENT else escape(str(value), quote=False)
    tag = _local(name)
    attributes = "".join(f' {_local(key[1:])}="{escape(str(value[key]))}"' for key in value if key.startswith("@"))
    inside = (key for key in value if not key.startswith("@") and key != "namespace-uri()")
    children = {key: value[key] if isinstance(value[key], list) else [value[key]] for key in inside}
    order = value.order if isinstance(value, Element) else []
    if Counter(order) != {key: len(each) for key, each in children.items()}:
        order = [key for key, each in children.items() for _ in each]
    remaining = {key: iter(each) for key, each in children.items()}
    inner = "".join(as_markup(key, next(remaining[key])) for key in order)
    return f"<{tag}{attributes}>{inner}</{tag}>" if inner else f"<{tag}{attributes}/>"


def _local(name: str) -> str:
    return name.rpartition("}")[2]

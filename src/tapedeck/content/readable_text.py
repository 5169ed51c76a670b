"""Turn content into text for people: the message of an error, and a part of an XML or HTML tree."""

from collections import Counter
from collections.abc import Iterator
from html import escape

from tapedeck.content.value_tree import Blob, Element, Value
from tapedeck.content.view import View
from tapedeck.model.exchange import Response

_LONGEST = 200  # characters, since the text is quoted inside one line of a message
_NOT_SHOWN = frozenset({"script", "style"})
_COMMENT = "comment()"


def error_text(response: Response) -> str:
    """The body of an error response as one short line, or "" below 400. Markup or a long body gives only its text."""
    if response.status < 400:
        return ""
    view = View(response)
    text = _one_line(response.body.decode(errors="replace"))
    if len(text) > _LONGEST or "/" in view.tree or not text.isprintable():
        text = " · ".join(dict.fromkeys(_visible_texts(view)))
    if len(text) > _LONGEST:
        return text[: _LONGEST - 1] + "…"
    return text


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _visible_texts(view: View[Response]) -> Iterator[str]:
    """The texts of a body, without attributes, scripts and styles."""
    for leaf in view.leaves:
        if leaf.path[0] in ("status", "header") or leaf.holds_document:
            continue
        is_attribute = str(leaf.path[-1]).startswith("@")
        if is_attribute or not _NOT_SHOWN.isdisjoint(leaf.path):
            continue
        if not isinstance(leaf.value, str) or isinstance(leaf.value, Blob):
            continue
        if text := _one_line(leaf.value):
            yield text


def as_markup(name: str, value: Value) -> str:
    """Write an element, or a list of same-named siblings, as markup. A tree from a JSON report has lost its order."""
    if isinstance(value, list):
        return "".join(as_markup(name, sibling) for sibling in value)
    if isinstance(value, dict):
        return _write_element(_local(name), value)
    if name == _COMMENT:
        return f"<!--{value}-->"
    return escape(str(value), quote=False)


def _write_element(tag: str, element: dict[str, Value]) -> str:
    attributes = ""
    children: dict[str, list[Value]] = {}
    for key, value in element.items():
        if key.startswith("@"):
            attribute = _local(key.removeprefix("@"))
            attributes += f' {attribute}="{escape(str(value))}"'
        elif key != "namespace-uri()":
            children[key] = value if isinstance(value, list) else [value]
    remaining = {name: iter(siblings) for name, siblings in children.items()}
    inner = "".join(as_markup(name, next(remaining[name])) for name in _child_order(element, children))
    if not inner:
        return f"<{tag}{attributes}/>"
    return f"<{tag}{attributes}>{inner}</{tag}>"


def _child_order(element: dict[str, Value], children: dict[str, list[Value]]) -> list[str]:
    """The name of each child: in document order if the element still knows it, and otherwise grouped by name."""
    counts = {name: len(siblings) for name, siblings in children.items()}
    if isinstance(element, Element) and Counter(element.order) == counts:
        return element.order
    return list(Counter(counts).elements())


def _local(name: str) -> str:
    return name.rpartition("}")[2]

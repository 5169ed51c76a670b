"""Write a part of an XML or HTML tree as markup, for people to read."""

from collections import Counter
from html import escape

from tapedeck.content.value_tree import Element, Value

_COMMENT = "comment()"


def as_markup(name: str, value: Value) -> str:
    """`value` is an element, or all the siblings of one name. A tree from a JSON report has lost its order."""
    if isinstance(value, list):
        return "".join(as_markup(name, each) for each in value)
    if not isinstance(value, dict):
        return f"<!--{value}-->" if name == _COMMENT else escape(str(value), quote=False)
    tag = _local(name)
    attributes = "".join(f' {_local(key[1:])}="{escape(str(value[key]))}"' for key in value if key.startswith("@"))
    children = {key: each if isinstance(each, list) else [each] for key, each in value.items() if key[:1] != "@"}
    order = value.order if isinstance(value, Element) else []
    if Counter(order) != {key: len(each) for key, each in children.items()}:
        order = [key for key, each in children.items() for _ in each]
    remaining = {key: iter(each) for key, each in children.items()}
    inner = "".join(as_markup(key, next(remaining[key])) for key in order)
    return f"<{tag}{attributes}>{inner}</{tag}>" if inner else f"<{tag}{attributes}/>"


def _local(name: str) -> str:
    return name.rpartition("}")[2]

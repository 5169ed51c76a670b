"""What a service says in an answer that reports an error, as one short line."""

from tapedeck.content.value_tree import Blob
from tapedeck.content.view import View
from tapedeck.model.exchange import Response

_LONGEST = 200
_NOT_SHOWN = frozenset({"script", "style"})


def error_text(response: Response) -> str:
    """A short body is given as it is. Of a page or a long body, only the text is."""
    if response.status < 400:
        return ""
    view, text = View(response), " ".join(response.body.decode(errors="replace").split())
    if len(text) > _LONGEST or "/" in view.tree or not text.isprintable():
        leaves = (leaf for leaf in view.leaves if leaf.path[0] not in ("status", "header") and not leaf.holds_document)
        shown = (leaf for leaf in leaves if not str(leaf.path[-1]).startswith("@") and _NOT_SHOWN.isdisjoint(leaf.path))
        words = (leaf.value for leaf in shown if isinstance(leaf.value, str) and not isinstance(leaf.value, Blob))
        text = " · ".join(dict.fromkeys(filter(None, (" ".join(each.split()) for each in words))))
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 1]}…"

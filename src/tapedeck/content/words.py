"""What names and values look like. These tests are hints: none of them alone ever excuses a difference."""

import re
from functools import lru_cache

UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_RUN = re.compile(r"[A-Za-z0-9]+")
_KIND_CHANGE = re.compile(r"(?=[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z]|[A-Z]{2}[a-z])")
_PLAIN_SEGMENT = re.compile(r"[A-Za-z][a-z]*(?:[-_][a-z]+|[A-Z][a-z]{2,})*")
_ID_WORDS = frozenset({"id", "ids", "uuid", "guid", "uid", "iid", "pk", "number", "no"})
_WRAPPERS = frozenset({
    "data", "result", "item", "node", "edge", "body", "response", "request", "payload", "attribute", "value",
    "variable", "input", "param", "argument", "content", "envelope", "row", "path", "query", "line", "text",
})  # fmt: skip


@lru_cache(maxsize=16384)
def words(name: str) -> tuple[str, ...]:
    """The lower-case words of a name in any casing: `X-APIKey2` is x, api, key."""
    return tuple(word.lower() for word in _WORD.findall(name))


def singular(word: str) -> str:
    if word.endswith("ies"):
        return word[:-3] + "y"
    return word.removesuffix("es") if word.endswith(("sses", "xes")) else re.sub(r"(?<=.[^s])s$", "", word)


def names_an_id(label: str) -> bool:
    parts = words(label)
    return bool(parts) and parts[-1] in _ID_WORDS


@lru_cache(maxsize=16384)
def noun(name: str) -> str:
    """The thing that a name speaks of: `order` for `orders`, `orderId` and `CreateOrderResponse`."""
    parts = words(name)
    end = next((at for at, word in enumerate(parts) if at and word in _ID_WORDS), len(parts))  # `group__id__exact`
    nouns = [word for word in map(singular, parts[:end]) if word not in _ID_WORDS and word not in _WRAPPERS]
    return nouns[-1] if nouns else ""


def resource_of(target: str) -> str:
    """The noun of the last plain word in a request's path or a route: `token` for `/users/7/tokens/3`."""
    for segment in reversed(re.split(r"[/ ]", target.partition("?")[0])):
        stem = segment.partition(".")[0]
        if _PLAIN_SEGMENT.fullmatch(stem):
            return noun(stem) or singular(stem.lower())
    return ""


def looks_generated(text: str) -> bool:
    """Whether text reads like something that a machine drew: a UUID, a hash, a run of mixed letters and digits."""
    if len(text) < 6 or " " in text:
        return False
    if UUID.search(text):
        return True
    return any(len(run) >= 6 and _is_jumbled(run) for run in _RUN.findall(text))


def _is_jumbled(run: str) -> bool:
    changes = len(_KIND_CHANGE.findall(run))
    if run.isalpha():
        return changes * 4 > len(run) or (len(run) >= 32 and not changes)
    return changes >= 2 or (changes == 1 and re.fullmatch(r"[0-9a-f]+", run) is not None)

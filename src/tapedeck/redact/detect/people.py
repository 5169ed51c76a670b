"""Detect a person's name or IP address by the text around it, and tell a person's field from a thing's."""

import re
from collections.abc import Iterator
from functools import lru_cache

from tapedeck.content.names_and_ids import singular, split_words
from tapedeck.redact.detect.by_shape import EMAIL, TextDetection
from tapedeck.redact.text.ip_addresses import IP_ADDRESS, is_public_address
from tapedeck.redact.text.person_names import (
    PARTICLES,
    initials,
    is_full_name,
    is_name,
    is_telling,
    name_spellings,
    names_no_person,
)

_THINGS = frozenset({
    "app", "application", "board", "bot", "branch", "brand", "bucket", "business", "calendar", "campaign", "carrier",
    "category", "channel", "choice", "cidr", "cluster", "collection", "column", "company", "country", "course",
    "currency", "dashboard", "database", "dataset", "department", "destination", "dns", "domain", "feature", "field",
    "file", "folder", "gateway", "group", "host", "instance", "integration", "interface", "item", "label", "language",
    "machine", "mailbox", "merchant", "method", "metric", "model", "network", "node", "office", "option", "org",
    "organisation", "organization", "package", "permission", "plan", "plugin", "pod", "policy", "product", "project",
    "provider", "proxy", "queue", "rate", "region", "repo", "repository", "role", "room", "server", "service",
    "setting", "shop", "site", "status", "store", "tag", "team", "template", "tenant", "theme", "type", "upstream",
    "variant", "vm", "warehouse", "workspace", "zone",
})  # fmt: skip
FIELDS_OF_THINGS = frozenset({"sku", "price", "hostname", "redirect_uris", "grant_types", "client_secret"})
_FIELD_WORDS = frozenset({"display", "name", "ip", "ipv", "address", "addr", "postal", "post", "zip", "code", "public"})
WRAPPERS = frozenset(
    {"data", "item", "result", "value", "node", "edge", "attribute", "row", "record", "property", "set"}
)

_NAME_WORD = r"[^\W\d_](?:[^\W\d_]|['’.-])*+"
_WORDS_BEFORE = re.compile(rf"(?<![\w@.-])(?:{_NAME_WORD} ){{0,6}}{_NAME_WORD}(?= ?\Z)")
_QUOTED_BEFORE = re.compile(r'"([^"\n]{2,80})" ?\Z')
_BRACKETED_ADDRESS = re.compile(rf"[<(](?:mailto:)?({EMAIL.pattern})[>)]")
_NAME_AFTER_ADDRESS = re.compile(r"@[\w.-]{3,80}+ \(([^()\n]{3,80})\)")
_FIELD_START = re.compile(r"(?:^|[\n:,;] ?)\Z")
_SALUTATION = re.compile(r"Dear ((?:[^\W\d_a-z][^\W\d_]++[ -]){1,3}[^\W\d_a-z][^\W\d_]++)(?=[,!:\n]|$)")
_CLIENT_ADDRESS = re.compile(rf"(?:from|IP|ip|IP address|\" for) ({IP_ADDRESS.pattern})", re.ASCII)
_ACCESS_LOG = re.compile(rf"^({IP_ADDRESS.pattern}) - \S++ \[", re.ASCII | re.MULTILINE)
_NEARBY = 100
"""A name is looked for this far before an address, which bounds the cost of each address."""
_LONGEST_ABBREVIATION = 3
"""A word of this length with a full stop, such as `Dr.`, does not end a sentence."""


@lru_cache(maxsize=4096)
def belongs_to_a_thing(labels: tuple[str, ...], resource: str = "") -> bool:
    """Whether a field describes a product, a server or the like. The nearest noun decides, and the route's is last."""
    for depth, label in enumerate(reversed(labels)):
        ignored = _FIELD_WORDS | WRAPPERS if depth else _FIELD_WORDS
        words = split_words(label)
        if words[-2:] == ("remote", "host"):  # CGI's name for the client
            continue
        nouns = [word for word in words if singular(word) not in ignored]
        if nouns:
            nearest = nouns[-1]
            return nearest in _THINGS or singular(nearest) in _THINGS
    return resource in _THINGS


def is_name_of(name: str, address: str) -> bool:
    """Whether an e-mail address was made from a word of this name, or from its initials."""
    local_part, _, _ = address.lower().partition("@")
    letters = initials(name.lower().split())
    if len(letters) > 1 and local_part.rstrip("0123456789") == letters:
        return True
    words = re.findall(r"\w+", " ".join(name_spellings(name)))
    return any(is_telling(word) and word in local_part for word in words)


def detect_people_in_text(text: str) -> Iterator[TextDetection]:
    """Find `Name <address>`, `Name (address)`, `address (Name)`, `Dear First Last,` and a visitor's IP address."""
    if "@" in text:
        yield from _find_names_beside_addresses(text)
    if "Dear " in text:
        for match in _SALUTATION.finditer(text):
            if is_full_name(match[1]) and any(map(is_telling, match[1].lower().split())):
                yield TextDetection(*match.span(1), "personal", "name")
    if "from " in text or "IP " in text or "ip " in text or '" for ' in text:
        yield from _find_visitors(_CLIENT_ADDRESS, text)
    if " - " in text:
        yield from _find_visitors(_ACCESS_LOG, text)


def _find_visitors(pattern: re.Pattern[str], text: str) -> Iterator[TextDetection]:
    for match in pattern.finditer(text):
        if is_public_address(match[1]):
            yield TextDetection(*match.span(1), "personal", "ip")


def _find_names_beside_addresses(text: str) -> Iterator[TextDetection]:
    for address in _BRACKETED_ADDRESS.finditer(text):
        if span := _name_before(address):
            yield TextDetection(*span, "personal", "name")
    for match in _NAME_AFTER_ADDRESS.finditer(text):
        before = text[max(match.start() - _NEARBY, 0) : match.start()]
        _, _, local_part = before.rpartition(" ")
        name = match[1]
        if is_name(name) and is_name_of(name, local_part):
            yield TextDetection(*match.span(1), "personal", "name")


def _name_before(bracketed: re.Match[str]) -> tuple[int, int] | None:
    """The start and end of the name before an e-mail address in brackets."""
    text = bracketed.string
    address = bracketed[1]
    end = bracketed.start()
    start = max(end - _NEARBY, 0)
    if quoted := _QUOTED_BEFORE.search(text, start, end):
        return quoted.span(1) if is_name(quoted[1]) else None
    phrase = _WORDS_BEFORE.search(text, start, end)
    if not phrase:
        return None
    is_mailbox = bracketed[0].startswith("<")
    starts_field = _FIELD_START.search(text, max(phrase.start() - len(": "), 0), phrase.start())
    if is_mailbox and starts_field and is_full_name(phrase[0]):
        return phrase.span()
    name = _name_at_end(phrase[0].split(), address)
    if not is_name(name):
        return None
    if is_mailbox or " " in name or is_name_of(name, address):
        return phrase.end() - len(name), phrase.end()
    return None


def _name_at_end(words: list[str], address: str) -> str:
    """The words at the end of a phrase that are a name."""
    start = len(words)
    while start > 0 and _is_part_of_name(words, start - 1, address):
        start -= 1
    return " ".join(words[start:])


def _is_part_of_name(words: list[str], position: int, address: str) -> bool:
    """Whether a word is capitalized, is in the address, or is a particle or beside one in a lower-case name."""
    word = words[position]
    ends_a_sentence = word.endswith(".") and len(word) > _LONGEST_ABBREVIATION
    if ends_a_sentence or names_no_person(word):
        return False
    if word[0].isupper() or word in PARTICLES:
        return True
    neighbours = words[max(position - 1, 0) : position + 2]
    if words[-1].islower() and not PARTICLES.isdisjoint(neighbours):
        return True
    return word in re.split(r"[\W_]", address) or is_name_of(word, address)

"""Detect a person's name or IP address by the text around it, and tell a person's field from a thing's."""

import re
from collections.abc import Iterator
from functools import lru_cache

from tapedeck.content.names_and_ids import singular, split_words
from tapedeck.redact.detect.by_shape import EMAIL, TextDetection
from tapedeck.redact.text.ip_addresses import IP_ADDRESS, is_public_address
from tapedeck.redact.text.person_names import (
    PARTICLES,
    is_full_name,
    is_name,
    is_telling,
    name_spellings,
    names_no_person,
)

_THINGS = frozenset({
    "app", "application", "board", "bot", "branch", "brand", "bucket", "calendar", "campaign", "carrier", "category",
    "channel", "cidr", "cluster", "collection", "column", "company", "country", "currency", "dashboard", "database",
    "dataset", "department", "destination", "dns", "domain", "feature", "field", "file", "folder", "gateway", "group",
    "host", "instance", "integration", "interface", "item", "label", "language", "machine", "merchant", "method",
    "metric", "model", "network", "node", "office", "option", "org", "organisation", "organization", "package",
    "permission", "plan", "plugin", "pod", "policy", "product", "project", "provider", "proxy", "queue", "rate",
    "region", "repo", "repository", "role", "room", "server", "service", "setting", "shop", "site", "status", "store",
    "tag", "team", "template", "tenant", "theme", "type", "upstream", "variant", "vm", "warehouse", "workspace", "zone",
})  # fmt: skip
FIELDS_OF_THINGS = frozenset({"sku", "price", "hostname", "redirect_uris", "grant_types", "client_secret"})
_FIELD_WORDS = frozenset({"display", "name", "ip", "ipv", "address", "addr", "postal", "post", "zip", "code", "public"})
_WRAPPERS = frozenset({"data", "item", "result", "value", "node", "edge", "attribute", "row", "property", "set"})

_NAME_WORD = r"[^\W\d_](?:[^\W\d_]|['’.-])*+"
_WORDS_BEFORE = re.compile(rf"(?<![\w@.-])(?:{_NAME_WORD} ){{0,6}}{_NAME_WORD}(?= ?\Z)")
_QUOTED_BEFORE = re.compile(r'"([^"\n]{2,80})" ?\Z')
_BRACKETED_ADDRESS = re.compile(rf"[<(](?:mailto:)?({EMAIL.pattern})[>)]")
_NAME_AFTER_ADDRESS = re.compile(r"@[\w.-]{3,80}+ \(([^()\n]{3,80})\)")
_FIELD_START = re.compile(r"(?:^|[\n:,;] ?)\Z")
_SALUTATION = re.compile(r"Dear ((?:[^\W\d_a-z][^\W\d_]++[ -]){1,3}[^\W\d_a-z][^\W\d_]++)(?=[,!:\n]|$)")
_CLIENT_ADDRESS = re.compile(rf"(?:from|IP|ip|IP address) ({IP_ADDRESS.pattern})", re.ASCII)
_ACCESS_LOG = re.compile(rf"^({IP_ADDRESS.pattern}) - \S++ \[", re.ASCII | re.MULTILINE)
_NEARBY = 100


@lru_cache(maxsize=4096)
def belongs_to_a_thing(labels: tuple[str, ...], resource: str = "") -> bool:
    """Whether a field describes a product, a server or the like. The nearest noun decides, and the route's is last."""
    for depth, label in enumerate(reversed(labels)):
        ignored = _FIELD_WORDS | _WRAPPERS if depth else _FIELD_WORDS
        nouns = [word for word in split_words(label) if singular(word) not in ignored]
        if nouns:
            return nouns[-1] in _THINGS or singular(nouns[-1]) in _THINGS
    return resource in _THINGS


def is_name_of(name: str, address: str) -> bool:
    """Whether an e-mail address was made from a word of this name."""
    local = address.lower().partition("@")[0]
    words = re.findall(r"\w+", " ".join(name_spellings(name)))
    return any(is_telling(word) and word in local for word in words)


def detect_people_in_text(text: str) -> Iterator[TextDetection]:
    """Find `Name <address>`, `Name (address)`, `address (Name)`, `Dear First Last,` and a visitor's IP address."""
    if "@" in text:
        yield from _find_names_beside_addresses(text)
    if "Dear " in text:
        for match in _SALUTATION.finditer(text):
            if is_full_name(match[1]) and any(map(is_telling, match[1].lower().split())):
                yield TextDetection(*match.span(1), "personal", "name")
    for pattern, signs in ((_CLIENT_ADDRESS, ("from ", "IP ", "ip ")), (_ACCESS_LOG, (" - ",))):
        for match in pattern.finditer(text) if any(sign in text for sign in signs) else ():
            if is_public_address(match[1]):
                yield TextDetection(*match.span(1), "personal", "ip")


def _find_names_beside_addresses(text: str) -> Iterator[TextDetection]:
    for address in _BRACKETED_ADDRESS.finditer(text):
        if span := _name_before(address):
            yield TextDetection(*span, "personal", "name")
    for match in _NAME_AFTER_ADDRESS.finditer(text):
        local = text[max(match.start() - _NEARBY, 0) : match.start()].rpartition(" ")[2]
        if is_name(match[1]) and is_name_of(match[1], local):
            yield TextDetection(*match.span(1), "personal", "name")


def _name_before(address: re.Match[str]) -> tuple[int, int] | None:
    text, nearby = address.string, (max(address.start() - _NEARBY, 0), address.start())
    if quoted := _QUOTED_BEFORE.search(text, *nearby):
        return quoted.span(1) if is_name(quoted[1]) else None
    if not (before := _WORDS_BEFORE.search(text, *nearby)):
        return None
    is_mailbox = address[0].startswith("<")
    starts_field = _FIELD_START.search(text, max(before.start() - 2, 0), before.start())
    if is_mailbox and starts_field and is_full_name(before[0]):
        return before.span()
    name = _name_at_end(before[0].split(), address[1])
    if is_name(name) and (is_mailbox or " " in name or is_name_of(name, address[1])):
        return before.end() - len(name), before.end()
    return None


def _name_at_end(words: list[str], address: str) -> str:
    """The words at the end of a phrase that are a name: capitalized ones, those of the address, and particles."""
    name: list[str] = []
    for at, word in reversed(list(enumerate(words))):
        is_by_a_particle = not PARTICLES.isdisjoint(words[max(at - 1, 0) : at + 2]) and words[-1].islower()
        ends_a_sentence = word.endswith(".") and len(word) > 3
        is_in_address = word in re.split(r"[\W_]", address) or is_name_of(word, address)
        is_name_word = word[0].isupper() or word in PARTICLES or is_by_a_particle or is_in_address
        if ends_a_sentence or names_no_person(word) or not is_name_word:
            break
        name.insert(0, word)
    return " ".join(name)

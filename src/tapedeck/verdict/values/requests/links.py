"""Find the links on a tape: each value that a request took from an earlier response, or from a mail or another call.

A value that the client sent before any response held it is the client's own, and is never linked. The tape is read
twice, so that only the values which some request uses are remembered.
"""

import re
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from tapedeck.content.address import Layer, ValuePath, count_layers, format_address, outermost_path
from tapedeck.content.names_and_ids import (
    in_url_path,
    is_id_name,
    is_id_position,
    main_noun,
    possible_resources,
    resource_of_field,
    resource_of_route,
)
from tapedeck.content.view import Leaf
from tapedeck.verdict.values.parts.candidates import Candidate, in_cookie, looks_service_generated, wanted_pieces
from tapedeck.verdict.values.requests.sent_linker import SentLinker
from tapedeck.verdict.values.requests.sent_links import SentValue
from tapedeck.verdict.values.requests.tape_step import TapeLink, TapeStep

_HASH = re.compile(r"[0-9a-f]{7,}")
_PREFIX = 7
_KEY_LENGTH = 22
_VALIDATORS = {
    "if-match": "etag", "if-none-match": "etag", "if-modified-since": "last-modified",
    "if-unmodified-since": "last-modified", "if-range": "etag",
}  # fmt: skip
_ROLES = frozenset({"", "parent", "source", "target", "from", "to"})
_MOST_OF_ONE_NUMBER = 16  # how many resources with one number are remembered, such as issue 1 of several projects


class _Offer(Struct, frozen=True, gc=False):
    seq: int
    path: ValuePath
    text: str
    target: str
    """The path of the request that it answered."""
    holder: str
    """For a small number, the whole value that it is in."""


def wanted_values(step: TapeStep) -> list[str]:
    """For the first pass over a tape: the `short_key` of each value that the request could have from a response."""
    wanted = []
    for use in step.uses:
        wanted.append(short_key(use.text))
        if _HASH.fullmatch(use.text):
            wanted.append(use.text[:_PREFIX])
        if use.leaf.path[0] == "path":
            wanted.append(_as_segment(use.text))
        elif use.leaf.path[0] != "header" and not step.writes:
            wanted.append(_as_parameter(step.path, use.text))
    wanted += [short_key(text) for _, text in step.credentials_sent()]
    return wanted


def _as_segment(text: str) -> str:
    return f"/{short_key(text)}"


def _as_parameter(path: str, text: str) -> str:
    return f"{short_key(path)}?{short_key(text)}"


def short_key(text: str) -> str:
    """The end of a value, as its key in a set of millions. A collision only makes reduction keep a value too many."""
    return text[-_KEY_LENGTH:]


class Offers(NamedTuple):
    """The values of a response that some request may have taken."""

    values: list[Candidate]
    """The most direct place comes first."""
    keys: list[Candidate]
    """The numbers that a POST may have handed out, whatever their names."""
    sent: Sequence[SentValue] = ()
    """What the step made the service send to others."""


def wanted_sent_values(values: Iterable[SentValue], wanted: Container[str]) -> list[SentValue]:
    return [value for value in values if short_key(value.text) in wanted]


def wanted_offers(step: TapeStep, wanted: Container[str], sent: Sequence[SentValue] = ()) -> Offers:
    """For the second pass over a tape."""

    def is_wanted(text: str) -> bool:
        return text[-_KEY_LENGTH:] in wanted or text[:_PREFIX] in wanted

    found = []
    for each in step.offers:
        if is_wanted(each.text):
            found.append(each)
        if each.text == each.leaf.value and not each.resource:
            found += wanted_pieces(each, is_wanted)
    offers = Offers([], [], sent)
    for each in found:
        if _is_offered(each, step) or _is_used_as_a_key(each, step, wanted):
            offers.values.append(each)
        if _may_be_a_key(each, step):
            offers.keys.append(each)
    offers.values.sort(key=_indirectness)
    return offers


def _is_offered(candidate: Candidate, step: TapeStep) -> bool:
    is_change = step.is_successful_write
    is_bare = is_change and candidate.resource and candidate.leaf.labels in (("result",), ("data",))  # `{"result": 41}`
    if is_bare or candidate.text in step.surrogates or in_cookie(candidate.leaf.path):
        return True
    return looks_service_generated(candidate, is_change)


def _is_used_as_a_key(candidate: Candidate, step: TapeStep, wanted: Container[str]) -> bool:
    """Whether requests use a text as they would a slug that a write made, or a cursor that a read gave."""
    path = candidate.leaf.path
    is_in_list = path[0] == "$" and any(isinstance(each, int) for each in outermost_path(path))
    if candidate.resource or not candidate.whole or is_in_list or path[:2] == ("/", "html"):
        return False
    if step.is_successful_write:
        return _as_segment(candidate.text) in wanted and not in_url_path(path)
    return _as_parameter(step.path, candidate.text) in wanted


def _may_be_a_key(candidate: Candidate, step: TapeStep) -> bool:
    """Whether it is a number in the answer to a POST, under any name, and outside any list."""
    path = candidate.leaf.path
    is_field = path[0] == "$" and all(isinstance(each, str) for each in path)
    is_made = step.is_successful_write and step.exchange.request.method == "POST"
    return is_made and is_field and bool(candidate.resource) and candidate.whole


class Linker:
    """Finds the links of each step. Call `add` for each in order, with its `wanted_offers`."""

    def __init__(self) -> None:
        self._clients_own: set[int] = set()
        """The hash of each resource and text that a client sent first. A long tape has too many tokens to keep."""
        self._served: set[tuple[str, str]] = set()
        """The resource and number of each id in a request that succeeded. Such a thing existed by then."""
        self._first: dict[str, _Offer] = {}
        self._latest: dict[tuple[str, ...], _Offer] = {}
        self._hashes: dict[str, _Offer] = {}
        self._numbers: dict[tuple[str, str], tuple[_Offer, ...]] = {}
        self._created: dict[str, _Offer] = {}
        self._made: set[tuple[str, str]] = set()
        self._handed_out: dict[tuple[str, str], dict[ValuePath, _Offer]] = {}
        """By the path of a POST and a number, the fields of its answers that had the number."""
        self._repeating: set[tuple[str, ValuePath]] = set()
        """The path of a POST and a field that had one number twice, and so is no key."""
        self._sent = SentLinker()

    def add(self, step: TapeStep, offers: Offers) -> list[TapeLink]:
        links, own = self._uses(step)
        links += self._sent.links_of(step, links)
        self._clients_own |= own
        if offers.sent:
            self._sent.remember(step, offers.sent, links, self._clients_own)
        if step.exchange.response.status < 400:
            self._served.update((use.resource, use.text) for use in step.uses if use.resource)
        if offers.keys:
            self._remember_keys(step, offers.keys)
        if offers.values:
            self._remember(step, offers.values)
        return links

    def _uses(self, step: TapeStep) -> tuple[list[TapeLink], set[int]]:
        links: list[TapeLink] = []
        own: set[int] = set()
        taken: dict[ValuePath, list[str]] = {}
        for use in step.uses:
            path = use.leaf.path
            if (taken and _is_taken(use, taken)) or (path[4:] == ("name",) and in_cookie(path)):
                continue
            is_secret = use.text in step.surrogates
            if is_secret and step.is_clients_personal_value(path, use.text):
                continue
            offer = self._number(use, step.path) if use.resource else self._text(use, step.path, is_secret)
            if offer:
                text = offer.holder if offer.holder == use.leaf.value else use.text  # a slug is one value
                taken.setdefault(path, []).append(text)
                links.append(TapeLink(format_address(path), text, offer.seq, format_address(offer.path)))
                links += _cookie_name(use.leaf, offer)
            else:
                own.add(hash((use.resource, use.text)))
        return links, own

    def _text(self, use: Candidate, target: str, is_secret: bool) -> _Offer | None:
        """The producer of a text: the first answer with an id, or the last with a validator, token or cookie."""
        label = _label(use.leaf)
        if validator := _VALIDATORS.get(label):
            offer = self._latest.get((use.text, validator, target)) or self._latest.get((use.text, validator))
        else:
            offer = self._latest.get((use.text, label)) if is_secret or in_cookie(use.leaf.path) else None
        offer = offer or self._first.get(use.text)
        if not offer and _HASH.fullmatch(use.text) and hash(("", use.text)) not in self._clients_own:
            longer = self._hashes.get(use.text[:_PREFIX])
            return longer if longer and longer.text.startswith(use.text) else None
        return offer

    def _number(self, use: Candidate, target: str) -> _Offer | None:
        """The producer of a small number: the one that made it under this request's own path, or else the latest."""
        known = (self._numbers.get((owner, use.text)) for owner in possible_resources(use.resource, use.leaf.label))
        if offers := next(filter(None, known), None):
            nearest = max(reversed(offers), key=lambda offer: target.startswith(offer.target)).seq
            wants_path = in_url_path(use.leaf.path)
            return min(
                (o for o in offers if o.seq == nearest), key=lambda offer: _number_sort_key(offer, use, wants_path)
            )
        if use.leaf.path[0] == "path":
            return self._key_in_path(use, target)
        unnamed = main_noun(use.leaf.label) in _ROLES and not in_url_path(use.leaf.path)
        return self._created.get(use.text) if unnamed and is_id_name(use.leaf.label) else None

    def _key_in_path(self, use: Candidate, target: str) -> _Offer | None:
        """The field, whatever its name, in which a POST to `/tickets` handed out the number in `/tickets/41`."""
        position = use.leaf.path[1]
        assert isinstance(position, int)
        collection = "/".join(target.split("/")[: position + 1])
        for path, offer in self._handed_out.get((collection, use.text), {}).items():
            if (collection, path) not in self._repeating:
                return offer
        return None

    def _remember_keys(self, step: TapeStep, offers: list[Candidate]) -> None:
        collection = step.path.rstrip("/")
        for each in offers:
            if (each.resource, each.text) in self._served:
                continue
            fields = self._handed_out.setdefault((collection, each.text), {})
            if each.leaf.path in fields and fields[each.leaf.path].seq != step.seq:
                self._repeating.add((collection, each.leaf.path))
            fields[each.leaf.path] = _Offer(step.seq, each.leaf.path, each.text, step.path, each.text)

    def _remember(self, step: TapeStep, offers: list[Candidate]) -> None:
        is_change = step.is_successful_write
        just_sent = {(use.resource, use.text) for use in step.uses}
        known = {(c.resource, c.text) for c in offers if c.resource and (c.resource, c.text) in self._numbers}
        for each in offers:
            holder = str(each.leaf.value) if each.resource else ""
            offer = _Offer(step.seq, each.leaf.path, each.text, step.path, holder)
            key = each.resource, each.text
            existed = key in known or key in self._served
            if not each.resource:
                self._offer_text(each, offer, each.text in step.surrogates)
            elif is_change and key not in just_sent and _is_its_subject(each, step, is_known=existed):
                self._add_number(key, offer)  # a number can be made again, by another parent or after a delete
                self._created[each.text] = offer
                self._made.add(key)
            elif hash(key) in self._clients_own or key in just_sent:
                continue
            elif key not in known or (key not in self._made and self._lists_anew(key, offer, step)):
                self._add_number(key, offer)

    def _lists_anew(self, key: tuple[str, str], offer: _Offer, step: TapeStep) -> bool:
        """Whether a read at another path lists this number again. Under another parent, it names another thing."""
        is_own_list = not step.writes and resource_of_field((), step.route) == key[0]
        return is_own_list and all(each.target != offer.target or each.seq == offer.seq for each in self._numbers[key])

    def _add_number(self, key: tuple[str, str], offer: _Offer) -> None:
        self._numbers[key] = (*self._numbers.get(key, ()), offer)[-_MOST_OF_ONE_NUMBER:]

    def _offer_text(self, candidate: Candidate, offer: _Offer, is_secret: bool) -> None:
        label = _label(candidate.leaf)
        cookie = in_cookie(offer.path)
        if hash(("", offer.text)) in self._clients_own or (cookie and "value" not in offer.path):
            return
        validator = label in _VALIDATORS.values()
        keys: list[tuple[str, ...]] = [(offer.text, label)] if validator or cookie or is_secret else []
        for key in [*keys, (offer.text, label, offer.target)] if validator else keys:
            if key not in self._latest or self._latest[key].seq != offer.seq:
                self._latest[key] = offer
        if not cookie or len(offer.text) >= 8:
            self._first.setdefault(offer.text, offer)
        if _HASH.fullmatch(offer.text):
            self._hashes.setdefault(offer.text[:_PREFIX], offer)


def _is_taken(use: Candidate, taken: dict[ValuePath, list[str]]) -> bool:
    """Whether it lies within a value that is linked already."""
    path = use.leaf.path
    outer = (path[:i] for i, each in enumerate(path) if isinstance(each, Layer))
    beside = (text for text in taken.get(path, ()) if text == use.text or not (use.resource and text.isdigit()))
    return any(map(taken.get, outer)) or any(use.text in text for text in beside)


def _label(leaf: Leaf) -> str:
    return f"cookie {leaf.label}" if in_cookie(leaf.path) else leaf.label.lower()


def _indirectness(candidate: Candidate) -> tuple[bool, int, bool]:
    """A sort key that puts a value's most direct place first, since that is the likeliest to survive a refactor."""
    path = candidate.leaf.path
    return not candidate.whole, count_layers(path), path[0] == "header"


def _is_its_subject(candidate: Candidate, step: TapeStep, *, is_known: bool) -> bool:
    """Whether a number names what a write made, and not what its path named or an older thing that it refers to."""
    path = candidate.leaf.path
    is_reference = any(map(main_noun, candidate.leaf.labels)) and not in_url_path(path)
    if is_known and is_reference and candidate.resource != resource_of_route(step.route):
        return False
    shallow = len(candidate.leaf.labels) <= 3 or in_url_path(path) or path[0] == "/"
    return step.exchange.request.method == "POST" and shallow and candidate.text not in step.path.split("/")[-1:]


def _number_sort_key(offer: _Offer, use: Candidate, wants_path: bool) -> tuple[bool, bool]:
    """Ranks the places of a number, since an `id` and a `number` may be equal by chance. A path prefers a URL's."""
    is_id = str(offer.path[-1]).lower().endswith("id") or not is_id_position(offer.path, str(offer.path[-1]))
    if wants_path:
        return not in_url_path(offer.path), is_id
    return in_url_path(offer.path), is_id == use.leaf.label.lower().endswith("number")


def _cookie_name(leaf: Leaf, offer: _Offer) -> list[TapeLink]:
    """A link for a cookie's name if it has digits, since the name may be generated too, as from the port."""
    from_cookie = in_cookie(leaf.path) and in_cookie(offer.path) and leaf.path[-1] == offer.path[-1] == "value"
    if not from_cookie or not any(map(str.isdigit, leaf.label)):
        return []
    at, address = (format_address((*path[:-1], "name")) for path in (leaf.path, offer.path))
    return [TapeLink(at, leaf.label, offer.seq, address)]

"""Propose the links that names and looks do not show: any value that a response gave before a request carried it.

Calibration settles each link. One whose value varies between runs stays, and so does a key that a write hands out.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from msgspec.structs import replace

from tapedeck.content.address import BODY_ROOTS, ValuePath, format_address, lies_within, parse_address
from tapedeck.content.names_and_ids import split_words
from tapedeck.content.view import Leaf, View
from tapedeck.model.suite import Case, Link, Noise
from tapedeck.verdict.values.noise.explanations.derived import DERIVATIONS, DIGEST_LENGTHS, derive
from tapedeck.verdict.values.parts.candidates import SHORTEST_PLAIN_NUMBER, find_keys, find_plain_values, is_distinct
from tapedeck.verdict.values.parts.holes import noise_around
from tapedeck.verdict.values.requests.sent_links import is_from_effect, source_of
from tapedeck.verdict.values.requests.tape_step import TapeLink, TapeStep

_SHORTEST_KEY = 3
"""A shorter number is equal to some other by chance, so only a path links it, or a name."""
_SHORTEST_DIGESTED = 8
_MOST_HOLDERS = 2
"""A value that more things have in one field, such as a status, names none of them."""

type _Use = tuple[ValuePath, str]


def propose_links(steps: Sequence[TapeStep], known: Mapping[int, Sequence[TapeLink]]) -> dict[int, list[TapeLink]]:
    """By seq, the tentative links for those values of each request that have no known link."""
    uses = {step.seq: list(_unlinked_values(step, known[step.seq])) for step in steps}
    keys = {step.seq: find_keys(step.request) for step in steps}
    sent = {}
    for seq, in_request in uses.items():
        sent[seq] = {text for _, text in in_request} | {key.value for key in keys[seq]}
    offers = _Offers(set().union(*sent.values()))
    proposed = {}
    for step in steps:
        proposed[step.seq] = list(_links_of(uses[step.seq], offers.links))
        offers.clients_own |= {text for text in sent[step.seq] if text not in offers.links}
        offers.add(step)
    shared = offers.shared_values()
    writes = {step.seq for step in steps if step.writes}
    handed_out = {text: link for text, link in offers.links.items() if link.producer in writes and text not in shared}
    links = {}
    for seq, found in proposed.items():
        links[seq] = [link for text, link in found if text not in shared]
        links[seq] += _links_of_keys(keys[seq], [*known[seq], *links[seq]], handed_out)
    return links


class _Offers:
    """The first answer that gave each value which some request uses."""

    def __init__(self, wanted: set[str]) -> None:
        self._wanted = wanted
        self._wants_digests = any(len(text) in DIGEST_LENGTHS for text in wanted)
        self._holders: defaultdict[tuple[str, str, str], set[tuple[int, ValuePath]]] = defaultdict(set)
        self.clients_own: set[str] = set()
        self.links: dict[str, TapeLink] = {}

    def add(self, step: TapeStep) -> None:
        if not self._wanted:
            return
        is_maker = step.is_successful_write and step.exchange.request.method == "POST"
        values = list(find_plain_values(step.response))
        if is_maker:
            values += _short_numbers(step.response)
        for leaf, text in values:
            if text in self.clients_own:
                continue
            if text in self._wanted:
                self.links.setdefault(text, TapeLink("", text, step.seq, format_address(leaf.path), tentative=True))
                field = text, step.route, format_address(leaf.path, general=True)
                self._holders[field].add((step.seq if is_maker else 0, leaf.path))
            if self._wants_digests and text == str(leaf.value) and len(text) >= _SHORTEST_DIGESTED:
                self._add_digests(step, leaf)

    def _add_digests(self, step: TapeStep, leaf: Leaf) -> None:
        for derivation in DERIVATIONS:
            digest = derive(derivation, str(leaf.value))
            if digest in self._wanted and digest not in self.clients_own:
                link = TapeLink("", digest, step.seq, format_address(leaf.path), derivation=derivation)
                self.links.setdefault(digest, link)

    def shared_values(self) -> set[str]:
        return {text for (text, _, _), holders in self._holders.items() if len(holders) > _MOST_HOLDERS}


def _short_numbers(view: View[Any]) -> Iterator[tuple[Leaf, str]]:
    """The numbers that are too short for `find_plain_values`, and long enough to be keys."""
    for leaf in view.leaves:
        text = str(leaf.value)
        if (
            leaf.path[0] not in ("status", "header")
            and text.isdigit()
            and _SHORTEST_KEY <= len(text) < SHORTEST_PLAIN_NUMBER
        ):
            yield leaf, text


def _unlinked_values(step: TapeStep, known: Sequence[TapeLink]) -> Iterator[_Use]:
    linked = {parse_address(link.at) for link in known}
    for leaf, text in chain(find_plain_values(step.request), _short_numbers(step.request)):
        is_own = step.is_signed_anew(leaf.path) or step.is_clients_personal_value(leaf.path, str(leaf.value))
        if not is_own and not lies_within(leaf.path, linked):
            yield leaf.path, text


def _links_of(uses: Sequence[_Use], offers: Mapping[str, TapeLink]) -> Iterator[tuple[str, TapeLink]]:
    """Each used text that an answer offered, with its link. The words of a linked value get no links of their own."""
    taken: defaultdict[ValuePath, list[str]] = defaultdict(list)
    for path, text in uses:
        if text in offers and not any(text in longer for longer in taken[path]):
            taken[path].append(text)
            _, _, after_name = text.partition(f"{path[-1]}=")
            is_named_number = text.startswith(f"{path[-1]}=") and after_name.isdigit()
            yield text, replace(offers[text], at=format_address(path), text=after_name if is_named_number else text)


def _links_of_keys(keys: Iterable[Leaf], own: Sequence[TapeLink], handed_out: Mapping[str, TapeLink]) -> list[TapeLink]:
    """The name of a field follows a value that a write handed out, or that is linked in the same request."""
    in_request = {link.text: link for link in own if not link.at.startswith("header")}
    taken = {(link.at, link.text) for link in own}
    links = []
    for key in keys:
        source = in_request.get(key.value) or handed_out.get(key.value)
        address = format_address(key.path)
        if source and (address, key.value) not in taken:
            links.append(replace(source, at=address, tentative=source.tentative or not key.value.isdigit()))
    return links


def settle_links(cases: Sequence[Case]) -> list[Case]:
    """The calibrated cases without the links that the runs do not bear out. None that is left is tentative."""
    by_id = {case.id: case for case in cases}
    settled = []
    for case in cases:
        links = []
        for link in case.links:
            producer = by_id.get(link.producer)
            if producer and _is_borne_out(link, producer):
                links.append(replace(link, tentative=False))
        settled.append(replace(case, links=tuple(links)))
    return settled


def _is_borne_out(link: Link, producer: Case) -> bool:
    source = source_of(link, producer)
    if source and _varies(replace(link, address=source.address), source.golden.noise):
        return True
    return not link.tentative and (is_from_effect(link) or _is_a_key(link, producer))


def _is_a_key(link: Link, producer: Case) -> bool:
    """Whether a client must take a steady value from an answer. Any other word it may have in its code.

    That is so for a value which is counted or generated, and for one that a write made of what it was sent, as a slug.
    """
    if link.is_in_header or is_distinct(link.text) or any(map(str.isdigit, link.text)):
        return True
    sent_words: set[str] = set()
    for leaf in View(producer.request).leaves:
        if leaf.path[0] in BODY_ROOTS:
            sent_words.update(split_words(str(leaf.value)))
    return producer.writes and sent_words.issuperset(split_words(link.text))


def _varies(link: Link, noise: Mapping[str, Sequence[Noise]]) -> bool:
    """Whether the linked text is noise in its producer. A steady part beside the noise, like an id's prefix, is not."""
    beside = [each for each in noise.get(link.address, ()) if link.text not in each.text and each.text not in link.text]
    return any(each not in beside for each in noise_around(noise, parse_address(link.address)))

"""Propose the links that names and looks do not show: any value that a response gave before a request carried it.

Calibration settles each. One whose value varies between runs is a link, and one that is constant is none.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from tapedeck.content.address import ValuePath, format_address, lies_within, parse_address
from tapedeck.model.suite import Case, Link, Noise
from tapedeck.verdict.values.noise.explanations.derived import DERIVATIONS, DIGEST_LENGTHS, derive
from tapedeck.verdict.values.parts.candidates import find_plain_values
from tapedeck.verdict.values.parts.holes import noise_around
from tapedeck.verdict.values.requests.links import TapeLink
from tapedeck.verdict.values.requests.tape_step import TapeStep


def propose_links(steps: Sequence[TapeStep], known: Mapping[int, Sequence[TapeLink]]) -> dict[int, list[TapeLink]]:
    """By seq, the tentative links for those values of each request that have no known link."""
    uses = {step.seq: list(_unlinked_values(step, known[step.seq])) for step in steps}
    wanted = {text for found in uses.values() for _, text in found}
    wants_digests = any(len(text) in DIGEST_LENGTHS for text in wanted)
    clients_own: set[str] = set()
    offers: dict[str, TapeLink] = {}
    repeats: defaultdict[tuple[str, str, str], set[tuple[int, ValuePath]]] = defaultdict(set)
    proposed: dict[int, list[tuple[str, TapeLink]]] = {}
    for step in steps:
        proposed[step.seq] = list(_links_of(uses[step.seq], offers))
        clients_own.update(text for _, text in uses[step.seq] if text not in offers)
        for leaf, text in find_plain_values(step.response) if wanted else ():
            if text in wanted and text not in clients_own:
                offers.setdefault(text, TapeLink("", text, step.seq, format_address(leaf.path), tentative=True))
                maker = step.seq if step.is_successful_write and step.exchange.request.method == "POST" else 0
                repeats[text, step.route, format_address(leaf.path, general=True)].add((maker, leaf.path))
            if wants_digests and text == str(leaf.value) and len(text) >= 8 and text not in clients_own:
                for derivation in DERIVATIONS:
                    if (digest := derive(derivation, text)) in wanted and digest not in clients_own:
                        link = TapeLink("", digest, step.seq, format_address(leaf.path), derivation=derivation)
                        offers.setdefault(digest, link)
    # A value that several things have in one field, such as a status, names none of them.
    shared = {text for (text, *_), places in repeats.items() if len(places) > 2}
    return {seq: [link for text, link in links if text not in shared] for seq, links in proposed.items()}


def settle_links(cases: Sequence[Case]) -> list[Case]:
    """The calibrated cases, in which each tentative link is confirmed if its value varies, and else dropped."""
    noise = {case.id: case.noise for case in cases}

    def settled(links: Sequence[Link]) -> Iterator[Link]:
        for link in links:
            if not link.tentative or _varies(link, noise.get(link.producer, {})):
                yield replace(link, tentative=False)

    return [replace(case, links=tuple(settled(case.links))) for case in cases]


def _varies(link: Link, noise: Mapping[str, Sequence[Noise]]) -> bool:
    """Whether the linked text is noise in its producer. A steady part beside the noise, like an id's prefix, is not."""
    beside = [each for each in noise.get(link.address, ()) if link.text not in each.text and each.text not in link.text]
    return any(each not in beside for each in noise_around(noise, parse_address(link.address)))


def _unlinked_values(step: TapeStep, known: Sequence[TapeLink]) -> Iterator[tuple[ValuePath, str]]:
    linked = {parse_address(link.at) for link in known}
    for leaf, text in find_plain_values(step.request):
        is_own = step.is_signed_anew(leaf.path) or step.is_clients_personal_value(leaf.path, str(leaf.value))
        if not is_own and not lies_within(leaf.path, linked):
            yield leaf.path, text


def _links_of(uses: Sequence[tuple[ValuePath, str]], offers: Mapping[str, TapeLink]) -> Iterator[tuple[str, TapeLink]]:
    """Each used text that an answer offered, with its link. The words of a linked value get no links of their own."""
    taken: defaultdict[ValuePath, list[str]] = defaultdict(list)
    for path, text in uses:
        if (offer := offers.get(text)) and not any(text in longer for longer in taken[path]):
            taken[path].append(text)
            is_named_number = text.startswith(f"{path[-1]}=") and text.partition("=")[2].isdigit()
            value = text.partition("=")[2] if is_named_number else text
            yield text, replace(offer, at=format_address(path), text=value)

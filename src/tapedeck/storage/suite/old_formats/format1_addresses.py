"""Find the places that a suite of format 1 names in documents that are now read into another tree.

Format 1 read XML under an HTML label as HTML, kept an HTML element open until its end tag, and read nested parts and
cut streams as lines. An address that leads nowhere today stands for the values whose addresses end most like it.
"""

import re
from collections import defaultdict
from collections.abc import Container, Sequence
from functools import cache
from os.path import commonprefix

from msgspec import UNSET
from msgspec.structs import replace

from tapedeck.content.address import ValuePath, format_address, parse_address
from tapedeck.content.stream_records import without_partial_record
from tapedeck.content.view import View
from tapedeck.model.exchange import Response
from tapedeck.model.suite import Case, Link, Noise

_MAY_HAVE_MOVED = re.compile(r"^/|^line|\((?:lines|html|xml)\)")

_STEPS_TO_TELL_A_PLACE = 2
"""Without a text to look for, a new address must end in this many steps of the old one. One alike could be chance."""


def with_current_addresses(cases: Sequence[Case], old_ids: Container[str]) -> list[Case]:
    """The cases with each address that points into one of the old cases translated to the current trees."""
    old = {case.id: case for case in cases if case.id in old_ids}

    @cache
    def golden(case_id: str) -> View[Response]:
        return View(without_partial_record(old[case_id].response))

    def relinked(link: Link) -> Link:
        if link.producer not in old or not _MAY_HAVE_MOVED.search(link.address):
            return link
        return replace(link, address=_places(golden(link.producer), link.address, link.text)[0])

    def renamed(case: Case) -> dict[str, tuple[Noise, ...]]:
        if case.id not in old or not any(map(_MAY_HAVE_MOVED.search, case.noise)):
            return case.noise
        noise: defaultdict[str, tuple[Noise, ...]] = defaultdict(tuple)
        for address, each in ((address, each) for address, found in case.noise.items() for each in found):
            stays = each.kind == "optional" or not _MAY_HAVE_MOVED.search(address)
            for place in [address] if stays else _places(golden(case.id), address, each.text):
                noise[place] += (each,)
        return dict(noise)

    return [replace(case, noise=renamed(case), links=tuple(map(relinked, case.links))) for case in cases]


def _places(golden: View[Response], address: str, text: str) -> list[str]:
    """Today's addresses for an old one, whose value holds `text`."""
    path = parse_address(address)
    value = golden.get(path)
    if value is not UNSET and (isinstance(value, dict | list) or text in str(value)):
        return [address]
    likeness = {place: _shared_ending(path, place) for place in _candidates(golden, text)}
    least = 0 if text else _STEPS_TO_TELL_A_PLACE
    best = max([least, *likeness.values()])
    return sorted(format_address(place) for place, shared in likeness.items() if shared == best) or [address]


def _candidates(golden: View[Response], text: str) -> set[ValuePath]:
    """The leaves of the body that hold the text. Without a text, every container below the root may be meant too."""
    places = set()
    for leaf in golden.leaves:
        if leaf.path[0] in ("status", "header") or text not in str(leaf.value):
            continue
        if text:
            places.add(leaf.path)
        else:
            places.update(leaf.path[: depth + 1] for depth in range(1, len(leaf.path)))
    return places


def _shared_ending(old: ValuePath, new: ValuePath) -> int:
    old_steps = [str(step).lower() for step in reversed(old)]
    new_steps = [str(step).lower() for step in reversed(new)]
    return len(commonprefix([old_steps, new_steps]))

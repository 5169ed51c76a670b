"""Write out as noise what the first release left to the judge, so that its cases keep their verdicts."""

from collections.abc import Container, Sequence
from math import inf

from msgspec.structs import replace

from tapedeck.content.address import ValuePath, format_address, parse_address
from tapedeck.content.compression import has_unknown_coding
from tapedeck.content.value_tree import Value, is_text_or_number
from tapedeck.content.view import View
from tapedeck.model.suite import Case, Noise
from tapedeck.storage.suite.old_formats.format1_addresses import with_current_addresses
from tapedeck.verdict.values.noise.explanations import duration
from tapedeck.verdict.values.parts.holes import to_noise
from tapedeck.verdict.values.parts.shapes import TEMPLATE

_SAME_FIELDS = Noise("varies", shape="uniform")
"""A list whose length varies, and whose elements all have the same fields, of the same types."""


def from_format1(cases: Sequence[Case], old_ids: Container[str]) -> list[Case]:
    """The cases as format 2 would have them. `old_ids` names those that are as format 1 had them."""
    upgraded = []
    for case in with_current_addresses(cases, old_ids):
        if case.id in old_ids:
            case = _with_stopwatches(_with_templates(_with_dropped_body_unknown(case)))
        upgraded.append(case)
    return upgraded


def _with_dropped_body_unknown(case: Case) -> Case:
    """Format 1 kept nothing of a body in a coding that it could not read, and called that damage."""
    response = case.response
    if response.flaw == "damaged" and not response.body and has_unknown_coding(response):
        return replace(case, response=replace(response, flaw="unknown"))
    return case


def _with_templates(case: Case) -> Case:
    """Make the first element of such a list its template, in which each field keeps only its type."""
    noise = dict(case.noise)
    for address, listed in case.noise.items():
        if _SAME_FIELDS not in listed:
            continue
        noise[address] = tuple(replace(each, shape=TEMPLATE) if each == _SAME_FIELDS else each for each in listed)
        first = (*parse_address(address), 0)
        for path in _fields_of(first, View(case.response).get(first)):
            noise[format_address(path)] = (Noise("varies"),)
    return replace(case, noise=noise)


def _fields_of(path: ValuePath, element: Value) -> list[ValuePath]:
    if isinstance(element, dict):
        return [(*path, key) for key in element]
    return [path]


def _with_stopwatches(case: Case) -> Case:
    """Its calibration made no run at another pace, so a stopwatch that held still may vary all the same."""
    if not case.calibrated:
        return case
    noise = dict(case.noise)
    for leaf in View(case.response).leaves:
        if leaf.holds_document or not is_text_or_number(leaf.value):
            continue
        address, text = format_address(leaf.path), str(leaf.value)
        if any(not each.text for each in case.noise.get(address, ())):
            continue
        always_free = list(duration.propose(leaf.path, text, case.elapsed, duration.STILL_BY_CHANCE))
        for hole in duration.propose(leaf.path, text, case.elapsed, inf):
            if hole not in always_free:
                noise[address] = (*noise.get(address, ()), to_noise(text, hole))
    return replace(case, noise=noise)

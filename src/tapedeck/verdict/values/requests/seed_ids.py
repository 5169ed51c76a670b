"""Send the ids of the baseline's data in place of those that the recording found in its own."""

from collections import defaultdict
from collections.abc import Container, Sequence

from msgspec.structs import replace

from tapedeck.content.address import ValuePath, format_address, lies_within, parse_address
from tapedeck.content.names_and_ids import is_id_position, resource_of_field
from tapedeck.content.view import View
from tapedeck.model.rules import Seed
from tapedeck.model.suite import Case
from tapedeck.verdict.values.parts.candidates import Candidate, find_candidates, is_small_number
from tapedeck.verdict.values.requests.find_moved_value import replace_in_value


def seed_ids(cases: Sequence[Case], rules: Sequence[Seed]) -> list[Case]:
    """The cases with the ids of the `[[seed]]` rules in their requests. A calibrated case has them already."""
    writes = {case.id for case in cases if case.writes}
    return [case if case.calibrated or not rules else _seeded(case, rules, writes) for case in cases]


def _seeded(case: Case, rules: Sequence[Seed], writes: Container[str]) -> Case:
    """The case with its ids replaced and their links dropped. An id that a write gave stays linked instead."""
    view, made = View(case.request), {parse_address(link.at) for link in case.links if link.producer in writes}
    pairs: defaultdict[ValuePath, dict[str, str]] = defaultdict(dict)
    for use in find_candidates(view, case.route):
        rule = next((rule for rule in rules if _names(rule, use) and rule.covers(case.route)), None)
        if rule and not lies_within(use.leaf.path, made):
            pairs[use.leaf.path].setdefault(use.text, str(rule.seeded))
    edits = {path: replace_in_value(view.get(path), each) for path, each in pairs.items()}
    mapped = set(map(format_address, edits))
    return replace(case, request=view.splice(edits), links=tuple(link for link in case.links if link.at not in mapped))


def _names(rule: Seed, use: Candidate) -> bool:
    if use.text != str(rule.recorded):
        return False
    if use.resource and rule.resource:
        return use.resource == resource_of_field((rule.resource,), "")
    return not is_small_number(use.text) or (not rule.resource and is_id_position(use.leaf.path, use.leaf.label))

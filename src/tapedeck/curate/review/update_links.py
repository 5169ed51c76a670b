"""Update the requests that take values from a producer whose golden has changed."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from tapedeck.content.address import ValuePath, format_address, parse_address
from tapedeck.content.value_tree import Value, is_text_or_number
from tapedeck.content.view import View
from tapedeck.errors import UsageError
from tapedeck.model.suite import Case, Link
from tapedeck.verdict.values.parts.shapes import has_shape
from tapedeck.verdict.values.requests.binder import Binder, UnboundError

type Relocate = Callable[[ValuePath], ValuePath | None]


def rebind_links(cases: Sequence[Case], sources: Mapping[str, Case], producers: Mapping[str, Case]) -> list[Case]:
    """Replace the values that the cases took from the `sources` with those of the `producers` of the same ids."""
    binder = Binder()
    for name in {link.producer for case in cases for link in case.links}:
        binder.answered(replace(sources[name], id=name), producers[name].response)
    return [_bind_if_possible(binder, case) for case in cases]


def follow_moved_values(old: Sequence[Case], new: Sequence[Case], moves: Mapping[str, Relocate]) -> list[Case]:
    """Update the links of the new cases. `moves` tells, for each patched golden, where its values went."""
    before, after = ({case.id: case for case in cases} for cases in (old, new))
    addresses: dict[Link, str] = {}
    values: defaultdict[str, dict[ValuePath, Value]] = defaultdict(dict)
    uses = [(case, link) for case in new for link in case.links if link.producer in moves]
    for case, link in uses:
        if path := _find_moved_value(link, before[link.producer], after[link.producer], moves[link.producer]):
            addresses[link] = format_address(path)
            values[link.producer][parse_address(link.address)] = View(after[link.producer].response).get(path)
        elif not case.retired and any(link.address.startswith(noisy) for noisy in before[link.producer].noise):
            raise UsageError(
                f"{case.id} needs {link.address} from {link.producer}, and the accepted answer no longer has it",
                "accept the finding that adds its successor at the same time, or retire the cases that need it",
            )
    kept = [replace(c, links=tuple(k for k in c.links if k in addresses or k.producer not in moves)) for c in new]
    edited = {n: replace(before[n], response=View(before[n].response).splice(edits)) for n, edits in values.items()}
    bound = rebind_links(kept, before, before | edited)
    return [_with_link_addresses(case, unbound, addresses) for unbound, case in zip(kept, bound, strict=True)]


def _with_link_addresses(case: Case, unbound: Case, addresses: Mapping[Link, str]) -> Case:
    pairs = zip(unbound.links, case.links, strict=True)
    return replace(case, links=tuple(replace(new, address=addresses.get(old, old.address)) for old, new in pairs))


def _bind_if_possible(binder: Binder, case: Case) -> Case:
    """The links keep their addresses. If a value is missing, the case stays as it is, and replay names that value."""
    with suppress(UnboundError):
        bound, missing = binder.bind(case)
        if not missing:
            links = (replace(new, address=old.address) for old, new in zip(case.links, bound.links, strict=True))
            return replace(bound, links=tuple(links))
    return case


def _find_moved_value(link: Link, old: Case, new: Case, relocate: Relocate) -> ValuePath | None:
    """The path of a linked value in the new golden, whether it moved within a list or to another field."""
    view, golden = View(new.response), View(old.response).get(parse_address(link.address))
    if (path := relocate(parse_address(link.address))) and is_text_or_number(view.get(path)):
        return path
    known = {relocate(leaf.path) for leaf in View(old.response).leaves}
    added = [leaf for leaf in view.leaves if leaf.path not in known and is_text_or_number(leaf.value)]
    successors = [leaf.path for leaf in added if leaf.value == golden] or [
        leaf.path
        for leaf in added
        for noise in old.noise.get(link.address, ())[:1]
        if format_address(leaf.path) in new.noise and has_shape(noise, str(golden), str(leaf.value))
    ]
    same = [leaf.path for leaf in view.leaves if leaf.value == golden and format_address(leaf.path) in new.noise]
    return successors[0] if len(successors) == 1 else next(iter(same), None)

"""What a reduction kept, and what a person should look over before committing it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.text import Text

from tapedeck.content.address import format_address, outermost_path
from tapedeck.content.value_tree import Blob
from tapedeck.content.view import View
from tapedeck.model.exchange import Message
from tapedeck.model.phrases import count_of, list_some
from tapedeck.model.suite import Case, Effect, Suite
from tapedeck.results.suites import GivenId, ReduceResult

_SENTENCE = re.compile(r"(?:[^\W\d_]{2,}\W{1,3}){2}[^\W\d_]{2}")
_MOST_LISTED = 12


def reduction_lines(result: ReduceResult, folder: Path) -> Iterator[Text]:
    reduction = result.reduction
    suite = reduction.suite
    if result.added == []:
        yield Text(f"{folder}: {count_of(reduction.exchanges, 'exchange')} in, and none shows anything new")
        yield from _stored_lines(result)
        return
    routes, links = {case.route for case in suite.cases}, sum(len(case.links) for case in suite.cases)
    yield Text(
        f"{folder}: {count_of(reduction.exchanges, 'exchange')} in, {count_of(len(suite.cases), 'case')} out, covering "
        f"{count_of(reduction.features, 'feature')} of {count_of(len(routes), 'route')}, with {count_of(links, 'link')}"
    )
    if skipped := [case for case in suite.cases if case.skip]:
        yield Text(f"{count_of(len(skipped), 'case')} cannot be sent: {list_some(case.skip for case in skipped)}")
    if required := [secret.variable for secret in suite.secrets if secret.required]:
        yield Text(f"replay needs {', '.join(required)}")
    yield from _given_id_lines(reduction.expected)
    if reduction.dropped_writes:
        dropped = count_of(reduction.dropped_writes, "write")
        yield Text(f"the suite needs calibration: without the {dropped} dropped, lists and totals differ", "yellow")
    elif reduction.expected:
        yield Text(
            "the suite needs calibration, unless the service has the data that it had in the recording", "yellow"
        )
    if kept := _count_free_text(suite):
        yield Text("free text and opaque bodies were kept; look them over before you commit the suite:")
        yield from (Text(f"  {place}   {count_of(count, 'case')}") for place, count in kept.most_common(_MOST_LISTED))
        if len(kept) > _MOST_LISTED:
            yield Text(f"  … and {len(kept) - _MOST_LISTED} more")
    yield from _stored_lines(result)


def _given_id_lines(ids: Sequence[GivenId]) -> Iterator[Text]:
    by_resource: defaultdict[str, list[str]] = defaultdict(list)
    for each in ids:
        by_resource[each.resource or "path"].append(each.text)
    if ids:
        yield Text("the suite expects these ids to exist; calibration replaces those that the baseline lacks:")
    for resource, texts in sorted(by_resource.items()):
        yield Text(f"  {resource}   {list_some(texts, _MOST_LISTED)}")


def _count_free_text(suite: Suite) -> Counter[str]:
    """Count the cases with free text or opaque data at each place. There, a secret may go unnoticed."""
    counts: Counter[str] = Counter()
    for case in suite.cases:
        places = _free_text_places(case.route, case)
        for effect in (*case.sent_effects, *case.shared_effects):
            places += _free_text_places(f"{effect.channel} to {effect.name}  {effect.route}", effect)
        counts.update(list(dict.fromkeys(places)))
    return counts


def _free_text_places(route: str, holder: Case | Effect) -> list[str]:
    sides = (("request", holder.request), ("response", holder.response))
    return [f"{route}  {side} {address}" for side, message in sides for address in _free_text_addresses(message)]


def _free_text_addresses(message: Message) -> Iterator[str]:
    for leaf in View(message).leaves:
        if isinstance(leaf.value, Blob):
            yield f"{format_address(leaf.path, general=True)} (opaque)"
        elif leaf.path[0] == "header" or leaf.holds_document:
            continue
        elif " " in str(leaf.value) and _SENTENCE.search(leaf.value):
            is_page = leaf.path[0] == "line" or leaf.path[:2] == ("/", "html")
            yield "body" if is_page else format_address(outermost_path(leaf.path), general=True)


def _stored_lines(stored: ReduceResult) -> Iterator[Text]:
    cases = stored.suite.cases
    if stored.added is not None:
        names = f": {list_some(case.id for case in stored.added)}" if stored.added else ""
        yield Text(f"merged {count_of(len(stored.added), 'new case')} into {len(cases) - len(stored.added):,}{names}")
    elif pinned := sum(case.pinned for case in cases):
        yield Text(f"kept {count_of(pinned, 'pinned case')}")
    if stored.dropped_holdout:
        count = count_of(stored.dropped_holdout, "case")
        yield Text(f"the old suite had {count} in a holdout, and this one has none; --holdout keeps one", "bold yellow")
    if stored.missing_accounts:
        users = count_of(stored.missing_accounts, "user")
        yield Text(f"the logins of {users} were replaced, so name an [[account]] for each in tapedeck.toml", "yellow")
    if held := sum(case.split == "holdout" for case in cases):
        yield Text(f"{len(cases) - held:,} cases are in the canary and {held:,} in the holdout")

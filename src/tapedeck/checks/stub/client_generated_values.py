"""Find the values in recorded requests that the client makes anew for each call, and what may stand in their place.

Such a value follows the clock, or is random, or is the nonce or signature of a signed request. A value that the service
showed before is never one of them, since the client only repeats it.

A time may be within a day of the recorded request, and a random value has ten characters or more. A value must still be
the same if it is in the path, is named as the id of something else, or is looked up by a read. A random key with no
such sign is overlooked by mistake. Answers echo the new value, and later requests may use it.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from tapedeck.content.address import ValuePath
from tapedeck.content.names_and_ids import is_id_name, looks_generated, main_noun, resource_of_route, split_words
from tapedeck.content.times import DAY, find_times
from tapedeck.content.value_tree import replace_ranges
from tapedeck.content.view import Leaf, View
from tapedeck.model.suite import Case

type MayReplace = Callable[[str], bool]
"""Whether a live value may stand in place of a recorded one."""

_LONGEST = 200
_RANDOM_ALPHABET = re.compile(rf"[\w.+/=-]{{10,{_LONGEST}}}", re.ASCII)
_RANDOM_FRACTION = re.compile(r"0\.\d{10,}")
_SIGNING_WORDS = frozenset({"nonce", "signature", "sig", "hmac"})
_SIGNING_PARAMETERS = re.compile(r'(?i)(?:nonce|signature|\b(?:mac|response|nc))="?([^\s",]+)')
"""The parameters of `Authorization` that OAuth 1, Digest, Hawk and AWS compute for each request."""


class FreshValueFinder:
    """Finds the values that a client makes anew for each request, such as times, random ids and signatures."""

    def __init__(self, cases: Sequence[Case], secrets: Sequence[str]) -> None:
        self._cases, self._secrets = cases, frozenset(secrets)

    def find(self, case: Case) -> dict[ValuePath, MayReplace]:
        """Map each place of such a value to a check of live values. The URL path names a resource, so it has none."""
        found: dict[ValuePath, MayReplace] = {}
        computed = _SIGNING_PARAMETERS.findall(case.request.header("authorization"))
        for leaf in View(case.request).leaves:
            text = str(leaf.value)
            if leaf.path[0] == "path" or any(link.text == text for link in case.links):
                continue
            fits: MayReplace | None
            if text in computed or not _SIGNING_WORDS.isdisjoint(split_words(leaf.label)[-1:]):
                fits = bool
            elif looks_client_generated(text) and text not in self._secrets and not self._names_a_resource(case, leaf):
                fits = looks_client_generated
            else:
                fits = _fits_another_time(text, case.started, days=leaf.path[0] == "header")
            if fits and self._first_shown.get(text, case.seq) >= case.seq:
                found[leaf.path] = fits
        return found

    def _names_a_resource(self, case: Case, leaf: Leaf) -> bool:
        """Whether a random value refers to something that the service already had."""
        if leaf.path[0] == "header":
            return leaf.path[1] == "authorization"
        if is_id_name(leaf.label) and main_noun(leaf.label) not in ("", resource_of_route(case.route)):
            return True
        if case.writes or 300 <= case.response.status < 400:  # these may echo a value of the client's own
            return False
        return is_id_name(leaf.label) or str(leaf.value) in self._first_shown or leaf.path in self._keys[case.route]

    @cached_property
    def _first_shown(self) -> dict[str, int]:
        """For each value in a response, the `seq` of the first case that shows it."""
        return {str(leaf.value): case.seq for case in reversed(self._cases) for leaf in View(case.response).leaves}

    @cached_property
    def _keys(self) -> defaultdict[str, set[ValuePath]]:
        """For each route, the places where another random value got another answer, with no write in between."""
        keys: defaultdict[str, set[ValuePath]] = defaultdict(set)
        answers: dict[object, bytes] = {}
        for case in self._cases:
            if case.writes:
                answers.clear()
                continue
            for path, rest in _random_places(case):
                if answers.setdefault((case.route, path, rest), case.response.body) != case.response.body:
                    keys[case.route].add(path)
        return keys


def looks_client_generated(text: str) -> bool:
    return bool(_RANDOM_ALPHABET.fullmatch(text)) and bool(looks_generated(text) or _RANDOM_FRACTION.fullmatch(text))


def _random_places(case: Case) -> Iterator[tuple[ValuePath, tuple[str, ...]]]:
    """Yield the place of each random value in the query or body, paired with the other values outside the headers."""
    leaves = [leaf for leaf in View(case.request).leaves if leaf.path[0] != "header"]
    random = {leaf.path for leaf in leaves if leaf.path[0] != "path" and looks_client_generated(str(leaf.value))}
    rest = tuple(str(leaf.value) for leaf in leaves if leaf.path not in random)
    return ((path, rest) for path in random)


def _fits_another_time(text: str, sent: float, *, days: bool) -> MayReplace | None:
    """If the text holds a time within a day of `sent`, return a check that accepts the same text with other times."""
    units = ("second", "day") if days else ("second",)
    times = find_times(text) if len(text) <= _LONGEST else []
    if not any(time.unit in units and abs(float(time.instant) - sent) <= DAY for time in times):
        return None
    return lambda live: len(live) <= _LONGEST and _without_times(live) == _without_times(text)


def _without_times(text: str) -> str:
    return replace_ranges(text, ((time.start, time.end, f"<{time.unit}>") for time in find_times(text)))

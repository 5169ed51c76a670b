"""Bind a dependency's recorded answer to this run: it echoes the service's new values, and its times move on."""

import random
import re
import string
from collections import ChainMap
from collections.abc import Iterable, Mapping
from typing import Literal

from tapedeck.content.address import ValuePath, format_address
from tapedeck.content.alignment import find_text_counterpart
from tapedeck.content.names_and_ids import UUID, looks_generated
from tapedeck.content.times import HORIZON, can_shift_time, find_times, read_time, shift_time
from tapedeck.content.value_tree import Value, cast_like, is_text_or_number, replace_ranges
from tapedeck.content.view import Leaf, View
from tapedeck.model.exchange import Message, Response
from tapedeck.model.suite import Noise
from tapedeck.verdict.values.parts.candidates import find_candidates, is_distinct
from tapedeck.verdict.values.parts.golden_to_live import replace_ids
from tapedeck.verdict.values.parts.holes import locate_hole

type EchoedChanges = Literal["noise", "ids", "all"]
"""Which changed values an answer echoes: known noise, also any id or time, or all of them."""

_SHORTEST_ALONE = 6  # a shorter value is bound only under its own name
_LAST_RUN = re.compile(r"[A-Za-z0-9]{6,}(?=[^A-Za-z0-9]*$)")
_ALPHABETS = (string.digits, "abcdef", "ABCDEF", string.ascii_lowercase, string.ascii_uppercase)


class CallEchoes:
    """Maps the values that the service sent in the golden run to those of this run, and puts them into answers."""

    def __init__(self, began: float) -> None:
        """A time from before `began` was the dependency's own data, and stays as it is."""
        self._began = began
        self._live: ChainMap[tuple[str, str], str] = ChainMap()
        self._times: ChainMap[str, str] = ChainMap()

    def branch(self) -> "CallEchoes":
        """A child that sees all that this one knows, and keeps what it learns to itself."""
        branch = CallEchoes(self._began)
        branch._live, branch._times = self._live.new_child(), self._times.new_child()
        return branch

    def live_form(self, golden: str) -> str | None:
        """The live value of a golden id, if known. Only generated ids count, since they mean the same everywhere."""
        return self._live.get(("", golden)) if looks_generated(golden) and not read_time(golden) else None

    def learn(
        self, golden: Message, live: Message, noise: Mapping[str, tuple[Noise, ...]], changes: EchoedChanges = "noise"
    ) -> None:
        """Remember the live form of each value that differs between the two messages, as far as `changes` allows."""
        theirs = View(live)
        for leaf in (leaf for leaf in View(golden).leaves if _has_content(leaf.value)):
            old, value = str(leaf.value), theirs.get(leaf.path)
            if not _has_content(value) or leaf.path == ("status",):
                continue
            if (new := str(value)) == old:
                if read_time(old):
                    self._times[old] = old  # the service chose it, so it does not move with the dependency's clock
                continue
            holes = [hole for each in noise.get(format_address(leaf.path), ()) if (hole := locate_hole(old, each))]
            counts = changes == "all" or (changes == "ids" and (is_distinct(old) or read_time(old)))
            if holes or (counts and not leaf.holds_document):
                self._live[_key(leaf, old)] = new
            for hole in holes:
                if hole.noise.text and (part := find_text_counterpart(old, hole.start, hole.end, new)):
                    self._live[_key(leaf, hole.noise.text)] = part

    def bind[M: Message](self, message: M, seconds: float, renewed: Mapping[str, str] | None = None) -> M:
        """The message with live values, its times `seconds` later, and the ids in `renewed` replaced."""
        view, ids = View(message), renewed or {}
        edits: dict[ValuePath, Value] = {}
        for leaf in (leaf for leaf in view.leaves if _has_content(leaf.value) and leaf.path != ("status",)):
            old = str(leaf.value)
            new = ids.get(old) or self._live.get(_key(leaf, old))
            if new is None and not leaf.holds_document:
                new = replace_ids(self._moved(old, seconds), lambda text: ids.get(text) or self._live.get(("", text)))
            if new is not None and new != old:
                edits[leaf.path] = cast_like(new, leaf.value)
        return view.splice(edits) if edits else message

    def _moved(self, text: str, seconds: float) -> str:
        """The text with the golden run's times shifted. Each is shifted once, so that later answers agree."""
        edits = []
        for time in find_times(text):
            old, is_of_the_run = text[time.start : time.end], 0 <= float(time.instant) - self._began < HORIZON
            if ("", old) in self._live:
                edits.append((time.start, time.end, self._live["", old]))
            elif time.unit == "second" and not time.period and is_of_the_run and can_shift_time(time):
                new = self._times.setdefault(old, shift_time(old, time, round(seconds)) or old)
                edits.append((time.start, time.end, new))
        return replace_ranges(text, edits)


def ids_in(*messages: Message) -> set[str]:
    """The ids in the messages: values that are too distinct to be shared by chance, except times."""
    found = (each for message in messages for each in find_candidates(View(message), "") if not each.resource)
    return {each.text for each in found if not each.leaf.holds_document and _is_id(each.text)}


def new_ids(texts: Iterable[str]) -> dict[str, str]:
    """For each id, a random one of the same form."""
    renewed: dict[str, str] = {}
    for text in sorted(texts, key=len):  # an id may be a part of another, behind a prefix
        renewed[text] = new if (new := replace_ids(text, renewed.get)) != text else _renew(text)
    return renewed


def made_by_dependency(answer: Response, requests: Iterable[Message]) -> set[str]:
    """The ids in an answer that none of the requests held."""
    return ids_in(answer) - ids_in(*requests)


def _renew(text: str) -> str:
    def other(match: re.Match[str]) -> str:
        return "".join(random.choice(next((each for each in _ALPHABETS if c in each), c)) for c in match[0])

    if uuid := UUID.search(text):  # its version and variant lie before its last group
        return replace_ranges(text, [(uuid.end() - 12, uuid.end(), _LAST_RUN.sub(other, uuid[0][-12:]))])
    return text[0] + _LAST_RUN.sub(other, text[1:])  # a number must not come to begin with 0


def _is_id(text: str) -> bool:
    return is_distinct(text) and not read_time(text)


def _key(leaf: Leaf, text: str) -> tuple[str, str]:
    is_long = len(text) >= _SHORTEST_ALONE
    return "" if is_long else re.sub(r"[-_]", "", leaf.label.lower()), text


def _has_content(value: Value) -> bool:
    return value != "" and is_text_or_number(value)

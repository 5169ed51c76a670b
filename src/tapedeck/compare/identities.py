"""Ids that vary must still agree with themselves: golden ones and live ones map one to one across a run."""

import re
from collections.abc import Callable

from tapedeck.model.suite import Noise

_RUN = re.compile(r"[\w-]{4,}")
_JOINT = re.compile(r"[-_]")
_AFFIXES = 4


def translated(text: str, live_form: Callable[[str], str | None]) -> str:
    """The text with each known id in its live form, also inside a URL or behind a prefix such as `ord_`."""

    def in_run(match: re.Match[str]) -> str:
        run = match[0]
        joints = [joint.start() for joint in _JOINT.finditer(run)]
        for start in [0, *(at + 1 for at in joints[:_AFFIXES])]:
            for end in [len(run), *reversed(joints[-_AFFIXES:])]:
                if form := live_form(run[start:end]):
                    return run[:start] + form + run[end:]
        return run

    return live_form(text) or _RUN.sub(in_run, text)


class Identities:
    def __init__(self) -> None:
        self._live: dict[tuple[str, str], str] = {}
        self._golden: dict[tuple[str, str], str] = {}

    def live_form(self, noise: Noise, golden: str) -> str | None:
        return self._live.get((noise.scope, golden))

    def translated(self, golden: str) -> str:
        return translated(golden, lambda part: self._live.get(("", part)))

    def forget(self, noise: Noise, golden: str) -> None:
        if (live := self._live.pop((noise.scope, golden), None)) is not None:
            del self._golden[noise.scope, live]

    def conflict(self, noise: Noise, golden: str, live: str) -> str:
        """Pair the two, or say why they cannot be a pair."""
        known = self._live.get((noise.scope, golden), live)
        if known != live:
            return f"earlier in this run, this one was {known}"
        if self._golden.setdefault((noise.scope, live), golden) != golden:
            return "earlier in this run, this value stood for another"
        self._live[noise.scope, golden] = live
        return ""

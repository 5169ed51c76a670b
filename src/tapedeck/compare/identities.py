"""Ids that vary must still agree with themselves: golden ones and live ones map one to one across a run."""

from tapedeck.model.suite import Noise


class Identities:
    def __init__(self) -> None:
        self._live: dict[tuple[str, str], str] = {}
        self._golden: dict[tuple[str, str], str] = {}

    def live_form(self, noise: Noise, golden: str) -> str | None:
        return self._live.get((noise.scope, golden))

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

"""The log of a stub: the requests that it answered, and those that matched no case."""

from typing import NamedTuple

from msgspec import Struct

from tapedeck.model.suite import Case
from tapedeck.model.verdict import Difference


class UnmatchedRequest(NamedTuple):
    request: str
    """Its method and sanitized target."""
    nearest: Case
    differences: list[Difference]
    flaw: str = ""
    """Why the nearest case cannot be served, such as a body that was not recorded."""

    @property
    def message(self) -> str:
        if not self.flaw:
            return f"no case matches {self.request}"
        return f"no case can answer {self.request}: the nearest is {self.nearest.id}, and {self.flaw}"


class StubLog(Struct):
    """What a stub has done so far. It is updated while the stub runs."""

    cases: int
    """How many cases it can serve."""
    used: set[str]
    """The ids of the cases that it has served."""
    answered: int = 0
    misses: list[UnmatchedRequest] = []
    url: str = ""

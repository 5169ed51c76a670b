"""What an audit found."""

from typing import Literal, NamedTuple

from tapedeck.content.address import Layer, ValuePath, format_address
from tapedeck.content.value_tree import Value

type FaultKind = Literal["dropped", "nulled", "retyped", "nudged", "swapped", "shortened"]
type CoverageGapKind = Literal["one value", "never null", "never varied", "always equal"]


class Fault(NamedTuple):
    route: str
    field: ValuePath
    kind: FaultKind

    @property
    def address(self) -> str:
        return format_address(self.field, general=self.field[0] != "line")

    @property
    def follows_noise(self) -> bool:
        """It was seeded inside a string for the sake of the noise there, which another suite may not have."""
        return next((step.format for step in self.field if isinstance(step, Layer)), "json") != "json"


class CoverageGap(NamedTuple):
    kind: CoverageGapKind
    route: str
    addresses: tuple[str, ...]
    value: Value = None


class AuditScore(NamedTuple):
    cases: int
    caught: set[Fault]
    survivors: dict[Fault, str]
    """With what let each through."""
    catching_cases: dict[str, list[str]]
    """By route, the cases that fail when a value in the scope changes."""
    gaps: list[CoverageGap]

    @property
    def faults(self) -> set[Fault]:
        return self.caught | self.survivors.keys()

    @property
    def score(self) -> float:
        return len(self.caught) / (len(self.caught) + len(self.survivors))


class AuditResult(NamedTuple):
    suite: AuditScore
    tapes: AuditScore | None
    """The score of the whole tapes that the suite was reduced from, if there are any."""

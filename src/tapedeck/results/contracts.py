"""The results of building, checking and exporting contracts."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tapedeck.model.suite import Case
from tapedeck.model.verdict import DifferenceKind, Verdict
from tapedeck.results.report import Effect

MIN_RELIABLE_SAMPLES = 30
"""With fewer samples than this, something that happens one time in ten could well have been missed."""

STATUS_ADDRESS = "status"
MEDIA_TYPE_ADDRESS = "header.content-type"

USES_NOTE = (
    "Traffic shows what a consumer received, not what it reads. "
    'To narrow a contract, list the fields that it reads under "uses"; a rebuild keeps them.'
)

type UnansweredCase = tuple[Case, Verdict, str]
"""A replayed case that got no response, with its verdict and the reason."""


class ContractSummary(NamedTuple):
    file: Path
    consumer: str
    calls: dict[str, int]
    """The number of exchanges on each route."""
    response_fields: int
    narrowed: bool


class ContractBuildResult(NamedTuple):
    contracts: list[ContractSummary]
    withheld: int
    """How many exchanges the sanitizer kept off the tapes."""
    not_rebuilt: list[str]
    """The consumers that have a contract but sent nothing."""
    uses_errors: list[str]
    """A message for each entry of `uses` that the rebuilt contract does not have."""


class ContractExportResult(NamedTuple):
    files: list[Path]
    left_out: list[str]
    """What the format cannot express."""


class ShapeChange(NamedTuple):
    """One way in which newer traffic differs from a contract."""

    address: str
    kind: DifferenceKind
    breaks: bool
    before: str
    after: str
    claim: str
    """What the contract saw, as words that go before "in N samples"."""
    samples: int
    seen: tuple[int, int]
    """How often the newer traffic shows the change, and out of how many."""
    may_be_data: bool = False
    """An unchanged service could show it with other data: it is a null, or the old form still comes too."""
    excuse: str = ""
    """Why it is no drift, although it would break a consumer."""


class Drift(NamedTuple):
    """A change, and its effect on one consumer on one route."""

    consumer: str
    route: str
    change: ShapeChange
    effect: Effect
    place: str
    """`FILE:LINE` in the contract."""


class CheckedRoute(NamedTuple):
    """What the newer traffic showed of one consumer's route."""

    consumer: str
    route: str
    calls: int
    drifts: list[Drift]
    unchecked: Sequence[tuple[str, str]] = ()
    """The response key and address of each used field that the traffic did not reach."""
    in_contract: bool = True


class ContractCheck(NamedTuple):
    """What a check of contracts found."""

    narrowed: dict[str, bool]
    """For each checked consumer, whether its contract lists the fields that it uses."""
    routes: list[CheckedRoute]
    without_contract: Counter[str]
    """How many exchanges came from each consumer that has no contract."""
    unanswered: Sequence[UnansweredCase] = ()
    trouble: str = ""
    """Why the replay ended early."""
    closed: int = 0
    """How many cases were left out because the holdout is closed."""

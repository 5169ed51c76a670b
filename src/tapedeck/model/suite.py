"""Cases and suites."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from tapedeck.model.exchange import Place, Request, Response, SecretKind

SECRET_PREFIX = "TAPEDECK_SECRET_"
PROBE = "PROBE"
"""The method in the route of every probe, and in the request of one that runs a command."""

type NoiseKind = Literal[
    "id", "token", "number", "text", "time", "any-time", "secret", "hidden",
    "unordered", "keys", "optional", "varies",
]  # fmt: skip
type Provenance = Literal["observed", "verified", "known-bug"]
type Split = Literal["canary", "holdout"]
type Splits = Literal["canary", "holdout", "all"]
type LedgerAction = Literal["reduce", "merge", "calibrate", "accept", "edit", "add", "retire", "restore"]


class Noise(Struct, frozen=True):
    """How the value at an address varies. `docs/noise.md` gives the constraint that each kind keeps."""

    kind: NoiseKind
    text: str = ""
    """The part of the golden value that varies. Empty when all of it does."""
    nth: int = 0
    """Which occurrence of `text` is meant, from 0."""
    shape: str = ""
    """The format that an id or token keeps."""
    scope: str = ""
    """The resource among whose ids a small number maps one to one."""
    assumed: bool = False
    """It came with an accepted value, and no calibration has shown it yet."""


class Link(Struct, frozen=True):
    """A value in a request that an earlier response produced."""

    at: str
    """Its address in the request."""
    text: str
    """Its golden form: the value at that address, or a part of it."""
    producer: str
    """The id of the case that produced it."""
    address: str
    """Its address in the producer's response."""


class Secret(Struct, frozen=True):
    """A surrogate that requests carry and that no response produced."""

    surrogate: str
    kind: SecretKind
    name: str = ""
    """Replay sends the value of this secret's variable in its place, when that is set."""
    required: bool = False
    principal: bool = False
    """It is a token from outside. All the tokens of one principal share a name."""
    client: str = ""
    """The client that sent it, for a principal whose tokens say nothing of it."""

    @property
    def variable(self) -> str:
        return SECRET_PREFIX + self.name


class Case(Struct, frozen=True, kw_only=True):
    id: str
    seq: int
    route: str
    request: Request
    response: Response
    started: float
    """When the golden response was asked for, in seconds since the epoch."""
    elapsed: float = 0.0
    skew: float = 0.0
    """How far the service's clock was ahead of ours then."""
    provenance: Provenance = "observed"
    split: Split = "canary"
    name: str = ""
    note: str = ""
    tags: tuple[str, ...] = ()
    pinned: bool = False
    """Reducing into this suite again keeps the case."""
    retired: str = ""
    """The reason why this case is no longer judged. It is still sent if others need what it does."""
    probe: str = ""
    """The name of the `[[probe]]` that made this case. It follows the case with the same `seq`."""
    writes: bool = False
    calibrated: bool = False
    pause: float = 0.0
    """Seconds to wait before sending. Until calibration has tested it, replay does not."""
    skip: str = ""
    """The reason why this case is not sent."""
    secrets: tuple[str, ...] = ()
    """The names of the suite's secrets that the request carries."""
    links: tuple[Link, ...] = ()
    noise: dict[str, tuple[Noise, ...]] = {}
    protects: tuple[str, ...] = ()
    """The features that this case was the first to show."""

    @property
    def probed(self) -> str:
        """The id of the case that a probe follows. Any other case gives its own."""
        return self.id.removesuffix(f"+{self.probe}") if self.probe else self.id


class Suite(Struct, frozen=True, kw_only=True):
    cases: tuple[Case, ...]
    """In the order in which they are sent."""
    origins: tuple[str, ...] = ()
    """The names that the service has had: while recording, and while calibrating."""
    key_fingerprint: str = ""
    utc_offset: int = 0
    """The time zone of the machine that took the goldens, in seconds."""
    service_offset: int = 0
    """The time zone in which the service told the time then."""
    secrets: tuple[Secret, ...] = ()
    places: tuple[Place, ...] = ()

    @property
    def has_holdout(self) -> bool:
        return any(case.split == "holdout" for case in self.cases)


class LedgerChange(Struct, frozen=True):
    case: str
    before: tuple[str, ...] = ()
    """The digests that this change supersedes. None for a new case."""
    after: str = ""
    """Empty for a case that was removed."""
    what: tuple[str, ...] = ()


class LedgerEntry(Struct, frozen=True, kw_only=True):
    action: LedgerAction
    who: str = ""
    when: datetime | None = None
    """The entry of a new suite has no author and no time, so that the same tape gives the same bytes."""
    why: str = ""
    changes: tuple[LedgerChange, ...]

"""Rotation: beginning the next part of a tape, and sealing the last ones while the recording goes on."""

import time
from collections import deque

from tapedeck.ingest.intake import Intake
from tapedeck.model.events import Work
from tapedeck.model.traffic import Rotation

_GRACE_SECONDS = 30
"""A finished part waits this long for the request that shows one of its last values to be a secret."""
_MOST_WAITING = 64
"""Each part that waits is an open file."""


class Rotator:
    def __init__(self, intake: Intake, rotation: Rotation) -> None:
        self._intake, self._rotation = intake, rotation
        self._begun = time.monotonic()
        self._due: deque[float] = deque()
        self._sealing: Work[None] | None = None

    def rotate_if_due(self) -> None:
        now, size, limits = time.monotonic(), self._intake.part_bytes, self._rotation
        if not size:
            self._begun = now
        elif 0 < limits.size <= size or 0 < limits.seconds <= now - self._begun:
            self._intake.rotate()
            self._begun = now
            self._due.append(now + _GRACE_SECONDS)

    def seal_some(self, steps: int) -> bool:
        """Take a few steps in sealing the oldest part, if it is due. Returns whether there are more to take."""
        if not self._sealing and self._due and (self._due[0] <= time.monotonic() or len(self._due) > _MOST_WAITING):
            self._due.popleft()
            self._sealing = self._intake.seal_oldest()
        if self._sealing and not all(next(self._sealing, None) for _ in range(steps)):
            self._sealing = None
        return self._sealing is not None

    def finish(self) -> Work[None]:
        """End the seal that is under way."""
        if self._sealing:
            yield from self._sealing

"""Read a service's calls to one dependency as traffic in which the service is the consumer."""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from tapedeck.errors import UsageError
from tapedeck.model.exchange import Sanitized
from tapedeck.tape.file import Tape

_CONSUMER = "service"


class DependencyCalls(Tape):
    def __init__(self, path: Path, name: str) -> None:
        super().__init__(path)
        self._name, known = name.strip().upper().replace("-", "_"), [each.name for each in self.header.dependencies]
        if self._name not in known:
            hint = f"its dependencies are {', '.join(known)}" if known else "record it with --dependency NAME=URL"
            raise UsageError(f"{path}: the tape has no dependency {self._name}", hint)

    def __iter__(self) -> Iterator[Sanitized]:
        return (replace(call, client=_CONSUMER) for call in self.calls() if call.dependency == self._name)

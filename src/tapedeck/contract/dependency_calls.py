"""Read a service's calls to one dependency as traffic in which the service is the consumer."""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from tapedeck.errors import UsageError
from tapedeck.model.exchange import Sanitized, dependency_name, describe_dependencies
from tapedeck.tape.file import Tape

_CONSUMER = "service"


class DependencyCalls(Tape):
    def __init__(self, path: Path, name: str) -> None:
        super().__init__(path)
        self._name, known = dependency_name(name), self.header.dependencies
        if all(each.name != self._name for each in known):
            raise UsageError(f"{path}: the tape has no dependency {self._name}", describe_dependencies(known))

    def __iter__(self) -> Iterator[Sanitized]:
        return (replace(call, client=_CONSUMER) for call in self.calls() if call.dependency == self._name)

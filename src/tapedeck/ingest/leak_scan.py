"""Look for leaks in tapes and suites. A leak is given by its place, never by its value."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from tapedeck.config.keys import named_secrets
from tapedeck.content.address import parse_address
from tapedeck.content.view import View
from tapedeck.errors import FileError
from tapedeck.model.exchange import Message, Request, Sanitized
from tapedeck.model.progress import Progress, Work
from tapedeck.model.settings import RedactRules
from tapedeck.model.suite import SECRET_PREFIX, Case, Suite
from tapedeck.redact.leaf_index import LeafIndex
from tapedeck.redact.leak_detector import LeakDetector, SurrogateSpellings, SuspectedLeak
from tapedeck.redact.surrogates import has_checksum
from tapedeck.results.secrets import Leak, LeakScan
from tapedeck.suite import ledger
from tapedeck.suite.folder import locate_cases, read_suite
from tapedeck.suite.journal import INDEX, route_files
from tapedeck.suite.json_file import read_bytes
from tapedeck.tape.file import Tape, is_tape

_WORDS = {"credential": "a credential", "personal": "a personal value"}


def scan_for_leaks(paths: Iterable[Path], rules: RedactRules) -> Work[LeakScan]:
    scan, inspector = LeakScan(), LeakDetector(rules, named_secrets())
    suites: defaultdict[Path, list[Path]] = defaultdict(list)
    members: dict[Path, set[Path]] = {}
    for file, named in _files(paths).items():
        if file.parent not in members:
            index = file.parent / INDEX
            members[file.parent] = {index, *route_files(file.parent)} if _is_index(index) else set()
        if file in members[file.parent]:
            suites[file.parent].append(file)
        elif file.parent.name == ledger.FOLDER and _is_index(file.parent.parent / INDEX):
            scan.leaks += _in_lines(file, inspector, None)
            scan.files += 1
        elif is_tape(file):
            scan.leaks += yield from _in_tape(Tape(file), LeakDetector(rules, named_secrets()))
            scan.files += 1
        elif named:
            scan.skipped.append(file)
    for folder, files in suites.items():
        yield Progress(f"scanning {folder}")
        scan.leaks += dict.fromkeys(_in_suite(folder, files, LeakDetector(rules, named_secrets())))
        scan.files += len(files)
    return scan


def _files(paths: Iterable[Path]) -> dict[Path, bool]:
    """Each file, and whether it was named. Hidden folders are not entered."""
    files: dict[Path, bool] = {}
    for path in paths:
        if not path.exists():
            raise FileError(f"{path}: no such file or folder", "name tapes, suites, or folders that hold them")
        for folder, folders, names in path.walk():
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            files |= {folder / name: False for name in sorted(names) if (folder / name).is_file()}
        if path.is_file():
            files[path] = True
    return files


def _is_index(file: Path) -> bool:
    """Another tool's `suite.json` has no format."""
    return file.is_file() and b'"format"' in read_bytes(file)


def _in_tape(tape: Tape, inspector: LeakDetector) -> Work[list[Leak]]:
    for mark in (mark for exchange in tape for mark in exchange.surrogates if not has_checksum(mark.text)):
        inspector.register_surrogate(mark.text, mark.kind)
    leaks: list[Leak] = []
    for seq, exchange in enumerate(tape, 1):
        spelled = SurrogateSpellings(mark.text for mark in exchange.surrogates)
        for message in (exchange.request, exchange.response):
            suspects = _suspects(message, exchange, inspector)
            found = [each for each in suspects if not _is_surrogate(each, inspector, spelled)]
            leaks += _leaks(f"{tape.path}: seq {seq}", message, found, inspector)
        yield Progress(f"scanning {tape.path}", seq)
    return leaks


def _in_suite(folder: Path, files: list[Path], inspector: LeakDetector) -> Iterator[Leak]:
    """The whole suite tells which values are surrogates, but only the given files are reported on."""
    suite, places = read_suite(folder), locate_cases(folder)
    suspects = [(case, m, _suspects(m, case, inspector)) for case in suite.cases for m in (case.request, case.response)]
    spelled = SurrogateSpellings(_admit_surrogates(suite, suspects, inspector))
    judged: set[str] = set()
    for case, message, each in suspects:
        file, line = places[case.id]
        judged.update(suspect.value for suspect in each)
        found = [suspect for suspect in each if not _is_surrogate(suspect, inspector, spelled)]
        yield from _leaks(f"{file}:{line}", message, found, inspector) if file in files else ()
    for file in files:
        yield from _in_lines(file, inspector, None if file.name == INDEX else judged)


def _admit_surrogates(
    suite: Suite, suspects: Iterable[tuple[Case, Message, list[SuspectedLeak]]], inspector: LeakDetector
) -> list[str]:
    """A long credential must show its stamp. Any other value must stand where the suite says that a surrogate does."""
    known = [SuspectedLeak((), secret.surrogate, secret.kind, "") for secret in suite.secrets]
    for case, message, each in suspects:
        noisy = {parse_address(address) for address in case.noise} if message is case.response else set()
        known += (s for s in each if has_checksum(s.value) or any(s.path[: len(path)] == path for path in noisy))
    trusted = [each for each in known if not each.needs_checksum or has_checksum(each.value)]
    for surrogate in trusted:
        inspector.register_surrogate(surrogate.value, surrogate.kind)
    return [each.value for each in trusted]


def _in_lines(file: Path, inspector: LeakDetector, judged: set[str] | None) -> Iterator[Leak]:
    """What stands outside any message, as in the reason for a skip. `judged` is None for a file without messages."""
    for number, line in enumerate(read_bytes(file).decode(errors="replace").split("\n"), 1):
        shown = inspector.credentials_in_text(line.replace("\\n", "\n"))
        if any(judged is None or value not in judged for value in shown):
            yield Leak(f"{file}:{number}", _WORDS["credential"])
        for name in sorted(inspector.named_secrets_in_text(line)) if judged is None else ():
            yield Leak(f"{file}:{number}", f"the value of {SECRET_PREFIX}{name}")


def _suspects(message: Message, holder: Case | Sanitized, inspector: LeakDetector) -> list[SuspectedLeak]:
    return list(inspector.suspects(LeafIndex(View(message)), holder.request))


def _is_surrogate(suspect: SuspectedLeak, inspector: LeakDetector, spelled: SurrogateSpellings) -> bool:
    return has_checksum(suspect.value) or inspector.is_known_surrogate(suspect) or spelled.explain(suspect)


def _leaks(place: str, message: Message, found: list[SuspectedLeak], inspector: LeakDetector) -> Iterator[Leak]:
    side = "request" if isinstance(message, Request) else "response"
    values = {each.value for each in found}
    for path, kind in dict.fromkeys((each.path, each.kind) for each in found):
        yield Leak(place, f"{_WORDS[kind]} in the {side}, at {inspector.address(path, values)}")
    for name in sorted(inspector.named_secrets_in(message)):
        yield Leak(place, f"the value of {SECRET_PREFIX}{name} in the {side}")

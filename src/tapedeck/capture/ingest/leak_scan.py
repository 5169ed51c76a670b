"""Find what still looks like a secret in tapes and suites, without the key. A leak is reported by its place alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tapedeck.capture.ingest.leak_detector import LeakDetector, SurrogateSpellings, SuspectedLeak
from tapedeck.content.address import ValuePath, lies_within, parse_address
from tapedeck.errors import FileError
from tapedeck.files import is_draft
from tapedeck.model.exchange import Message, Sanitized
from tapedeck.model.progress import Progress, Work
from tapedeck.model.settings import RedactRules
from tapedeck.model.suite import SECRET_PREFIX, Case, Effect, Suite
from tapedeck.redact.known.surrogates import has_checksum, lacks_checksum
from tapedeck.redact.replace.replace_values import side_of
from tapedeck.results.secrets import Leak, LeakScan
from tapedeck.storage.suite.folder import SuiteFolder, open_suite
from tapedeck.storage.suite.journal import INDEX, LEDGER
from tapedeck.storage.suite.json_file import read_bytes
from tapedeck.storage.tape.file import Tape, is_tape

_KIND_NAMES = {"credential": "a credential", "personal": "a personal value"}


class _SuiteMessage(NamedTuple):
    """A message of a suite, with the values in it that look like secrets."""

    case: Case
    holder: Case | Effect
    """The case itself, or the effect that the message is part of."""
    message: Message
    suspects: list[SuspectedLeak]


def scan_for_leaks(paths: Iterable[Path], rules: RedactRules) -> Work[LeakScan]:
    scan = LeakScan()
    detector = LeakDetector(rules)
    suite_at = cache(_suite_at)
    suites: defaultdict[SuiteFolder, list[Path]] = defaultdict(list)
    for file, named in _list_files(paths).items():
        in_ledger = file.parent.name == LEDGER and not suite_at(file.parent)
        suite = suite_at(file.parent.parent if in_ledger else file.parent)
        if suite and file in suite.ledger_files:
            scan.leaks += _scan_lines(file, suite.files[file], detector, checked=None)
            scan.files += 1
        elif suite and file in suite.files:
            suites[suite].append(file)
        elif file.exists() and is_tape(file):  # a command may have removed a route's file since it was listed
            scan.leaks += yield from _scan_tape(Tape(file), LeakDetector(rules))
            scan.files += 1
        elif named:
            scan.skipped.append(file)
    for suite, files in suites.items():
        yield Progress(f"scanning {suite.path}")
        scan.leaks += dict.fromkeys(_scan_suite(suite, files, LeakDetector(rules)))
        scan.files += len(files)
    return scan


def _list_files(paths: Iterable[Path]) -> dict[Path, bool]:
    """Map each file to whether it was given as a path, and not found in a folder.

    Hidden folders are skipped, and so are the drafts that other commands are still writing.
    """
    files: dict[Path, bool] = {}
    for path in paths:
        if not path.exists():
            raise FileError(f"{path}: no such file or folder", "name tapes, suites, or folders that hold them")
        for folder, folders, names in path.walk():
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for name in sorted(names):
                file = folder / name
                if file.is_file() and not is_draft(file):
                    files[file] = False
        if path.is_file():
            files[path] = True
    return files


def _suite_at(folder: Path) -> SuiteFolder | None:
    """The suite in a folder, if there is one. Another tool's `suite.json` has no `format` key."""
    index = folder / INDEX
    if index.is_file() and b'"format"' in read_bytes(index):
        return open_suite(folder)
    return None


def _scan_tape(tape: Tape, detector: LeakDetector) -> Work[list[Leak]]:
    for exchange in tape.all_exchanges():
        for mark in exchange.surrogates:
            if not has_checksum(mark.text):
                detector.surrogates.register_surrogate(mark.text, mark.kind)
    leaks: list[Leak] = []
    detector.places = tape.header.places
    counts: Counter[str] = Counter()
    for exchange in tape.all_exchanges():
        kind = "call" if exchange.dependency else "seq"
        counts[kind] += 1
        place = f"{tape.path}: {kind} {counts[kind]}"
        surrogates = [mark.text for mark in exchange.surrogates]
        spellings = SurrogateSpellings(surrogates + _signatures(exchange))
        for message in (exchange.request, exchange.response):
            suspects = detector.find_suspects(message, exchange)
            leaked = detector.drop_surrogates(suspects, spellings)
            leaks += _describe_leaks(place, message, leaked, detector)
        yield Progress(f"scanning {tape.path}", counts.total())
    return leaks


def _scan_suite(folder: SuiteFolder, files: list[Path], detector: LeakDetector) -> Iterator[Leak]:
    """Yield the leaks in the given files of a suite. The whole suite is read, to learn which values are surrogates."""
    suite = folder.suite
    detector.places = suite.places
    messages = list(_suite_messages(suite, detector))
    signatures = []
    for case in suite.cases:
        for holder in _holders(case):
            signatures += _signatures(holder)
    spellings = SurrogateSpellings(_register_surrogates(suite, messages, detector) + signatures)
    checked: set[str] = set()
    for case, holder, message, suspects in messages:
        checked.update(suspect.value for suspect in suspects)
        file, line = folder.case_places[case.id]
        if file in files:
            place = f"{file}:{line}{_describe_holder(holder)}"
            yield from _describe_leaks(place, message, detector.drop_surrogates(suspects, spellings), detector)
    for case in suite.cases:
        file, line = folder.case_places[case.id]
        if file in files:
            yield from _scan_own_text(f"{file}:{line}", case, detector)
    for file in files:
        yield from _scan_lines(file, folder.files[file], detector, None if file.name == INDEX else checked)


def _holders(case: Case) -> list[Case | Effect]:
    return [case, *case.effects]


def _suite_messages(suite: Suite, detector: LeakDetector) -> Iterator[_SuiteMessage]:
    for case in suite.cases:
        for holder in _holders(case):
            for message in (holder.request, holder.response):
                suspects = list(detector.find_suspects(message, holder))
                yield _SuiteMessage(case, holder, message, suspects)


def _scan_own_text(place: str, case: Case, detector: LeakDetector) -> Iterator[Leak]:
    text = "\n".join((case.name, case.note, case.skip, case.retired, *case.tags))
    for name in sorted(detector.named_secrets_in_text(text)):
        yield Leak(place, f"the value of {SECRET_PREFIX}{name} in the case's own text")


def _describe_holder(holder: Case | Effect) -> str:
    if isinstance(holder, Case):
        return ""
    if holder.asked:
        return f", the {holder.channel} {holder.name}"
    return f", a {holder.channel} to {holder.name}"


def _signatures(signed: Sanitized | Case | Effect) -> list[str]:
    """The surrogates of a request's signatures, and their timestamps, which are not secret."""
    surrogates = [signature.text for signature in signed.signatures]
    timestamps = [signature.timestamp.text for signature in signed.signatures if signature.timestamp]
    return surrogates + timestamps


def _register_surrogates(suite: Suite, messages: list[_SuiteMessage], detector: LeakDetector) -> list[str]:
    """Register the suite's surrogates with the detector, and return them.

    A long credential needs a valid checksum. Any other value must be one that the suite lists as a secret or as noise.
    A suite does not list the surrogates in its keys, so a personal value passes there.
    """
    listed = [SuspectedLeak((), secret.surrogate, secret.kind, "") for secret in suite.secrets]
    for stored in messages:
        noisy = _noisy_paths(stored.holder, stored.message)
        for suspect in stored.suspects:
            is_in_key = not suspect.path
            if has_checksum(suspect.value) or is_in_key or lies_within(suspect.path, noisy):
                listed.append(suspect)
    surrogates = []
    for suspect in listed:
        if suspect.kind == "credential" and lacks_checksum(suspect.value):
            continue
        detector.surrogates.register_surrogate(suspect.value, suspect.kind)
        surrogates.append(suspect.value)
    return surrogates


def _noisy_paths(holder: Case | Effect, message: Message) -> set[ValuePath]:
    """Where a message has noise. Only the side that is judged has any."""
    is_sent_by_service = isinstance(holder, Effect) and not holder.asked
    judged = holder.request if is_sent_by_service else holder.response
    if message is not judged:
        return set()
    return {parse_address(address) for address in holder.noise}


def _scan_lines(file: Path, data: bytes, detector: LeakDetector, checked: set[str] | None) -> Iterator[Leak]:
    """Scan the text outside messages, such as the reason for a skip.

    `checked` holds the values already checked in the file's messages, and is None for a file without any.
    """
    for number, line in enumerate(data.decode(errors="replace").split("\n"), 1):
        credentials = detector.credentials_in_text(line.replace("\\n", "\n"))
        if any(checked is None or value not in checked for value in credentials):
            yield Leak(f"{file}:{number}", _KIND_NAMES["credential"])
        if checked is None:
            for name in sorted(detector.named_secrets_in_text(line)):
                yield Leak(f"{file}:{number}", f"the value of {SECRET_PREFIX}{name}")


def _describe_leaks(
    place: str, message: Message, leaked: list[SuspectedLeak], detector: LeakDetector
) -> Iterator[Leak]:
    side = side_of(message)
    values = {suspect.value for suspect in leaked}
    paths_and_kinds = dict.fromkeys((suspect.path, suspect.kind) for suspect in leaked)
    for path, kind in paths_and_kinds:
        where = f"at {detector.safe_address(path, values)}" if path else "in a key"
        yield Leak(place, f"{_KIND_NAMES[kind]} in the {side}, {where}")
    for name in sorted(detector.named_secrets_in(message)):
        yield Leak(place, f"the value of {SECRET_PREFIX}{name} in the {side}")

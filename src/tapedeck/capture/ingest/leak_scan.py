"""Find what still looks like a secret in tapes and suites, without the key. A leak is reported by its place alone."""

from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Iterator
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from tapedeck.content.address import ValuePath, format_address, lies_within, parse_address
from tapedeck.content.names_and_ids import resource_of_route
from tapedeck.content.view import View
from tapedeck.errors import FileError
from tapedeck.files import is_draft
from tapedeck.model.exchange import Message, Place, Request, Sanitized, SecretKind
from tapedeck.model.progress import Progress, Work
from tapedeck.model.settings import RedactRules
from tapedeck.model.suite import SECRET_PREFIX, Case, Effect, Suite
from tapedeck.redact.detect.by_shape import detect_by_shape
from tapedeck.redact.detect.run import detect_at_addresses, detect_in_keys, detect_secrets
from tapedeck.redact.detect.split_texts import find_split_texts
from tapedeck.redact.detect.user_rules import RedactRuleMatcher
from tapedeck.redact.known.surrogates import can_hold_checksum, has_checksum
from tapedeck.redact.known.vault import Vault
from tapedeck.redact.text.leaf_index import LeafIndex, index_duplicate_keys
from tapedeck.redact.text.spelling_search import SpellingMatcher
from tapedeck.results.secrets import Leak, LeakScan
from tapedeck.storage.config.keys import named_secrets
from tapedeck.storage.suite.folder import SuiteFolder, open_suite
from tapedeck.storage.suite.journal import INDEX, LEDGER
from tapedeck.storage.suite.json_file import read_bytes
from tapedeck.storage.tape.file import Tape, is_tape

_KIND_NAMES = {"credential": "a credential", "personal": "a personal value"}


class SuspectedLeak(NamedTuple):
    path: ValuePath
    """Where the value is in its message. Empty if the value is in the key of a mapping."""
    value: str
    kind: SecretKind
    text: str
    """The text of the leaf that holds the value."""
    inner: tuple[str, ...] = ()
    """The texts that the value encodes."""


class SurrogateSpellings:
    """Finds surrogates in any of their spellings. Few values need this search, so it is built on demand."""

    def __init__(self, surrogates: Iterable[str]) -> None:
        self._surrogates = surrogates

    def covers(self, suspect: SuspectedLeak) -> bool:
        """Whether the suspect overlaps a spelling of a surrogate, or wraps one."""
        if any(map(self._matcher.hits, suspect.inner)):
            return True
        start = suspect.text.index(suspect.value)
        end = start + len(suspect.value)
        return any(hit.start < end and start < hit.end for hit in self._matcher.hits(suspect.text))

    @cached_property
    def _matcher(self) -> SpellingMatcher[None]:
        matcher: SpellingMatcher[None] = SpellingMatcher()
        for text in self._surrogates:
            matcher.add(text, text, None, as_word=len(text) < 8)
        return matcher


class LeakDetector:
    def __init__(self, rules: RedactRules) -> None:
        self._rules = RedactRuleMatcher(rules)
        self.surrogates = Vault(b"")
        self.places: Collection[Place] = ()
        self._named: SpellingMatcher[str] = SpellingMatcher()
        for name, value in named_secrets().items():
            self._named.add(value, value, name, as_word=len(value) < 8)

    def is_surrogate(self, suspect: SuspectedLeak, spellings: SurrogateSpellings) -> bool:
        value = suspect.value
        return has_checksum(value) or self.surrogates.is_surrogate(value, suspect.kind) or spellings.covers(suspect)

    def find_suspects(self, message: Message, exchange: Sanitized | Case | Effect) -> Iterator[SuspectedLeak]:
        """Yield each value in the message that the sanitizer would take for a secret, surrogates included."""
        request, whole = exchange.request, LeafIndex(View(message))
        for value, kind in detect_in_keys(whole.tree):
            if not self._rules.spares(value, kind):
                yield SuspectedLeak((), value, kind, value)
        resource = resource_of_route(request.target)
        addresses = {place.address for place in self.places if place.resource == resource and message is not request}
        for index in filter(None, (whole, index_duplicate_keys(whole))):
            found = chain(detect_at_addresses(index, addresses), detect_secrets(index, request, exchange.response))
            covered: set[int] = set()
            for each in self._rules.apply(found, index, request):
                text, value, below = index.texts[each.leaf], each.text(index), index.below(each.leaf)
                if each.leaf not in covered:
                    inner = tuple(index.texts[leaf] for leaf in below) if value == text else ()
                    yield SuspectedLeak(index.leaves[each.leaf].path, value, each.kind, text, inner)
                if value == text or has_checksum(value):
                    covered.update(below)
        for split in find_split_texts(whole, request):
            for start, end, kind, _ in split.detect():
                if not self._rules.spares(value := split.text[start:end], kind):
                    yield SuspectedLeak(whole.leaves[split.leaf_at(start)].path, value, kind, value)

    def safe_address(self, path: ValuePath, values: Container[str]) -> str:
        """Format an address with `*` in place of each key that is a secret."""
        steps = (step for step in path if isinstance(step, str))
        unsafe = {s for s in steps if s in values or any(detect_by_shape(s)) or self.named_secrets_in_text(s)}
        return format_address((path[0], *("*" if step in unsafe else step for step in path[1:])))

    def named_secrets_in(self, message: Message) -> set[str]:
        """The names of the user's own secrets that a message holds, in any spelling."""
        texts = (LeafIndex(View(message)).text, message.body.decode("latin-1")) if self._named else ()
        return set(chain.from_iterable(map(self.named_secrets_in_text, texts)))

    def named_secrets_in_text(self, text: str) -> set[str]:
        return {hit.tag for hit in self._named.hits(text)}

    def credentials_in_text(self, text: str) -> list[str]:
        """The values that have the shape of a credential and lack the checksum of a surrogate."""
        values = (text[each.start : each.end] for each in detect_by_shape(text) if each.kind == "credential")
        without_checksum = (value for value in values if can_hold_checksum(value) and not has_checksum(value))
        return [value for value in without_checksum if not self._rules.spares(value, "credential")]


def scan_for_leaks(paths: Iterable[Path], rules: RedactRules) -> Work[LeakScan]:
    scan, detector = LeakScan(), LeakDetector(rules)
    suite_at = cache(_suite_at)
    suites: defaultdict[SuiteFolder, list[Path]] = defaultdict(list)
    for file, named in _list_files(paths).items():
        in_ledger = file.parent.name == LEDGER and not suite_at(file.parent)
        suite = suite_at(file.parent.parent if in_ledger else file.parent)
        if suite and file in suite.ledger_files:
            scan.leaks += _scan_lines(file, suite.files[file], detector, None)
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
                if (folder / name).is_file() and not is_draft(folder / name):
                    files[folder / name] = False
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
    for mark in (
        mark for exchange in tape.all_exchanges() for mark in exchange.surrogates if not has_checksum(mark.text)
    ):
        detector.surrogates.register_surrogate(mark.text, mark.kind)
    leaks: list[Leak] = []
    detector.places = tape.header.places
    counts: Counter[str] = Counter()
    for exchange in tape.all_exchanges():
        counts[kind := "call" if exchange.dependency else "seq"] += 1
        spellings = SurrogateSpellings([each.text for each in exchange.surrogates] + _signatures(exchange))
        for message in (exchange.request, exchange.response):
            suspects = detector.find_suspects(message, exchange)
            found = [each for each in suspects if not detector.is_surrogate(each, spellings)]
            leaks += _describe_leaks(f"{tape.path}: {kind} {counts[kind]}", message, found, detector)
        yield Progress(f"scanning {tape.path}", counts.total())
    return leaks


def _scan_suite(folder: SuiteFolder, files: list[Path], detector: LeakDetector) -> Iterator[Leak]:
    """Yield the leaks in the given files of a suite. The whole suite is read, to learn which values are surrogates."""
    suite, places = folder.suite, folder.case_places
    detector.places = suite.places
    holders = [(case, holder) for case in suite.cases for holder in list[Case | Effect]((case, *case.effects))]
    messages = [(case, holder, message) for case, holder in holders for message in (holder.request, holder.response)]
    suspects = [(holder, message, list(detector.find_suspects(message, holder))) for _, holder, message in messages]
    signatures = [text for _, holder in holders for text in _signatures(holder)]
    spellings = SurrogateSpellings(_register_surrogates(suite, suspects, detector) + signatures)
    checked: set[str] = set()
    for (case, _, _), (holder, message, each) in zip(messages, suspects, strict=True):
        file, line = places[case.id]
        checked.update(suspect.value for suspect in each)
        found = [suspect for suspect in each if not detector.is_surrogate(suspect, spellings)]
        place = f"{file}:{line}" + _describe_holder(holder)
        yield from _describe_leaks(place, message, found, detector) if file in files else ()
    for case in (case for case in suite.cases if places[case.id][0] in files):
        place = ":".join(map(str, places[case.id]))
        names = detector.named_secrets_in_text("\n".join((case.name, case.note, case.skip, case.retired, *case.tags)))
        yield from (Leak(place, f"the value of {SECRET_PREFIX}{name} in the case's own text") for name in sorted(names))
    for file in files:
        yield from _scan_lines(file, folder.files[file], detector, None if file.name == INDEX else checked)


def _describe_holder(holder: Case | Effect) -> str:
    if isinstance(holder, Case):
        return ""
    return f", the {holder.channel} {holder.name}" if holder.asked else f", a {holder.channel} to {holder.name}"


def _signatures(signed: Sanitized | Case | Effect) -> list[str]:
    """The surrogates of a request's signatures, and their timestamps, which are not secret."""
    timestamps = [each.timestamp.text for each in signed.signatures if each.timestamp]
    return [each.text for each in signed.signatures] + timestamps


def _register_surrogates(
    suite: Suite, suspects: Iterable[tuple[Case | Effect, Message, list[SuspectedLeak]]], detector: LeakDetector
) -> list[str]:
    """Register the suite's surrogates with the detector, and return them.

    A long credential needs a valid checksum. Any other value must be one that the suite lists as a secret or as noise.
    A suite does not list the surrogates in its keys, so a personal value passes there.
    """
    known = [SuspectedLeak((), secret.surrogate, secret.kind, "") for secret in suite.secrets]
    for holder, message, each in suspects:
        judged = holder.request if isinstance(holder, Effect) and not holder.asked else holder.response
        noisy = {parse_address(address) for address in holder.noise} if message is judged else set()
        known += (s for s in each if has_checksum(s.value) or not s.path or lies_within(s.path, noisy))
    trusted = [s for s in known if s.kind != "credential" or not can_hold_checksum(s.value) or has_checksum(s.value)]
    for surrogate in trusted:
        detector.surrogates.register_surrogate(surrogate.value, surrogate.kind)
    return [each.value for each in trusted]


def _scan_lines(file: Path, data: bytes, detector: LeakDetector, checked: set[str] | None) -> Iterator[Leak]:
    """Scan the text outside messages, such as the reason for a skip.

    `checked` holds the values already checked in the file's messages, and is None for a file without any.
    """
    for number, line in enumerate(data.decode(errors="replace").split("\n"), 1):
        credentials = detector.credentials_in_text(line.replace("\\n", "\n"))
        if any(checked is None or value not in checked for value in credentials):
            yield Leak(f"{file}:{number}", _KIND_NAMES["credential"])
        for name in sorted(detector.named_secrets_in_text(line)) if checked is None else ():
            yield Leak(f"{file}:{number}", f"the value of {SECRET_PREFIX}{name}")


def _describe_leaks(place: str, message: Message, found: list[SuspectedLeak], detector: LeakDetector) -> Iterator[Leak]:
    side = "request" if isinstance(message, Request) else "response"
    values = {each.value for each in found}
    for path, kind in dict.fromkeys((each.path, each.kind) for each in found):
        where = f"at {detector.safe_address(path, values)}" if path else "in a key"
        yield Leak(place, f"{_KIND_NAMES[kind]} in the {side}, {where}")
    for name in sorted(detector.named_secrets_in(message)):
        yield Leak(place, f"the value of {SECRET_PREFIX}{name} in the {side}")

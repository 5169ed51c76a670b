"""Locate a tape's spools and seal them: sanitize them once more and write the tape or its numbered parts."""

import glob
import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import chain, islice
from pathlib import Path

from tapedeck.errors import FileError, MissingSecretError
from tapedeck.file_locks import claim_file
from tapedeck.model.exchange import Sanitized, TapeHeader
from tapedeck.model.limits import SECRETS_KEPT
from tapedeck.model.progress import Progress, Work
from tapedeck.model.settings import RedactRules
from tapedeck.redact.known.secret_traces import SecretTracer
from tapedeck.redact.known.surrogates import fingerprint_key
from tapedeck.redact.request_signatures import SignatureLearner
from tapedeck.redact.sanitizer import Sanitizer
from tapedeck.results.tapes import SealSummary
from tapedeck.storage.config.keys import find_key, named_secrets, private_folder
from tapedeck.storage.tape.file import Tape, write_tape
from tapedeck.storage.tape.spool import Spool


def build_tracer(spools: Iterable[Spool], key: bytes) -> SecretTracer:
    """Build a tracer for every secret that was learned while these spools were written."""
    return SecretTracer(key, chain.from_iterable(spool.traces() for spool in spools))


def seal_spool(spool: Spool, folder: Path, sanitizer: Sanitizer, summary: SealSummary) -> Work[None]:
    """Write the spool's tape into the folder, and delete the spool."""
    tape, label = folder / spool.label.tape, spool.label
    learner = SignatureLearner(sanitizer.vault, {})
    earlier = 0
    if label.keep:
        sanitizer.places.update(Tape(tape).header.places)
    for exchange in _trim_vault_between(_read_earlier(tape, label.keep), sanitizer):
        sanitizer.learn_credential_places(exchange)
        learner.remember(exchange)
        earlier += not exchange.dependency
    order = []
    for offset, entry in _trim_vault_between(spool.entries(), sanitizer):
        sanitizer.learn_credential_places(entry.exchange)
        sanitizer.confirm_names(entry.exchange)
        learner.remember(entry.exchange)
        order.append((entry.rank, offset))
        yield Progress("checking exchanges for secrets", len(order))
    order.sort()
    old = (_sanitize_again(exchange, (), sanitizer, learner) for exchange in _read_earlier(tape, label.keep))
    entries = spool.entries_at(offset for _, offset in order)
    new = (summary.count(_sanitize_again(entry.exchange, entry.verbatim, sanitizer, learner)) for entry in entries)
    places = tuple(sorted(sanitizer.places))
    header = TapeHeader(
        key_fingerprint=label.key_fingerprint,
        utc_offset=label.utc_offset,
        places=places,
        dependencies=label.dependencies,
    )
    yield from write_tape(tape, header, _trim_vault_between(chain(old, new), sanitizer), label.keep + len(order))
    spool.delete()
    summary.tapes.append(tape)
    summary.earlier += earlier
    summary.torn_bytes += spool.torn_bytes


def seal_leftovers(tape: Path, rules: RedactRules, *, force: bool = False) -> Work[SealSummary]:
    """Seal what a crash or a full disk left behind for this tape."""
    with ExitStack() as stack:
        if existing_spools(tape):  # without any, not even the tape's folder is to be made
            stack.enter_context(claim_file(tape))
        spools = [stack.enter_context(closing(Spool.reopen(path))) for path in existing_spools(tape)]
        key, summary = _key_of(spools, tape), SealSummary()
        sanitizer = Sanitizer(key, named_secrets(), rules=rules)
        sanitizer.trace_with(build_tracer(spools, key))
        if not force:
            for spool in spools:
                check_tape_is_unchanged(spool, tape.parent)
        for spool in spools:
            yield from seal_spool(spool, tape.parent, sanitizer, summary)
        return summary


def _sanitize_again(
    exchange: Sanitized, verbatim: tuple[str, ...], sanitizer: Sanitizer, learner: SignatureLearner
) -> Sanitized:
    """Replace the secrets that showed late, and the wrong signatures that came before the first valid one."""
    exchange, signatures = (exchange, exchange.signatures) if exchange.signatures else learner.extract(exchange)
    return learner.attach(sanitizer.sanitize(exchange, verbatim), signatures)


def _trim_vault_between[T](items: Iterable[T], sanitizer: Sanitizer) -> Iterator[T]:
    """Keep the vault small between one exchange and the next. The tracer brings back what an exchange needs."""
    for item in items:
        yield item
        sanitizer.vault.trim(SECRETS_KEPT)


def _read_earlier(tape: Path, count: int) -> Iterator[Sanitized]:
    return islice(Tape(tape).all_exchanges(), count) if count else iter(())


def _key_of(spools: list[Spool], tape: Path) -> bytes:
    if not spools:
        hint = (
            "it is sealed already" if tape.exists() else "run this where the recording ran, with the name given to -o"
        )
        raise FileError(f"{tape}: no unsealed recording of this tape was found", hint)
    key = find_key()
    if key is None or any(spool.label.key_fingerprint != fingerprint_key(key) for spool in spools):
        raise MissingSecretError(f"{tape}: sealing needs the key that the recording used", "set TAPEDECK_KEY to it")
    return key


def check_tape_is_unchanged(spool: Spool, folder: Path) -> None:
    """Fail if sealing would replace a file that was written since the spool began, as by git or a copy."""
    tape = folder / spool.label.tape
    if tape.exists() and tape.stat().st_mtime_ns != spool.label.replaces:
        hint = "keep a copy of it; then import again, or replace it with a recording by: tapedeck seal --force"
        raise FileError(f"{tape} was written after this recording began", hint)


def part_path(tape: Path, number: int) -> Path:
    """The path of a numbered part, such as `traffic-0001.tape`. Part 0 is the tape itself, without rotation."""
    return tape.with_stem(f"{tape.stem}-{number:04}") if number else tape


def existing_parts(tape: Path) -> dict[int, Path]:
    """The files beside the tape that are named like its parts, by their number."""
    paths = tape.parent.glob(f"{glob.escape(tape.stem)}-[0-9]*{glob.escape(tape.suffix)}")
    numbers = {path: path.name.removesuffix(tape.suffix).rpartition("-")[2] for path in paths}
    return {int(n): path for path, n in numbers.items() if n.isdecimal() and path == part_path(tape, int(n))}


def spool_path(tape: Path, number: int) -> Path:
    return private_folder() / f"{_path_digest(tape)}-{number:04}.spool"


def existing_spools(tape: Path) -> list[Path]:
    return sorted(private_folder().glob(f"{_path_digest(tape)}-*.spool"))


def _path_digest(tape: Path) -> str:
    """Hash the tape's relative path, so that a project can be moved between a crash and the seal."""
    relative = os.path.relpath(tape.resolve(), private_folder().resolve())
    return hashlib.sha256(os.fsencode(relative)).hexdigest()[:16]

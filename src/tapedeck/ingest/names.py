"""Where the parts of a rotated tape go, and where their spools are."""

import glob
import hashlib
import os
from pathlib import Path

from tapedeck.config.keys import private_folder


def part_path(tape: Path, number: int) -> Path:
    """Part 0 is the tape itself, as it is written without rotation."""
    return tape.with_stem(f"{tape.stem}-{number:04}") if number else tape


def existing_parts(tape: Path) -> dict[int, Path]:
    paths = tape.parent.glob(f"{glob.escape(tape.stem)}-[0-9]*{glob.escape(tape.suffix)}")
    numbers = {path: path.name.removesuffix(tape.suffix).rpartition("-")[2] for path in paths}
    return {int(n): path for path, n in numbers.items() if n.isdecimal() and path == part_path(tape, int(n))}


def spool_path(tape: Path, number: int) -> Path:
    return private_folder() / f"{_digest(tape)}-{number:04}.spool"


def existing_spools(tape: Path) -> list[Path]:
    return sorted(private_folder().glob(f"{_digest(tape)}-*.spool"))


def _digest(tape: Path) -> str:
    """Of a relative path, so that a project can be moved between a crash and the seal."""
    relative = os.path.relpath(tape.resolve(), private_folder().resolve())
    return hashlib.sha256(os.fsencode(relative)).hexdigest()[:16]

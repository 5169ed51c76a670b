"""Name and list the files of a suite, and replace them atomically, together with a new entry of its ledger.

A write first puts every file into a draft folder. Renaming that folder to the journal commits the write. The journal is
then copied into place. If the copy is interrupted, the next command that opens the suite finishes it.

A command locks the folder while it reads or writes these files, so it sees all of a write or none of it.
"""

import hashlib
import re
import shutil
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

import msgspec

from tapedeck.files import atomic_write, writing
from tapedeck.storage.suite.json_file import read_bytes

INDEX = "suite.json"
LEDGER = "ledger"

_DRAFT = ".suite-draft"
_JOURNAL = ".suite-journal"
_LONGEST_SLUG = 80
"""It keeps a file's whole path within what Windows and git allow."""
_ROUTE_NAME = re.compile(r"(?:get|head|post|put|patch|delete|options)(?:-.*)?\.json")
_ROUTE_START = re.compile(rb'\s*\{\s*"route"\s*:')


def file_names(routes: Collection[str]) -> dict[str, str]:
    """A name for each route's file. Routes that would share one get a hash as well."""
    slugs = {route: _slug(route) for route in routes}
    reserved = ["", Path(INDEX).stem]
    uses = Counter([*slugs.values(), *reserved])
    names = {}
    for route, slug in slugs.items():
        suffix = "" if uses[slug] == 1 else f"-{_short_hash(route)}"
        names[route] = f"{slug}{suffix}.json"
    return names


def read_files(folder: Path) -> dict[Path, bytes]:
    """The index, the route files and the entries of the ledger. The caller must hold the folder's lock."""
    _finish_write(folder)
    if not (folder / INDEX).exists():
        return {}
    files = {folder / INDEX: read_bytes(folder / INDEX)} | _read_route_files(folder)
    for entry in sorted((folder / LEDGER).glob("*.json")):
        files[entry] = read_bytes(entry)
    return files


def _read_route_files(folder: Path) -> dict[Path, bytes]:
    """The files that hold cases, recognized by name (which also finds a damaged one) or by their first key."""
    files = {}
    for file in sorted(folder.glob("[!.]*.json")):
        if file.name == INDEX or file.is_dir():
            continue
        data = read_bytes(file)
        if _holds_cases(file.name, data):
            files[file] = data
    return files


def _holds_cases(name: str, data: bytes) -> bool:
    """A file of the user's, such as `options.json`, may have a route's name. It is JSON that holds something else."""
    if _ROUTE_START.match(data):
        return True
    if not _ROUTE_NAME.fullmatch(name):
        return False
    try:
        document = msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return True
    if not document:
        return True
    return isinstance(document, dict) and ("route" in document or "cases" in document)


def is_empty(folder: Path) -> bool:
    """Whether the folder holds nothing, or only the draft of an interrupted write."""
    return all(entry.name == _DRAFT for entry in folder.iterdir())


def replace_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Make these the suite's files. The caller must hold the folder's lock.

    Unrelated files, unchanged files and earlier ledger entries are not touched.
    """
    draft = folder / _DRAFT
    with writing(folder):
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        try:
            for name, data in files.items():
                _write_if_changed(draft / name, data)
            draft.rename(folder / _JOURNAL)
            _finish_write(folder)
        except KeyboardInterrupt:  # the user may commit the folder before any command opens it again
            _finish_write(folder)
            raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _finish_write(folder: Path) -> None:
    """Copy the journal into place, if there is one."""
    journal = folder / _JOURNAL
    if not journal.is_dir():
        return
    with writing(folder):
        for file in _read_route_files(folder):
            if not (journal / file.name).exists():
                file.unlink()
        for file in journal.rglob("*.json"):
            _write_if_changed(folder / file.relative_to(journal), file.read_bytes())
        shutil.rmtree(journal.rename(folder / _DRAFT))


def _write_if_changed(path: Path, data: bytes) -> None:
    if not path.is_file() or path.read_bytes() != data:
        with atomic_write(path) as file:
            file.write(data)


def _slug(route: str) -> str:
    words = re.findall(r"[a-z0-9]+", route.lower())
    return "-".join(words)[:_LONGEST_SLUG].rstrip("-")


def _short_hash(route: str) -> str:
    return hashlib.sha256(route.encode(errors="surrogatepass")).hexdigest()[:6]

"""List the secrets that a suite needs, and scan files for leaks. No result holds a secret's value."""

from collections.abc import Sequence
from pathlib import Path

from tapedeck.api.options import AnyPath, as_paths
from tapedeck.capture.ingest.leak_scan import scan_for_leaks
from tapedeck.model.progress import OnProgress, finish
from tapedeck.replay.credentials.run_secrets import RunSecrets
from tapedeck.results.secrets import LeakScan, SecretStatus
from tapedeck.storage.config.settings import load_settings
from tapedeck.storage.suite.folder import read_suite


def list_secrets(suite: AnyPath) -> list[SecretStatus]:
    """The secrets that a replay needs or can be given, as `tapedeck secrets` lists them."""
    return RunSecrets(read_suite(Path(suite)), settings=load_settings().for_secrets()).statuses()


def scan_files(paths: AnyPath | Sequence[AnyPath], *, on_progress: OnProgress | None = None) -> LeakScan:
    """Look for secrets in tapes, suites and folders of them, as `tapedeck scan` does."""
    return finish(scan_for_leaks(as_paths(paths), load_settings().for_redaction()), on_progress)

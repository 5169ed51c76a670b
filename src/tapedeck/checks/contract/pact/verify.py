"""Verify a pact with the Pact library, which runs in a process of its own and reaches the service through a relay.

The library's usage reporting is off. Messages are skipped, and pacts with unknown matchers or plugins are refused. The
library can hang: if it sends nothing for `--timeout` plus 15 seconds, it is run once more. The second run gets the
first run's answers, so no request is sent twice.

Before each interaction, the state URL gets a POST of `action`, `state` and `params`. In an exported pact, `params` has
the recorded ids and credentials. The service makes those valid, or answers with a JSON object of the values to use in
their place.
"""

import json
import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tapedeck.builds.build import build_of
from tapedeck.builds.service_output import Scrub
from tapedeck.checks.contract.pact.reader import Interaction, PactFile
from tapedeck.checks.contract.pact.relay import Relay
from tapedeck.content.rpc_operations import SAFE_METHODS
from tapedeck.errors import FileError, IncompleteError, UsageError
from tapedeck.model.phrases import count_of
from tapedeck.model.progress import Progress, Work
from tapedeck.model.settings import RedactRules, ServiceControl, Target
from tapedeck.model.verdict import Difference, DifferenceKind, Verdict
from tapedeck.replay.write_guard import check_may_write
from tapedeck.results.report import CaseReport
from tapedeck.transport.connection_options import check_connection_options

type Json = dict[str, Any]

_LONGEST_MISMATCH = 300
"""The library's description of a mismatch may quote whole values, so it is cut to this length."""
_TIMEOUT_MARGIN_SECONDS = 5
"""The library waits this much longer for an answer than the relay does, so that the relay times out first."""
_GRACE_SECONDS = 15
"""How long the library may be silent beyond the time-out of one request."""
_ATTEMPTS = 2
"""The library can hang, although rarely, so it gets a second run."""
_POLL_SECONDS = 0.01
"""The relay waits only this long for a request, so that the end of the library's process is soon noticed."""
_STATE_URL = re.compile(
    r"/.*|https?://(?:[^/?#\[\]]*@)?(?:[\w.-]+|\[[0-9A-Fa-f:]+\])(?::\d{1,5})?(?:[/?#].*)?", re.ASCII
)


def verify_interactions(
    pact: PactFile, target: Target, control: ServiceControl, redaction: RedactRules, state_url: str
) -> Work[tuple[list[CaseReport], list[str]]]:
    """Return a case for each interaction, and notes on the run. `state_url` is a URL, or a path on the target."""
    _check_allowed(pact, target, state_url)
    relay = Relay(redaction, pact.secrets)
    scrub = relay.sanitizer.scrub_text
    yield Progress("verifying")
    with (
        build_of(target, control).fresh_service(scrub) as service,
        relay.serve(service.target, state_url) as (url, relayed_state_url),
    ):
        milliseconds = round((target.timeout + _TIMEOUT_MARGIN_SECONDS) * 1000)
        job = {"provider": pact.provider, "relay": url, "state_url": relayed_state_url, "milliseconds": milliseconds}
        results = _run_library(pact, job, relay, target.timeout + _GRACE_SECONDS)
    cases = []
    failed_with_state = 0
    for position, interaction in enumerate(pact.interactions):
        case = _case(position + 1, interaction, results.get(str(position)), scrub)
        cases.append(case)
        if interaction.has_state and case.verdict == "fail":
            failed_with_state += 1
    notes = []
    if failed_with_state and not state_url:
        failed = count_of(failed_with_state, "interaction")
        notes.append(f"{failed} failed without the provider state that --state-url would set up")
    return cases, notes


def _check_allowed(pact: PactFile, target: Target, state_url: str) -> None:
    methods = [interaction.method for interaction in pact.interactions if interaction.is_http]
    if not methods:
        raise UsageError(f"{pact.path}: there is no HTTP interaction to verify", "message pacts are not verified")
    if state_url and not _STATE_URL.fullmatch(state_url):
        raise UsageError("--state-url takes a URL, or a path on the target", "write it like /_pact/state")
    check_connection_options(target)
    if state_url or not SAFE_METHODS.issuperset(methods):
        check_may_write(target, "verifying this pact writes")


def _run_library(pact: PactFile, job: Json, relay: Relay, patience: float) -> dict[str, Json]:
    """Return each interaction's result by its description. They are unsanitized, so their folder is temporary."""
    with TemporaryDirectory() as folder:
        pact_file = Path(folder, "pact.json")
        job_file = Path(folder, "job.json")
        pact_file.write_bytes(pact.verifier_input)
        for _ in range(_ATTEMPTS):
            job_file.write_text(json.dumps(job | {"pact": str(pact_file)}), encoding="utf-8")
            relay.rewind()
            status = _run_while_active(job_file, relay, patience)
            if relay.failure:
                raise relay.failure
            if status is not None:
                break
        else:
            message = f"the Pact library did nothing for {patience:g} s after {count_of(relay.answered, 'request')}"
            raise IncompleteError(f"{message}, so it was stopped", "run it again, or update pact-python")
        if status:
            raise IncompleteError(f"the Pact library exited with {status}", "check that pact-python is up to date")
        results = json.loads(job_file.read_bytes()).get("interactionResults")
    if not results:
        raise FileError(f"{pact.path}: the Pact library cannot load this pact", "check its matching rules")
    return {result["description"]: result for result in results}


def _run_while_active(job_file: Path, relay: Relay, patience: float) -> int | None:
    """Return the library's exit status, or kill it once the relay fails or is idle for `patience` seconds."""
    command = [sys.executable, "-m", f"{__package__}.verifier_process", str(job_file)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet) as process:
        try:
            while not relay.failure and time.monotonic() < relay.last_active + patience:
                if process.poll() is not None:
                    return process.returncode
                relay.answer_next(_POLL_SECONDS)
            return None
        finally:
            process.kill()


def _case(seq: int, interaction: Interaction, result: Json | None, scrub: Scrub) -> CaseReport:
    differences = _differences(result, scrub)
    verdict, reason = _verdict(interaction, result, bool(differences))
    return CaseReport(
        id=f"{seq}. {interaction.description}",
        seq=seq,
        route=interaction.route,
        verdict=verdict,
        differences=differences if verdict == "fail" else (),
        reason=scrub(reason),
    )


def _differences(result: Json | None, scrub: Scrub) -> tuple[Difference, ...]:
    """The differences that the library found, with that of the status first."""
    if not result or not result.get("mismatch"):
        return ()
    mismatches = result["mismatch"].get("mismatches", ())
    differences = [_difference(mismatch, scrub) for mismatch in mismatches]
    differences.sort(key=lambda difference: (difference.path != "status", difference.path, difference.words))
    return tuple(differences)


def _verdict(interaction: Interaction, result: Json | None, differs: bool) -> tuple[Verdict, str]:
    if result is None:
        if interaction.is_http:
            return "error", "the Pact library passed it over"
        return "skipped", "it is not HTTP"
    if result["result"] == "OK":
        return "pass", ""
    if result.get("pending"):
        return "skipped", "pending in the pact, and not met yet"
    if differs:
        return "fail", ""
    return "error", str(result.get("mismatch", {}).get("message", "it could not be run"))


def _difference(mismatch: Json, scrub: Scrub) -> Difference:
    if mismatch["type"] == "StatusMismatch":
        return Difference("status", "value", mismatch["expected"], mismatch["actual"])
    words = scrub(mismatch["mismatch"])[:_LONGEST_MISMATCH]
    return Difference(scrub(_mismatch_address(mismatch)), _mismatch_kind(words), words=words)


def _mismatch_address(mismatch: Json) -> str:
    if mismatch["type"] == "BodyTypeMismatch":
        return "header.content-type"
    if header := mismatch.get("key"):
        return f"header.{header.lower()}"
    address: str = mismatch.get("path", "$")
    return address


def _mismatch_kind(words: str) -> DifferenceKind:
    """Label a mismatch by the library's wording, since its results have no field for this. No verdict depends on it."""
    if " missing" in words:
        return "removed"
    if " to be " in words:
        return "type"
    return "value"

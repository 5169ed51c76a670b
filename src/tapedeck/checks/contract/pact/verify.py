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
from tapedeck.model.verdict import Difference, Verdict
from tapedeck.replay.write_guard import check_may_write
from tapedeck.results.report import CaseReport
from tapedeck.transport.connection_options import check_connection_options

type Json = dict[str, Any]

_LONGEST_MISMATCH = 300
_GRACE_SECONDS = 15
"""How long the library may be silent beyond the time-out of one request."""
_ATTEMPTS = 2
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
        milliseconds = round((target.timeout + 5) * 1000)  # the relay must time out first
        job = {"provider": pact.provider, "relay": url, "state_url": relayed_state_url, "milliseconds": milliseconds}
        results = _run_library(pact, job, relay, target.timeout + _GRACE_SECONDS)
    cases = [_case(n, each, results.get(str(n)), scrub) for n, each in enumerate(pact.interactions)]
    failed = sum(each.has_state and case.verdict == "fail" for each, case in zip(pact.interactions, cases, strict=True))
    note = f"{count_of(failed, 'interaction')} failed without the provider state that --state-url would set up"
    return cases, [note] if failed and not state_url else []


def _check_allowed(pact: PactFile, target: Target, state_url: str) -> None:
    methods = [each.route.partition(" ")[0] for each in pact.interactions if each.is_http]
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
        pact_file, job_file = Path(folder, "pact.json"), Path(folder, "job.json")
        pact_file.write_bytes(pact.verifier_input)
        for _ in range(_ATTEMPTS):  # the library can hang, although rarely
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
    command, quiet = [sys.executable, "-m", f"{__package__}.verifier_process", str(job_file)], subprocess.DEVNULL
    with subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet) as process:
        try:
            while not relay.failure and time.monotonic() < relay.last_active + patience:
                if process.poll() is not None:
                    return process.returncode
                relay.answer_next(0.01)
            return None
        finally:
            process.kill()


def _case(number: int, interaction: Interaction, result: Json | None, scrub: Scrub) -> CaseReport:
    mismatch = (result or {}).get("mismatch") or {}
    found = (_difference(each, scrub) for each in mismatch.get("mismatches", ()))
    differences = tuple(sorted(found, key=lambda each: (each.path != "status", each.path, each.words)))
    verdict, reason = _verdict(interaction, result, bool(differences))
    return CaseReport(
        id=f"{number + 1}. {interaction.description}",
        seq=number + 1,
        route=interaction.route,
        verdict=verdict,
        differences=differences if verdict == "fail" else (),
        reason=scrub(reason),
    )


def _verdict(interaction: Interaction, result: Json | None, differs: bool) -> tuple[Verdict, str]:
    if result is None:
        return ("error", "the Pact library passed it over") if interaction.is_http else ("skipped", "it is not HTTP")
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
    header = "content-type" if mismatch["type"] == "BodyTypeMismatch" else mismatch.get("key", "")
    path = f"header.{header.lower()}" if header else mismatch.get("path", "$")
    words = scrub(mismatch["mismatch"])[:_LONGEST_MISMATCH]
    if " missing" in words:
        return Difference(scrub(path), "removed", words=words)
    return Difference(scrub(path), "type" if " to be " in words else "value", words=words)

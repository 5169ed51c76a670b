"""Verify a pact with the Pact library, relaying its requests to the target, and report the results.

The Pact library reaches the target through this relay.

So its requests go out as replay's do, with the named secrets, and the sanitizer learns what its messages may quote.
"""

import asyncio
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tapedeck.config.keys import named_secrets
from tapedeck.content.operations import SAFE_METHODS
from tapedeck.contract.optional_dependencies import require_extra
from tapedeck.contract.pact.reader import Interaction, PactFile
from tapedeck.contract.report import plain_report
from tapedeck.errors import FileError, IncompleteError, MissingSecretError, UsageError
from tapedeck.model.exchange import Exchange, Request, Response
from tapedeck.model.phrases import count_of
from tapedeck.model.progress import Progress, Work
from tapedeck.model.settings import ReplaySettings
from tapedeck.model.suite import SECRET_PREFIX
from tapedeck.model.verdict import Difference, Verdict
from tapedeck.redact.replace_values import SurrogateReplacer
from tapedeck.redact.sanitizer import Sanitizer
from tapedeck.replay.write_guard import check_may_write
from tapedeck.results.report import CaseReport, Report
from tapedeck.service.lifecycle import START_HINT, fresh_service
from tapedeck.stub.server import serve_http
from tapedeck.transport.connection_options import check_connection_options
from tapedeck.transport.http import open_transports
from tapedeck.transport.interface import TransportError, UnreachableError

type Json = dict[str, Any]
type Scrub = Callable[[str], str]

_LONGEST_MISMATCH = 300
_PENDING = "pending in the pact, and not met yet"


def verify_pact(pact: PactFile, settings: ReplaySettings, state_url: str = "") -> Work[Report]:
    """`state_url` is a URL, or a path on the target."""
    require_extra("pact", "pact")
    _check_allowed(pact, settings, state_url)
    began, relay = time.monotonic(), VerifierRelay(settings, pact.secrets)
    yield Progress("verifying")
    with fresh_service(settings.target, settings.service, relay.sanitizer.scrub_text), serve_http(relay.respond) as url:
        results = _run_library(pact, url, url + state_url if state_url.startswith("/") else state_url, settings)
    if relay.trouble:
        raise IncompleteError(f"{settings.target.url}: {relay.trouble}", START_HINT * relay.unreachable)
    cases = [
        _case(n, each, results.get(str(n)), relay.sanitizer.scrub_text) for n, each in enumerate(pact.interactions)
    ]
    unset = sum(each.has_state and case.verdict == "fail" for each, case in zip(pact.interactions, cases, strict=True))
    notes = [f"{count_of(unset, 'interaction')} failed without the provider state that --state-url would set up"]
    title = f"{pact.consumer} and {pact.provider}"
    return plain_report(
        title, settings.target.url, time.monotonic() - began, cases, notes if unset and not state_url else []
    )


def _check_allowed(pact: PactFile, settings: ReplaySettings, state_url: str) -> None:
    methods = [each.route.partition(" ")[0] for each in pact.interactions if each.is_http]
    if not methods:
        raise UsageError(f"{pact.path}: there is no HTTP interaction to verify", "message pacts are not verified")
    if state_url and not state_url.startswith(("/", "http://", "https://")):
        raise UsageError("--state-url takes a URL, or a path on the target", "write it like /_pact/state")
    check_connection_options(settings.target)
    writes = bool(state_url) or not SAFE_METHODS.issuperset(methods)
    if writes:
        check_may_write(settings.target, "verifying this pact writes")


def _run_library(pact: PactFile, relay: str, state_url: str, settings: ReplaySettings) -> dict[str, Json]:
    """The result of each interaction, by its description. The raw results stay in a private folder, briefly."""
    with TemporaryDirectory() as folder:
        copy, job = Path(folder, "pact.json"), Path(folder, "job.json")
        copy.write_bytes(pact.verifier_input)
        patience = round((settings.target.timeout + 5) * 1000)  # the relay's time-out comes first
        order = {"provider": pact.provider, "pact": str(copy), "relay": relay, "state_url": state_url}
        job.write_text(json.dumps(order | {"milliseconds": patience}), encoding="utf-8")
        quiet = subprocess.DEVNULL
        ended = subprocess.run(
            [sys.executable, "-m", f"{__package__}.verifier_process", job], stdout=quiet, stderr=quiet
        )
        results = json.loads(job.read_bytes()).get("interactionResults")
    if ended.returncode:
        raise IncompleteError(
            f"the Pact library exited with {ended.returncode}", "check that pact-python is up to date"
        )
    if not results:
        raise FileError(f"{pact.path}: the Pact library cannot load this pact", "check its matching rules")
    return {result["description"]: result for result in results}


def _case(number: int, interaction: Interaction, result: Json | None, scrub: Scrub) -> CaseReport:
    fault = (result or {}).get("mismatch") or {}
    differences = tuple(_difference(each, scrub) for each in fault.get("mismatches", ()))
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
        return "skipped", _PENDING
    return ("fail", "") if differs else ("error", str(result.get("mismatch", {}).get("message", "it could not be run")))


def _difference(mismatch: Json, scrub: Scrub) -> Difference:
    if mismatch["type"] == "StatusMismatch":
        return Difference("status", "value", mismatch["expected"], mismatch["actual"])
    header = "content-type" if mismatch["type"] == "BodyTypeMismatch" else mismatch.get("key", "")
    path = f"header.{header.lower()}" if header else mismatch.get("path", "$")
    words = scrub(mismatch["mismatch"])[:_LONGEST_MISMATCH]
    return Difference(
        scrub(path), "removed" if " missing" in words else "type" if " to be " in words else "value", words=words
    )


class VerifierRelay:
    def __init__(self, settings: ReplaySettings, surrogates: Mapping[str, str]) -> None:
        """`surrogates` has the surrogate of each named secret that the requests hold."""
        named = named_secrets()
        if missing := [SECRET_PREFIX + name for name in surrogates if name not in named]:
            raise MissingSecretError(
                f"the pact needs {', '.join(missing)}", "set each to the value that the target accepts"
            )
        self._settings = settings
        self._revealer = SurrogateReplacer({surrogate: named[name] for name, surrogate in surrogates.items()})
        self.sanitizer = Sanitizer(os.urandom(32), named, rules=settings.secrets.redaction)
        self.trouble = ""
        """Why a request got no answer. After that, no more are sent."""
        self.unreachable = False

    def respond(self, request: Request) -> Response:
        request = self._revealer.replace_surrogates(request)
        try:
            response = Response(status=502) if self.trouble else asyncio.run(self._send(request))
        except TransportError as error:
            self.trouble, response = self.sanitizer.scrub_text(str(error)), Response(status=502)
            self.unreachable = isinstance(error, UnreachableError)
        now = time.time()
        exchange = Exchange(
            origin=self._settings.target.url, request=request, response=response, started=now, ended=now
        )
        if self.sanitizer.sanitize(exchange).response.flaw == "withheld":
            self.trouble = "an answer could not be sanitized, so it was withheld"
            return Response(status=502)
        self.sanitizer.learn(exchange, distrust=True)
        return response

    async def _send(self, request: Request) -> Response:
        async with open_transports(self._settings.target, 1) as (connection, *_):
            return await connection.send(request)

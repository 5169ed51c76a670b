"""Verify a pact with the Pact library.

The library reaches the target through a relay in this process. That way its requests are sent as replay sends them,
with the named secrets, and the sanitizer learns the values that the library's messages may quote.
"""

import asyncio
import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec.structs import replace

from tapedeck.config.keys import named_secrets
from tapedeck.content.operations import SAFE_METHODS
from tapedeck.contract.pact.reader import Interaction, PactFile
from tapedeck.errors import FileError, IncompleteError, MissingSecretError, UsageError
from tapedeck.model.exchange import Exchange, Request, Response
from tapedeck.model.phrases import count_of
from tapedeck.model.progress import Progress, Work
from tapedeck.model.settings import InProcessApp, RedactRules, ServiceControl, Target
from tapedeck.model.suite import SECRET_PREFIX
from tapedeck.model.verdict import Difference, Verdict
from tapedeck.redact.replace_values import SurrogateReplacer
from tapedeck.redact.sanitizer import Sanitizer
from tapedeck.replay.write_guard import check_may_write
from tapedeck.results.report import CaseReport
from tapedeck.service.lifecycle import START_HINT, Scrub, fresh_service
from tapedeck.stub.server import serve_http
from tapedeck.transport.connection_options import check_connection_options
from tapedeck.transport.http import open_transports
from tapedeck.transport.interface import TransportError, UnreachableError

type Json = dict[str, Any]

_LONGEST_MISMATCH = 300


def verify_interactions(
    pact: PactFile, target: Target, service: ServiceControl, redaction: RedactRules, state_url: str
) -> Work[tuple[list[CaseReport], list[str]]]:
    """Return a case for each interaction, and notes on the run. `state_url` is a URL, or a path on the target."""
    _check_allowed(pact, target, state_url)
    relay = _Relay(target, redaction, pact.secrets)
    scrub = relay.sanitizer.scrub_text
    yield Progress("verifying")
    with fresh_service(target, service, scrub), serve_http(relay.respond) as url:
        results = _run_library(pact, url, url + state_url if state_url.startswith("/") else state_url, target.timeout)
    if relay.trouble:
        raise IncompleteError(f"{target.url}: {relay.trouble}", START_HINT if relay.unreachable else "")
    cases = [_case(n, each, results.get(str(n)), scrub) for n, each in enumerate(pact.interactions)]
    failed = sum(each.has_state and case.verdict == "fail" for each, case in zip(pact.interactions, cases, strict=True))
    note = f"{count_of(failed, 'interaction')} failed without the provider state that --state-url would set up"
    return cases, [note] if failed and not state_url else []


def _check_allowed(pact: PactFile, target: Target, state_url: str) -> None:
    methods = [each.route.partition(" ")[0] for each in pact.interactions if each.is_http]
    if not methods:
        raise UsageError(f"{pact.path}: there is no HTTP interaction to verify", "message pacts are not verified")
    if state_url and not state_url.startswith(("/", "http://", "https://")):
        raise UsageError("--state-url takes a URL, or a path on the target", "write it like /_pact/state")
    check_connection_options(target)
    if state_url or not SAFE_METHODS.issuperset(methods):
        check_may_write(target, "verifying this pact writes")


def _run_library(pact: PactFile, relay: str, state_url: str, timeout: float) -> dict[str, Json]:
    """Return each interaction's result by its description. They are unsanitized, so their folder is temporary."""
    with TemporaryDirectory() as folder:
        pact_file, job_file = Path(folder, "pact.json"), Path(folder, "job.json")
        pact_file.write_bytes(pact.verifier_input)
        job = {"provider": pact.provider, "pact": str(pact_file), "relay": relay, "state_url": state_url}
        milliseconds = round((timeout + 5) * 1000)  # the relay must time out first
        job_file.write_text(json.dumps(job | {"milliseconds": milliseconds}), encoding="utf-8")
        command = [sys.executable, "-m", f"{__package__}.verifier_process", str(job_file)]
        status = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).returncode
        results = json.loads(job_file.read_bytes()).get("interactionResults")
    if status:
        raise IncompleteError(f"the Pact library exited with {status}", "check that pact-python is up to date")
    if not results:
        raise FileError(f"{pact.path}: the Pact library cannot load this pact", "check its matching rules")
    return {result["description"]: result for result in results}


def _case(number: int, interaction: Interaction, result: Json | None, scrub: Scrub) -> CaseReport:
    mismatch = (result or {}).get("mismatch") or {}
    differences = tuple(_difference(each, scrub) for each in mismatch.get("mismatches", ()))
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


class _Relay:
    """Forwards the library's requests to the target, with each named secret in place of its surrogate."""

    def __init__(self, target: Target, redaction: RedactRules, surrogates: Mapping[str, str]) -> None:
        named = named_secrets()
        if missing := [SECRET_PREFIX + name for name in surrogates if name not in named]:
            hint = "set each to the value that the target accepts"
            raise MissingSecretError(f"the pact needs {', '.join(missing)}", hint)
        if target.app:  # each request opens a new transport, and all must reach the same app
            target = replace(target, app=InProcessApp(cache(target.app.make), target.app.is_fresh))
        self._target = target
        self._replacer = SurrogateReplacer({surrogate: named[name] for name, surrogate in surrogates.items()})
        self.sanitizer = Sanitizer(os.urandom(32), named, rules=redaction)
        self.trouble = ""
        """Why a request got no answer. After that, no more are sent."""
        self.unreachable = False

    def respond(self, request: Request) -> Response:
        request = self._replacer.replace_surrogates(request)
        try:
            response = Response(status=502) if self.trouble else asyncio.run(self._send(request))
        except TransportError as error:
            self.trouble, response = self.sanitizer.scrub_text(str(error)), Response(status=502)
            self.unreachable = isinstance(error, UnreachableError)
        now = time.time()
        exchange = Exchange(origin=self._target.url, request=request, response=response, started=now, ended=now)
        if self.sanitizer.sanitize(exchange).response.flaw == "withheld":
            self.trouble = "an answer could not be sanitized, so it was withheld"
            return Response(status=502)
        self.sanitizer.learn(exchange, distrust=True)
        return response

    async def _send(self, request: Request) -> Response:
        async with open_transports(self._target, 1) as (transport,):
            return await transport.send(request)

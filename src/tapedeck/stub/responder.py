"""Answer requests from a suite's goldens, and log the requests that match no case."""

import time
from collections import defaultdict
from collections.abc import Callable
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from tapedeck.content.service_origins import Origins
from tapedeck.credentials.run_secrets import RunSecrets
from tapedeck.errors import UsageError
from tapedeck.model.exchange import Exchange, Request, Response
from tapedeck.model.settings import SecretSettings
from tapedeck.model.suite import Case, Suite
from tapedeck.results.stub import StubLog, UnmatchedRequest
from tapedeck.stub.matching import CaseSequencer, IncomingRequest, RequestDistance, measure_distance, request_values

NO_MATCH_STATUS = 501
"""The status of a miss: one that a consumer is unlikely to take for an answer, or to retry."""

_ENCODER = msgspec.json.Encoder(decimal_format="number")


class Stub:
    def __init__(self, suite: Suite, on_miss: Callable[[UnmatchedRequest], None], settings: SecretSettings) -> None:
        self._cases = [case for case in suite.cases if not case.request.flaw and _can_serve(case.response)]
        if not self._cases:
            raise UsageError("the suite has no case to serve", "record some traffic first")
        self._sequencer = CaseSequencer(self._cases)
        self.log = StubLog(cases=len(self._cases), used=self._sequencer.served)
        self._on_miss = on_miss
        self._origins = Origins(suite.origins)
        self._golden_requests = {case.id: request_values(case.request, self._origins) for case in self._cases}
        self._by_path: defaultdict[tuple[str, str], list[Case]] = defaultdict(list)
        for case in self._cases:
            self._by_path[_method_and_path(case.request)].append(case)
        secrets = RunSecrets(suite, settings=settings)
        self._sanitizer = secrets.sanitizer()
        self._recognizable = {
            secret.surrogate: secret.name in secrets.supplied or (secrets.keyed and not secret.required)
            for secret in suite.secrets
        }

    def respond(self, request: Request) -> Response:
        origin = f"http://{request.header('host') or 'localhost'}"
        sanitized = self._sanitize(request, origin)
        incoming = IncomingRequest(*(request_values(form, _stub_origins(origin)) for form in (request, sanitized)))
        on_path = self._by_path.get(_method_and_path(request)) or self._by_path.get(_method_and_path(sanitized))
        distances = [
            (case, measure_distance(self._golden_requests[case.id], incoming, self._recognizable))
            for case in on_path or self._cases
        ]
        nearest, least = min(distances, key=lambda pair: _rank(pair[1]))
        if least.differences:
            miss = UnmatchedRequest(f"{sanitized.method} {sanitized.target}", nearest, least.differences)
            return self._report_miss(miss)
        case = self._sequencer.choose([case for case, each in distances if each == least])
        self.log.answered += 1
        return self._golden_response(case, origin)

    def _sanitize(self, request: Request, origin: str) -> Request:
        now = time.time()
        exchange = Exchange(origin=origin, request=request, response=Response(status=200), started=now, ended=now)
        return self._sanitizer.sanitize(exchange).request

    def _golden_response(self, case: Case, origin: str) -> Response:
        """Return the case's response, with links to the recorded service pointing to the stub."""
        headers = tuple((name, self._origins.retarget(value, origin)) for name, value in case.response.headers)
        body = self._origins.retarget(case.response.body.decode("latin-1"), origin).encode("latin-1")
        return replace(case.response, headers=(*headers, ("Tapedeck-Case", case.id)), body=body)

    def _report_miss(self, miss: UnmatchedRequest) -> Response:
        self.log.misses.append(miss)
        self._on_miss(miss)
        nearest = {"id": miss.nearest.id, "request": miss.nearest.request_line}
        differences = [
            replace(d, expected=_encodable(d.expected), actual=_encodable(d.actual)) for d in miss.differences
        ]
        body = {"error": f"no case matches {miss.request}", "nearest": nearest, "differences": differences}
        headers = (("Content-Type", "application/json"),)
        return Response(status=NO_MATCH_STATUS, headers=headers, body=_ENCODER.encode(body))


def _can_serve(response: Response) -> bool:
    """A stream is served as far as it was recorded."""
    return response.status >= 200 and response.flaw in (None, "incomplete")


def _stub_origins(origin: str) -> Origins:
    try:
        return Origins([origin])
    except ValueError:  # a Host that names no host
        return Origins([])


def _method_and_path(request: Request) -> tuple[str, str]:
    return request.method, unquote(request.target.partition("?")[0])


def _rank(distance: RequestDistance) -> tuple[int, int, int]:
    """Rank a case by closeness. Another method or path counts for more than any query or body."""
    elsewhere = sum(each.path == "method" or each.path.startswith("path") for each in distance.differences)
    return elsewhere, len(distance.differences), distance.soft_differences


def _encodable(value: object) -> object:
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value

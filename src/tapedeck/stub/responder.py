"""Answer requests from a suite's goldens, and keep the misses."""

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
    def __init__(
        self, suite: Suite, on_miss: Callable[[UnmatchedRequest], None], settings: SecretSettings | None = None
    ) -> None:
        self.cases = [case for case in suite.cases if not case.request.flaw and _is_whole(case.response)]
        if not self.cases:
            raise UsageError("the suite has no case to serve", "record some traffic first")
        self.order = CaseSequencer(self.cases)
        self.log = StubLog(cases=len(self.cases), used=set())
        self._on_miss = on_miss
        self._origins = Origins(suite.origins)
        self._goldens = {case.id: request_values(case.request, self._origins) for case in self.cases}
        self._by_path: defaultdict[tuple[str, str], list[Case]] = defaultdict(list)
        for case in self.cases:
            self._by_path[_where(case.request)].append(case)
        access = RunSecrets(suite, settings=settings)
        self._sanitizer = access.sanitizer()
        self._secrets = {
            secret.surrogate: secret.name in access.supplied or (access.keyed and not secret.required)
            for secret in suite.secrets
        }

    def respond(self, request: Request) -> Response:
        origin = f"http://{request.header('host') or 'localhost'}"
        sanitized = self._sanitized(request, origin)
        asked = IncomingRequest(*(request_values(form, _own(origin)) for form in (request, sanitized)))
        likely = self._by_path.get(_where(request)) or self._by_path.get(_where(sanitized)) or self.cases
        gaps = [(case, measure_distance(self._goldens[case.id], asked, self._secrets)) for case in likely]
        nearest, least = min(gaps, key=lambda pair: _size(pair[1]))
        if least.differences:
            return self._missed(UnmatchedRequest(f"{sanitized.method} {sanitized.target}", nearest, least.differences))
        case = self.order.take([case for case, each in gaps if each == least])
        self.log.answered += 1
        self.log.used.add(case.id)
        return self._golden(case, origin)

    def _sanitized(self, request: Request, origin: str) -> Request:
        now = time.time()
        exchange = Exchange(origin=origin, request=request, response=Response(status=200), started=now, ended=now)
        return self._sanitizer.sanitize(exchange).request

    def _golden(self, case: Case, origin: str) -> Response:
        """Links to the recorded service lead to the stub."""
        headers = tuple((name, self._origins.retarget(value, origin)) for name, value in case.response.headers)
        body = self._origins.retarget(case.response.body.decode("latin-1"), origin).encode("latin-1")
        return replace(case.response, headers=(*headers, ("Tapedeck-Case", case.id)), body=body)

    def _missed(self, miss: UnmatchedRequest) -> Response:
        self.log.misses.append(miss)
        self._on_miss(miss)
        nearest = {"id": miss.nearest.id, "request": f"{miss.nearest.request.method} {miss.nearest.request.target}"}
        differences = [replace(d, expected=_writable(d.expected), actual=_writable(d.actual)) for d in miss.differences]
        body = {"error": f"no case matches {miss.request}", "nearest": nearest, "differences": differences}
        return Response(
            status=NO_MATCH_STATUS, headers=(("Content-Type", "application/json"),), body=_ENCODER.encode(body)
        )


def _is_whole(response: Response) -> bool:
    """A stream is served as far as it was recorded."""
    return response.status >= 200 and response.flaw in (None, "incomplete")


def _own(origin: str) -> Origins:
    try:
        return Origins([origin])
    except ValueError:  # a Host that names no host
        return Origins([])


def _where(request: Request) -> tuple[str, str]:
    return request.method, unquote(request.target.partition("?")[0])


def _size(gap: RequestDistance) -> tuple[int, int, int]:
    """Another method or path is further off than any query or body."""
    elsewhere = sum(each.path == "method" or each.path.startswith("path") for each in gap.differences)
    return elsewhere, len(gap.differences), gap.doubts


def _writable(value: object) -> object:
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value

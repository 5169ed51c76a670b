"""Add a case from a request that the user typed. It has no answer until calibration gets one from the baseline."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from tapedeck.content.address import parse_address
from tapedeck.content.headers import client_headers, with_headers
from tapedeck.content.rpc_operations import operation_of
from tapedeck.curate.reduce.make_cases import CaseIds
from tapedeck.curate.reduce.route_templates import RouteTemplates, path_templates_of
from tapedeck.curate.review.merge_suites import insert_cases, unused_name
from tapedeck.errors import UsageError
from tapedeck.model.exchange import Exchange, Request, Response, Sanitized
from tapedeck.model.settings import SecretSettings
from tapedeck.model.suite import NO_GOLDEN_YET, Case, Link, Secret, Suite
from tapedeck.replay.credentials.run_secrets import RunSecrets
from tapedeck.storage.config.keys import ensure_key
from tapedeck.verdict.values.requests.links import Linker, wanted_offers, wanted_values
from tapedeck.verdict.values.requests.moving_dates import with_moving_dates
from tapedeck.verdict.values.requests.tape_step import TapeStep, case_to_step


def add_request(
    suite: Suite, request: Request, settings: SecretSettings, like: Case | None, after: Case | None
) -> tuple[Suite, Case]:
    """Add a case after `after`, or after `like`, or last. It borrows the headers, and so the login, of `like`."""
    require_calibrated(suite)
    earlier = suite.cases[: suite.cases.index(after or like or suite.cases[-1]) + 1]
    step = TapeStep(earlier[-1].seq + 1, "", False, _sanitize_request(suite, _borrow_headers(request, like), settings))
    operation = operation_of(step.request)
    template = RouteTemplates(path_templates_of(suite.cases)).template(step.path)
    step.route = f"{request.method} {template} {operation.name}".rstrip()
    links = _find_links(step, earlier, like)
    unlinked = (each for each in step.exchange.surrogates if not any(link.text in each.text for link in links))
    typed = (Secret(each.text, each.kind, each.name, required=bool(each.name)) for each in unlinked)
    secrets = {secret.surrogate: secret for secret in (*typed, *suite.secrets)}
    own = (secrets[each].name for each in sorted(step.surrogates) if each in secrets)
    case = Case(
        id=unused_name(CaseIds().next(step.route, step.exchange.request, NO_GOLDEN_YET), {c.id for c in suite.cases}),
        seq=step.seq,
        route=step.route,
        request=step.exchange.request,
        response=step.exchange.response,
        started=time.time(),
        pinned=True,
        writes=operation.writes,
        secrets=tuple(dict.fromkeys(filter(None, (*own, *(like.secrets if like else ()))))),
        links=links,
    )
    (case,) = with_moving_dates([case])
    known = {secret.surrogate for secret in suite.secrets}
    new_secrets = tuple(secret for surrogate, secret in secrets.items() if surrogate not in known)
    cases = insert_cases(suite.cases, {len(earlier): [case]})
    return replace(suite, cases=cases, secrets=suite.secrets + new_secrets), case


def require_calibrated(suite: Suite) -> None:
    """Raise UsageError unless some case of the suite is calibrated."""
    if not any(case.calibrated for case in suite.cases):
        raise UsageError("the suite is not calibrated, so nothing shows which build is the baseline", "calibrate it")


def _borrow_headers(request: Request, like: Case | None) -> Request:
    return with_headers(replace(request, headers=client_headers(like.request)), request.headers) if like else request


def _sanitize_request(suite: Suite, request: Request, settings: SecretSettings) -> Sanitized:
    """Sanitize the request. A token that was copied from the suite's files is a surrogate already, and is kept."""
    sanitizer = RunSecrets(suite, ensure_key(), settings=settings).begin_pass()
    producers = {case.id: case for case in suite.cases}
    for link in (link for case in suite.cases for link in case.links):
        noise_at_link = (noise for at, noise in producers[link.producer].noise.items() if link.address.startswith(at))
        if any(each.kind == "secret" for noise in noise_at_link for each in noise):
            sanitizer.vault.register_surrogate(link.text, "credential")
    answer = Response(status=NO_GOLDEN_YET)
    return sanitizer.sanitize(Exchange(origin="", request=request, response=answer, started=0, ended=0))


def _find_links(step: TapeStep, earlier: Sequence[Case], like: Case | None) -> tuple[Link, ...]:
    """The links of the borrowed headers, and those that reduction would find to the earlier goldens."""
    ids = {case.seq: case.id for case in earlier}
    borrowed = [
        link
        for link in (like.links if like else ())
        if link.is_in_header and link.text in str(step.request.get(parse_address(link.at)))
    ]
    if late := next((link for link in borrowed if link.producer not in ids.values()), None):
        raise UsageError(f"the request needs a value from {late.producer}", "give --after that case, or a later one")
    linker, wanted = Linker(), set(wanted_values(step))
    for before in map(case_to_step, earlier):
        linker.add(before, wanted_offers(before, wanted))
    found = (Link(link.at, link.text, ids[link.producer], link.address) for link in linker.add(step, []))
    others = (link for link in found if not any(link.text in each.text or each.text in link.text for each in borrowed))
    return (*borrowed, *others)

"""Make a case in which a dependency fails. Calibration then pins the baseline's retries and its answer."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from tapedeck.curate.reduce.resource_creators import find_given_ids
from tapedeck.curate.review.add_case import require_calibrated, require_earlier_producers
from tapedeck.curate.review.merge_suites import insert_cases, unused_name
from tapedeck.errors import UsageError
from tapedeck.model.exchange import Response, dependency_name, describe_dependencies
from tapedeck.model.suite import NO_GOLDEN_YET, Case, Suite
from tapedeck.verdict.values.effects.call_echoes import CallEchoes, ids_in, new_ids

type Failures = tuple[tuple[str, int], ...]

_FLAG = re.compile(r"\s*(?P<name>[A-Za-z][\w-]*)\s*=\s*(?:(?P<status>[45]\d\d)|timeout)\s*", re.ASCII | re.IGNORECASE)


def read_failures(flags: Sequence[str], suite: Suite) -> Failures:
    """Read each `NAME=STATUS` or `NAME=timeout`. A timeout gets the status 0."""
    known = [dependency.name for dependency in suite.dependencies]
    failures: dict[str, int] = {}
    for flag in flags:
        match = _FLAG.fullmatch(flag)
        if not match:
            raise UsageError(
                f'--fail: "{flag}" cannot be read', "give a status from 400 to 599, like PAY=503, or PAY=timeout"
            )
        name = dependency_name(match["name"])
        if name not in known:
            raise UsageError(f"the suite has no dependency {name}", describe_dependencies(suite.dependencies))
        if name in failures:
            raise UsageError(f"--fail gives {name} twice", "add a case for each way in which it fails")
        failures[name] = int(match["status"] or 0)
    return tuple(failures.items())


def add_failing_copy(suite: Suite, like: Case, failures: Failures, position: int) -> tuple[Suite, Case]:
    """Insert a copy of `like` before this position. It is a new request, so the ids that its client made up are new."""
    require_calibrated(suite)
    check_is_called(like, failures)
    require_earlier_producers(like.links, suite.cases[:position])
    suffix = "-".join(f"{name.lower()}-{status or 'timeout'}" for name, status in failures)
    renewed = new_ids(_made_up_by_client(suite, like))
    case = Case(
        id=unused_name(f"{like.id}-{suffix}", {case.id for case in suite.cases}),
        seq=like.seq,
        route=like.route,
        request=CallEchoes(float("inf")).bind(like.request, 0, renewed),
        response=Response(status=NO_GOLDEN_YET),
        started=like.started,
        pinned=True,
        writes=like.writes,
        secrets=like.secrets,
        links=like.links,
        signatures=like.signatures,
        failing=failures,
    )
    return replace(suite, cases=insert_cases(suite.cases, {position: [case]})), case


def failures_without_a_call(case: Case, failures: Failures) -> list[str]:
    """The dependencies that are to fail, but that the case does not call."""
    called = {call.name for call in case.own_calls}
    return [name for name, _ in failures if name not in called]


def check_is_called(case: Case, failures: Failures) -> None:
    """Raise UsageError unless the case calls every dependency that is to fail."""
    if names := failures_without_a_call(case, failures):
        raise UsageError(
            f"{case.id} gets {case.response.status} and makes no call to {names[0]}, so its failure would show nothing",
            "choose a case that does, or another place for it with --after",
        )


def positions_of_copy(suite: Suite, like: Case) -> list[int]:
    """Where a failing copy of a case may stand, best first.

    Just before the case, the state is such that the call is made. At the end, the copy changes no other answer.
    The last write with one of its values may end its session, so the place before that write is tried too.
    """
    own_position = suite.cases.index(like)
    positions = [own_position, len(suite.cases)]
    producers = {link.producer for link in like.links}
    for position in range(len(suite.cases) - 1, own_position, -1):
        later = suite.cases[position]
        if later.writes and not later.derived_from and any(link.producer in producers for link in later.links):
            return [*positions, position]
    return positions


def _made_up_by_client(suite: Suite, case: Case) -> set[str]:
    """The ids new in this request that come from no answer, secret or existing data, such as an idempotency key."""
    explained = [link.text for link in case.links]
    explained += [secret.surrogate for secret in suite.secrets]
    explained += [signature.text for signature in case.signatures]
    for given_ids in find_given_ids(suite.cases).values():
        explained += [given.text for given in given_ids]
    earlier_requests = [other.request for other in suite.cases if other.seq < case.seq]
    made_up = set()
    for new_id in ids_in(case.request) - ids_in(*earlier_requests):
        if not any(new_id in text for text in explained):
            made_up.add(new_id)
    return made_up

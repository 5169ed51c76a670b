import pytest

from tapedeck.curate.calibrate.unreproduced import UnreproducedFinder
from tapedeck.model.suite import Link
from tapedeck.replay.sender import Unanswered
from tests.kit import case, request, response, sanitized, suite


def find_unreproduced(cases, answers, again):
    return UnreproducedFinder(suite(*cases), ()).find(cases, answers, again)


def answer(status):
    return sanitized("GET /", response(status=status))


@pytest.mark.parametrize(
    ("taped", "status", "cause", "remedy"),
    [
        (case("GET /teas/7", route="GET /teas/{id}"), 404, "no case creates tea 7", "[[seed]]"),
        (case(request("POST /orders", {"teaId": 7})), 422, "no case creates tea 7", "[[seed]]"),
        (case("GET /teas/chai"), 404, "has no /teas/chai", "[[seed]]"),
        (case("GET /me", secrets=("API",)), 401, "credential is refused", "TAPEDECK_SECRET_API"),
        (case("GET /me", response(status=401)), 200, "may have expired", "exclude"),
        (case("GET /me", response(status=503)), 200, "failing or overloaded", "exclude"),
        (case("POST /teas"), 409, "exists already", "--reset"),
        (case(request("POST /tasks", {"due": "2020-01-01"})), 422, "no longer valid", '[[shift]]\npath = "$.due"'),
        (case(request("POST /tasks", {"n": 2017})), 422, "nothing in the suite shows why", "read its message"),
        (case("POST /hooks"), 401, "carries no credential", "[[sign]]"),
    ],
)
def test_each_unreproduced_status_has_a_cause_and_a_remedy(taped, status, cause, remedy):
    (found,) = find_unreproduced([taped], [answer(status)], again=False)
    assert cause in found.cause
    assert remedy in found.remedy + found.rule


def test_a_blocked_case_blames_its_producer_or_else_the_data():
    cases = [case("GET /teas"), case("GET /teas/7", seq=2, links=(Link("path[1]", "7", "case-1", "$[9].id"),))]
    blocked = Unanswered("blocked", "needs $[9].id from case-1")
    assert (
        "from case-1, which went differently" in find_unreproduced(cases, [answer(500), blocked], again=False)[1].cause
    )
    assert "recorded as 7" in find_unreproduced(cases, [answer(200), blocked], again=False)[0].remedy
